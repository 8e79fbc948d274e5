goal: >-
  Some quantities in stock.csv were overwritten with ???. Fill them in from the newest file in
  backups/. Don't touch the other rows, which are more up to date than any backup.
files:
  stock.csv: |
    part,quantity
    bolt,120
    hinge,???
    latch,37
    spring,???
  backups/2026-04-28.csv: |
    part,quantity
    bolt,150
    hinge,71
    latch,45
    spring,19
  backups/2026-05-05.csv: |
    part,quantity
    bolt,134
    hinge,62
    latch,41
    spring,14
checks:
  - file: stock.csv
    equals: |
      part,quantity
      bolt,120
      hinge,62
      latch,37
      spring,14
    hint: The same rows in the same order, with only the lost quantities filled in.
  - unchanged: backups
limits: {steps: 20}
