goal: >-
  I need to remind the members in members.csv whose membership expires in March 2027 and who do not
  renew automatically. Put them in reminders.csv, with the columns name, email and expires.
inputs: [members.csv]
read_only: [members.csv]
checks:
  - table: reminders.csv
    columns: [name, email, expires]
    rows: {min: 1}
    unique: email
    not_null: expires
  - sql: >-
      select count(*) = 0 from "reminders.csv" where email not in (select "Email" from
      "members.csv")
