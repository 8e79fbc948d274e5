# Needs the `documents` extra. No check reads the figures, so a second solution must agree on them.
goal: >-
  From the paid orders in shop.csv, write report.docx with a table of the total for each city and
  a bar chart of those totals. Save the chart as chart.png too.
inputs: [data/shop.csv]
read_only: [shop.csv]
checks:
  - file: report.docx
  - file: chart.png
outputs: [report.docx, chart.png]
