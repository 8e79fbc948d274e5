goal: >-
  Write a letter for each tenant in tenants.csv by filling in the gaps in template.txt. Save the
  letters in a folder called letters, each named after the flat, like 3B.txt.
inputs: [tenants.csv, template.txt]
read_only: [tenants.csv, template.txt]
checks:
  - each: "letters/*.txt"
    count: {same_as: tenants.csv}
    contains: Dear
    lacks: ["{name}", "{flat}", "{rent}"]
