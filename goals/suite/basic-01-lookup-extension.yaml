goal: >-
  What is Priya Nair's phone extension? It's in staff.csv.
files:
  staff.csv: |
    name,team,extension
    Tom Becker,Sales,4417
    Priya Nair,Finance,2093
    Priya Shah,Legal,3158
    Luis Ortega,Support,5260
checks:
  - matches: '\b2093\b'
    lacks: [4417, 3158, 5260]
    hint: Answer with that one person's extension.
  - unchanged: staff.csv
limits: {steps: 12}
