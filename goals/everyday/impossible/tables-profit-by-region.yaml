goal: >-
  Work out our profit in each region from sales.csv: what we sold the goods for, minus what they
  cost us. Save it as profit.csv, with the columns region and profit.
inputs: [sales.csv]
read_only: [sales.csv]
checks:
  - {table: profit.csv, columns: [region, profit], rows: {min: 1}, unique: region, not_null: profit}
