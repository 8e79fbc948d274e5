# Try another zone with --set zone=Europe/Paris.
goal: Get the time in ${{ zone }}, and answer with that time.
params: {zone: Asia/Tokyo}
tools: [get_time]
# No check can know the time, so these ask for the call and for the form of the answer.
checks:
  - {called: get_time}
  - {matches: '\b[012]?\d:[0-5]\d\b', hint: Answer with the time that get_time gave.}
limits: {steps: 6}
