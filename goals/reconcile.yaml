# The workbook gains a sheet, and keeps its other sheets, formats and formulas.
goal: >-
  Match the payments in bank.csv to the invoices in books.xlsx. Add a sheet Open to books.xlsx for
  the invoices that are not fully paid, with the columns invoice, customer and due.
inputs: [data/books.xlsx, data/bank.csv]
read_only: [bank.csv]
checks:
  - {table: "books.xlsx#Open", columns: [invoice, customer, due], unique: invoice}
  - sql: >-
      select (select sum(due) from "books.xlsx#Open")
      = (select sum(amount) from "books.xlsx#Invoices") - (select sum(paid) from "bank.csv")
    hint: An invoice may be paid in parts, or not at all.
