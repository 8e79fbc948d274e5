goal: >-
  Read the customer reviews in reviews.csv and decide whether each is positive or negative. Save the
  result as sentiment.csv, with the columns review_id and sentiment.
inputs: [reviews.csv]
read_only: [reviews.csv]
checks:
  - table: sentiment.csv
    columns: [review_id, sentiment]
    rows: {same_as: reviews.csv}
    unique: review_id
    accepted_values: {sentiment: [positive, negative]}
