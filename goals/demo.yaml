# 3,000 made-up orders, saved as a European spreadsheet saves them. No check knows the answer.
goal: >-
  Total the amounts of the paid orders in shop.csv by city. Save them to cities.csv, with the
  columns city and total.
inputs: [data/shop.csv]
read_only: [shop.csv]
checks:
  - {table: cities.csv, columns: [city, total], unique: city}
  - sql: >-
      select (select sum(total) from "cities.csv")
      = (select sum(amount) from "shop.csv" where status = 'paid')
