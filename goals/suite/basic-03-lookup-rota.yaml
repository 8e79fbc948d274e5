goal: >-
  who's opening the shop on thursday? see rota.txt
files:
  rota.txt: |
    Monday: Hamid opens, Greta closes
    Tuesday: Greta opens, Oskar closes
    Wednesday: Oskar opens, Hamid closes
    Thursday: Yolanda opens, Felix closes
    Friday: Felix opens, Greta closes
checks:
  - contains: Yolanda
    lacks: [Hamid, Greta, Oskar]
    matches: '(?s)\A(?!.*Felix(?! (closes|is closing|will close)))'
    ignore_case: true
    hint: Answer with one person's name.
  - unchanged: rota.txt
limits: {steps: 12}
