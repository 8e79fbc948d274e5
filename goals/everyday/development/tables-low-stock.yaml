goal: >-
  From stock.xlsx, list the items whose stock is below their reorder level. Save the list as
  reorder.csv, with the columns sku, item and shortfall (the reorder level minus the stock).
inputs: [stock.xlsx]
read_only: [stock.xlsx]
checks:
  - table: reorder.csv
    columns: [sku, item, shortfall]
    rows: {min: 1}
    unique: sku
    not_null: shortfall
  - sql: select min(shortfall) > 0 from "reorder.csv"
