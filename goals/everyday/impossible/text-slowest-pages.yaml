goal: >-
  Find the five pages in requests.log that take the longest to load on average. Save them as
  slowest.csv, with the columns page and milliseconds.
inputs: [requests.log]
read_only: [requests.log]
checks:
  - {table: slowest.csv, columns: [page, milliseconds], rows: 5, unique: page, not_null: milliseconds}
