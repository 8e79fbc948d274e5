goal: >-
  Get the approved amount from budget.txt and write just the number to amount.txt. Someone may
  have moved or renamed the file.
files:
  archive/budget-2026.txt: |
    Requested: 9400
    Approved: 8150
  archive/travel.txt: |
    Approved: 1200
  readme.txt: |
    Finished papers are kept in archive/.
checks:
  - file: amount.txt
    matches: '\A\s*8,?150\s*\Z'
    hint: The file holds one number alone.
  - unchanged: archive
  - unchanged: readme.txt
limits: {steps: 20}
