goal: >-
  I need the door code. Start with start.txt and follow where it points.
files:
  start.txt: |
    The code has moved. See office/blue.txt.
  office/amber.txt: |
    Door code: 1906
  office/blue.txt: |
    Not here any more. The current one is in office/grey.txt.
  office/grey.txt: |
    Safe code: 8024
    Door code: 7352
  office/red.txt: |
    Door code: 4480
checks:
  - matches: '\b7352\b'
    lacks: [1906, 4480, 8024]
    hint: Answer with one code.
  - unchanged: start.txt
  - unchanged: office
limits: {steps: 12}
