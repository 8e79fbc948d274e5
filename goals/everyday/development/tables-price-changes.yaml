goal: >-
  Compare the supplier's price lists prices_old.csv and prices_new.csv. For the products that are on
  both lists and whose price has changed, write price_changes.csv with the columns sku, old_price
  and new_price.
inputs: [prices_old.csv, prices_new.csv]
read_only: [prices_old.csv, prices_new.csv]
checks:
  - table: price_changes.csv
    columns: [sku, old_price, new_price]
    rows: {min: 1}
    unique: sku
    not_null: [old_price, new_price]
  - sql: select count(*) = 0 from "price_changes.csv" where old_price = new_price
