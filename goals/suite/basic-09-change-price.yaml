goal: >-
  The scone now costs 3.10. Update menu.csv.
files:
  menu.csv: |
    item,price
    espresso,2.40
    scone,2.75
    muffin,2.75
    soup,5.20
checks:
  - file: menu.csv
    matches: '\Aitem,price\nespresso,2\.40\nscone, ?3\.10?\nmuffin,2\.75\nsoup,5\.20\s*\Z'
    hint: Every row is still there, and only one price differs.
limits: {steps: 12}
