goal: >-
  asset_register.docx has a table of equipment for each office. Put the rows of all the tables into
  one sheet, assets.csv, with the columns tag, item and value.
inputs: [asset_register.docx]
read_only: [asset_register.docx]
checks:
  - table: assets.csv
    columns: [tag, item, value]
    rows: {min: 20}
    unique: tag
    not_null: [item, value]
  - sql: select min(value) > 0 from "assets.csv"
