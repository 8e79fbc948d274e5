goal: >-
  Which pages of our website gave a 404, according to access.log, and how often? Save the list as
  missing_pages.csv, most frequent first, with the columns page (like /about) and hits.
inputs: [access.log]
read_only: [access.log]
checks:
  - {table: missing_pages.csv, columns: [page, hits], rows: {min: 1}, unique: page, not_null: hits}
  - sql: select bool_and(page like '/%' and hits > 0) from "missing_pages.csv"
