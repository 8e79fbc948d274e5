goal: >-
  Which invoices in invoices.csv have no payment in payments.csv? List them in unpaid.csv, with the
  columns invoice_no, customer and amount.
inputs: [invoices.csv, payments.csv]
read_only: [invoices.csv, payments.csv]
checks:
  - table: unpaid.csv
    columns: [invoice_no, customer, amount]
    rows: {min: 1}
    unique: invoice_no
    not_null: amount
  - sql: >-
      select count(*) = 0 from "unpaid.csv" where invoice_no not in (select invoice_no from
      "invoices.csv")
