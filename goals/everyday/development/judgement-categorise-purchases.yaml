goal: >-
  Put each purchase in card.csv into one of these categories: travel, meals, software or office.
  Save the result as categorised.csv, with the columns id and category.
inputs: [card.csv]
read_only: [card.csv]
checks:
  - table: categorised.csv
    columns: [id, category]
    rows: {same_as: card.csv}
    unique: id
    accepted_values: {category: [travel, meals, software, office]}
