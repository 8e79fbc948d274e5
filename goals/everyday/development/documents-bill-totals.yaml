goal: >-
  Go through the PDF bills in the bills folder and list them in bills.csv, with the columns
  invoice_number and total_due (as a plain number).
inputs: [bills]
read_only: [bills]
checks:
  - table: bills.csv
    columns: [invoice_number, total_due]
    rows: 30
    unique: invoice_number
    not_null: total_due
  - sql: select min(total_due) > 0 from "bills.csv"
