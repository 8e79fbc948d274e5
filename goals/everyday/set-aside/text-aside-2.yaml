goal: >-
  From signin.log, find the users who had ten or more failed sign-ins. Save them as locked_out.csv,
  with the columns user and failures.
inputs: [signin.log]
read_only: [signin.log]
checks:
  - {table: locked_out.csv, columns: [user, failures], rows: {min: 1}, unique: user}
  - sql: select min(failures) >= 10 from "locked_out.csv"
