goal: >-
  Which of the files in notes/ mentions the dentist? Give me its name.
files:
  notes/n14.txt: |
    Return the library books.
  notes/n27.txt: |
    Call the plumber about the tap.
  notes/n38.txt: |
    Ask Jo about the tickets.
  notes/n52.txt: |
    Move the dentist to next week.
  notes/n66.txt: |
    Order more printer paper.
checks:
  - contains: n52
    lacks: [n14, n27, n38, n66]
    hint: Answer with one file name.
  - unchanged: notes
limits: {steps: 12}
