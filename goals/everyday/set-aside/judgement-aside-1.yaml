goal: >-
  Decide which team should handle each customer message in messages.csv: billing, delivery or
  technical. Save the result as routing.csv, with the columns message_id and team.
inputs: [messages.csv]
read_only: [messages.csv]
checks:
  - table: routing.csv
    columns: [message_id, team]
    rows: {same_as: messages.csv}
    unique: message_id
    accepted_values: {team: [billing, delivery, technical]}
