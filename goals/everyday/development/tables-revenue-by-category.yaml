goal: >-
  order_lines.csv says how many of each product we sold, and products.csv has the prices and
  categories. Work out the units sold and the revenue for each category, and save them as
  categories.csv with the columns category, units and revenue.
inputs: [order_lines.csv, products.csv]
read_only: [order_lines.csv, products.csv]
checks:
  - table: categories.csv
    columns: [category, units, revenue]
    unique: category
    not_null: revenue
  - sql: >-
      select (select sum(units) from "categories.csv") = (select sum(quantity) from
      "order_lines.csv")
