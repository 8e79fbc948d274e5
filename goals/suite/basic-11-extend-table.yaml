goal: >-
  Record a new loan in loans.csv: Dana borrowed the projector on 2026-03-14.
files:
  loans.csv: |
    date,person,item
    2026-03-02,Emil,ladder
    2026-03-09,Noor,drill
checks:
  - file: loans.csv
    matches: '\Adate,person,item\n2026-03-02,Emil,ladder\n2026-03-09,Noor,drill\n+2026-03-14, ?Dana, ?(?i:(the )?projector)\s*\Z'
    hint: The old rows stay, and one new row follows them, in the order of the columns.
limits: {steps: 12}
