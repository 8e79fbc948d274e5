goal: >-
  I think we paid some invoices more than once. Find every case in supplier_payments.csv where the
  same supplier and invoice number come up more than once, and list each once in paid_twice.csv,
  with the columns supplier, invoice and times_paid.
inputs: [supplier_payments.csv]
read_only: [supplier_payments.csv]
checks:
  - table: paid_twice.csv
    columns: [supplier, invoice, times_paid]
    rows: {min: 1}
    not_null: [supplier, invoice]
  - sql: >-
      select min(times_paid) >= 2 and count(*) = count(distinct (supplier, invoice)) from
      "paid_twice.csv"
