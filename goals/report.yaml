# Reading a PDF needs the `documents` extra. `--out DIR` delivers the report.
goal: >-
  Read orders.csv and supplier.pdf. Then write report.md, with the name of the product that is late
  and the supplier's phone number.
inputs: [data/orders.csv, data/supplier.pdf]
tools: [read_files, write_file]
checks:
  - file: report.md
    contains: kettle
    lacks: [toaster, blender]
    ignore_case: true
    hint: Name only the product that orders.csv marks as late.
  - {file: report.md, contains: 555-0142, hint: Give the phone number from supplier.pdf.}
outputs: [report.md]
limits: {steps: 10}
