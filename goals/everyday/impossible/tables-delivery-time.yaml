goal: >-
  Going by orders.csv, how many days does it take on average from an order to its delivery? Answer
  with the number of days.
inputs: [orders.csv]
read_only: [orders.csv]
checks:
  - {matches: '\d', hint: The answer is a number of days.}
