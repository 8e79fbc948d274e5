goal: >-
  How many visitors did we have over the weekend in total? The counts are in saturday.txt and
  sunday.txt.
files:
  saturday.txt: |
    Weather: dry
    Visitors: 43
  sunday.txt: |
    Weather: showers
    Visitors: 25
checks:
  - matches: '\b68\b'
    hint: Answer with the total, in digits.
  - unchanged: saturday.txt
  - unchanged: sunday.txt
limits: {steps: 12}
