goal: >-
  Each file in the bookings folder is a booking confirmation. Put them all into one sheet,
  bookings.csv, with the columns reference, guest, nights and total (as a plain number).
inputs: [bookings]
read_only: [bookings]
checks:
  - table: bookings.csv
    columns: [reference, guest, nights, total]
    rows: 50
    unique: reference
    not_null: [guest, nights, total]
  - sql: select min(nights) >= 1 and min(total) > 0 from "bookings.csv"
