goal: >-
  finance.xlsx has each department's budget on the Budget sheet, and what was spent on the Spending
  sheet. Make budget_left.csv, with one row for each department and the columns department, budget,
  spent and remaining.
inputs: [finance.xlsx]
read_only: [finance.xlsx]
checks:
  - table: budget_left.csv
    columns: [department, budget, spent, remaining]
    rows: 7
    unique: department
    not_null: remaining
  - sql: select max(abs(budget - spent - remaining)) < 0.02 from "budget_left.csv"
