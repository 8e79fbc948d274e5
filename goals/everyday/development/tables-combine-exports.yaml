goal: >-
  The exports folder has one file of orders for each shop. Combine them into one file,
  all_orders.csv, with the same columns and sorted by date, oldest first.
inputs: [exports]
read_only: [exports]
checks:
  - table: all_orders.csv
    columns: [order_id, date, shop, product, amount]
    rows: {same_as: "exports/*.csv"}
    unique: order_id
