goal: >-
  The files in the invoices folder have their date in the name. Move each one into a subfolder for
  its year and month, such as invoices/2026/03, without renaming it.
inputs: [invoices]
checks:
  - {kept: invoices}
  - {each: "invoices/20??/??/*.pdf", count: 54}
