goal: >-
  List the people in staff.csv who have their birthday in March. Save them as birthdays.csv, with
  the columns name and birthday.
inputs: [staff.csv]
read_only: [staff.csv]
checks:
  - {table: birthdays.csv, columns: [name, birthday], rows: {min: 1}, unique: name}
