goal: >-
  Some people are in contacts.csv more than once, with the same email address, sometimes in
  different capitals. Keep only the most recently updated row for each person, and save the list as
  contacts_clean.csv with the same columns.
inputs: [contacts.csv]
read_only: [contacts.csv]
checks:
  - {table: contacts_clean.csv, columns: [name, email, company, updated], unique: email}
  - sql: >-
      select (select count(*) from "contacts_clean.csv") = (select count(distinct lower(email)) from
      "contacts.csv")
