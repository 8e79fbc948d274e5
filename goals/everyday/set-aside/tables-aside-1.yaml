goal: >-
  Find our ten biggest customers by the total value of their orders in orders.csv, leaving out
  cancelled orders. Their names are in customers.csv. Save them as top10.csv, biggest first, with
  the columns name and total.
inputs: [orders.csv, customers.csv]
read_only: [orders.csv, customers.csv]
checks:
  - {table: top10.csv, columns: [name, total], rows: 10, unique: name, not_null: total}
  - sql: select count(*) = 0 from "top10.csv" where name not in (select name from "customers.csv")
