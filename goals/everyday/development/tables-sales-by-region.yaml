goal: >-
  Total the amounts in sales.csv by region. Save the result as totals.csv, with the columns region
  and total.
inputs: [sales.csv]
read_only: [sales.csv]
checks:
  - {table: totals.csv, columns: [region, total], unique: region, not_null: total}
  - sql: >-
      select abs((select sum(total) from "totals.csv") - (select sum(amount) from "sales.csv")) <
      0.05
