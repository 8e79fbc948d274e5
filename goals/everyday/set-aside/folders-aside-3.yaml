goal: >-
  Make a list of all the files in the shared folder, subfolders included. Save it as file_list.csv,
  largest file first, with the columns name (without the folder) and size (in bytes).
inputs: [shared]
read_only: [shared]
checks:
  - {table: file_list.csv, columns: [name, size], rows: {min: 24}, not_null: [name, size]}
  - sql: select min(size) > 0 and count(*) filter (where name like '%/%') = 0 from "file_list.csv"
