# Only `goal` is required. `runner check FILE` validates this file, and `runner run FILE` runs it.
goal: >-
  Total the amounts in sales.csv by region. Save the result as totals.csv, with the columns region
  and total.

# Starting files. For files of your own, write `inputs: [sales.csv]` instead; they are copied.
files:
  sales.csv: |
    region,item,amount
    North,tea,12.50
    South,cake,8.00
    North,coffee,4.25
    East,tea,6.00
    South,tea,3.50
read_only: [sales.csv]

# The run is done when all of these hold. None of them needs the answer.
checks:
  - table: totals.csv
    columns: [region, total]
    unique: region
    not_null: total
  - sql: select abs((select sum(total) from "totals.csv") - (select sum(amount) from "sales.csv")) < 0.01
    hint: The totals should add up to the sum of all the amounts.
  # Checks for other kinds of chore:
  # - {table: tagged.csv, rows: {same_as: sales.csv}, accepted_values: {kind: [food, drink]}}
  # - {each: "letters/*.txt", count: 24, lacks: "{name}"}  # every file that matches
  # - {kept: downloads}                                    # no content is lost in moving files
  # - {changed: notes.txt}                                 # also: unchanged, absent
  # - {file: total.txt, near: 12.5, within: 0.01}          # also: contains, equals, matches
  # - {file: letter.txt, judge: It is polite and names the invoice.}
  # - {python: "checks.py:is_sorted"}                      # your function of (workspace, answer)

# A second, independent solution must agree. It takes twice the time or more.
cross_check: true

# What `--out DIR` copies.
outputs: [totals.csv]
