goal: >-
  The timesheets folder has one Excel timesheet for each person, named after them. Add up everyone's
  hours and save them as hours.csv, with the columns name (like Anna Smith) and hours.
inputs: [timesheets]
read_only: [timesheets]
checks:
  - {table: hours.csv, columns: [name, hours], rows: 24, unique: name, not_null: hours}
  - sql: select min(hours) > 0 and max(hours) < 300 from "hours.csv"
