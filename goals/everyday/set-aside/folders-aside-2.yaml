goal: >-
  The pictures in the badges folder are named by employee number. Using employees.csv, rename each
  one to the person's last and first name, like Smith_Anna.jpg.
inputs: [badges, employees.csv]
read_only: [employees.csv]
checks:
  - {kept: badges}
  - {each: "badges/*_*.jpg", count: 40}
