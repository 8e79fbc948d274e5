goal: >-
  The replies folder has the answers to our party invitation, one file for each guest, named after
  them. Make guests.csv with the columns name (like Anna Smith) and coming (yes or no).
inputs: [replies]
read_only: [replies]
checks:
  - {table: guests.csv, columns: [name, coming], rows: 14, unique: name, not_null: coming}
  - {file: guests.csv, contains: ["yes", "no"], ignore_case: true}
