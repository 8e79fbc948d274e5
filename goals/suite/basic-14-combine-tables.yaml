goal: >-
  Merge north.csv and south.csv into all.csv. The header should appear only once.
files:
  north.csv: |
    shop,units
    Leeds,31
    York,18
  south.csv: |
    shop,units
    Bath,27
    Poole,44
checks:
  - file: all.csv
    contains: ["Leeds,31", "York,18", "Bath,27", "Poole,44"]
    matches: '\A\s*shop,units(\n+\w+,\d\d){4}\s*\Z'
    hint: One header line, then every row of both files.
  - unchanged: north.csv
  - unchanged: south.csv
limits: {steps: 12}
