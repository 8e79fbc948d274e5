goal: >-
  For the people in staff.xlsx who still work here (they have no leaving date), give me the
  headcount and the average salary of each department. Save it as departments.xlsx, with the columns
  department, headcount and average_salary (to two decimals).
inputs: [staff.xlsx]
read_only: [staff.xlsx]
checks:
  - table: departments.xlsx
    columns: [department, headcount, average_salary]
    unique: department
    not_null: average_salary
  - sql: >-
      select (select sum(headcount) from "departments.xlsx") between 1 and (select count(*) from
      "staff.xlsx")
