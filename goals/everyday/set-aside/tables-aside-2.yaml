goal: >-
  According to expenses.csv, how much did we spend on travel from April to June 2026? Answer with
  the exact amount.
inputs: [expenses.csv]
read_only: [expenses.csv]
checks:
  - {matches: '\d{3}', hint: The answer is an amount of money.}
