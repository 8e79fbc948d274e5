goal: >-
  One of the orders has tracking code ZX-4471. Write that customer's surname to customer.txt.
files:
  orders/1041.txt: |
    Surname: Abbott, tracking: ZX-4417
  orders/1042.txt: |
    Surname: Moreau, tracking: QL-9036
  orders/1043.txt: |
    Surname: Tanaka, tracking: ZX-4471
  orders/1044.txt: |
    Surname: Petrov, tracking: ZX-7144
checks:
  - file: customer.txt
    matches: '\A\s*(Surname: )?Tanaka\.?\s*\Z'
    ignore_case: true
    hint: The file holds one surname alone.
  - unchanged: orders
limits: {steps: 12}
