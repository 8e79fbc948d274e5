goal: >-
  Count the open tickets in tickets.csv for each team, split by priority. Save the overview as
  backlog.csv, with one row for each team and the columns team, high, medium and low.
inputs: [tickets.csv]
read_only: [tickets.csv]
checks:
  - table: backlog.csv
    columns: [team, high, medium, low]
    unique: team
    not_null: [high, medium, low]
  - sql: >-
      select (select sum(high + medium + low) from "backlog.csv") = (select count(*) from
      "tickets.csv" where status = 'open')
