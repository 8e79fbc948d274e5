goal: >-
  bank.csv is the export of our bank account, where money going out is negative. Work out how much
  we spent in each month and save it as monthly.csv, with the columns month (like 2026-03) and spent
  (a positive number).
inputs: [bank.csv]
read_only: [bank.csv]
checks:
  - table: monthly.csv
    columns: [month, spent]
    rows: {min: 1, max: 12}
    unique: month
    not_null: spent
  - sql: select min(spent) > 0 from "monthly.csv"
