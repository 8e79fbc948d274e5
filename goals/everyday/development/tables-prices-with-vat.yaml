goal: >-
  catalogue.csv has our net prices, and each article's VAT rate in per cent. Make a price list for
  the shop, shop_prices.csv, with the columns code, article and gross_price (the price with VAT,
  rounded to cents).
inputs: [catalogue.csv]
read_only: [catalogue.csv]
checks:
  - table: shop_prices.csv
    columns: [code, article, gross_price]
    rows: {same_as: catalogue.csv}
    unique: code
    not_null: gross_price
  - sql: >-
      select (select sum(gross_price) from "shop_prices.csv") > (select sum(net_price) from
      "catalogue.csv")
