goal: >-
  notice.txt says "Febuary". Please fix the spelling.
files:
  notice.txt: |
    The library is closed on 9 Febuary for repairs.
    Books can be left in the box by the side door.
checks:
  - file: notice.txt
    equals: |
      The library is closed on 9 February for repairs.
      Books can be left in the box by the side door.
    hint: The whole notice, with one word corrected.
limits: {steps: 12}
