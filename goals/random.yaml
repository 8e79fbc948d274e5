goal: Get a random number from 1 to 6, and answer with that number.
tools: [get_random]
# No check can know the roll, so these ask for the call and for the form of the answer.
checks:
  - {called: get_random}
  - {matches: '\b[1-6]\b\D*$', hint: Answer with the value that get_random gave.}
limits: {steps: 6}
