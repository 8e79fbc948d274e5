goal: >-
  Find the invoice number in email.txt and save it, and nothing else, to invoice.txt.
files:
  email.txt: |
    Hello,

    Thanks for your order PO-5512. Invoice INV-73048 is attached and due in 30 days.
    Quote customer number C-2291 when you pay.

    Marta
checks:
  - file: invoice.txt
    matches: '\A\s*(INV-)?73048\s*\Z'
    hint: The file holds the invoice number alone.
  - unchanged: email.txt
limits: {steps: 12}
