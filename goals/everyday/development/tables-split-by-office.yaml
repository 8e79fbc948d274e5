goal: >-
  Split leads.csv into one file for each office, in a folder called by_office. Name each file after
  its office, like Leeds.csv, and keep all the columns.
inputs: [leads.csv]
read_only: [leads.csv]
checks:
  - {each: "by_office/*.csv", count: {min: 2}, contains: lead_id}
  - sql: select (select count(*) from "by_office/*.csv") = (select count(*) from "leads.csv")
