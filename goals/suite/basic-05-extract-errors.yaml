goal: >-
  Copy the ERROR lines from app.log into a new file, errors.txt. Keep them exactly as they
  are.
files:
  app.log: |
    09:01 INFO server started
    09:04 ERROR disk quota exceeded
    09:05 WARN slow response
    09:12 ERROR mail relay refused
    09:15 INFO backup complete
checks:
  - file: errors.txt
    equals: |
      09:04 ERROR disk quota exceeded
      09:12 ERROR mail relay refused
    hint: Whole lines, in their order, and no others.
  - unchanged: app.log
limits: {steps: 12}
