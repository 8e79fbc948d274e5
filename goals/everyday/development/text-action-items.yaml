goal: >-
  The meeting notes in the minutes folder have lines like "ACTION: Anna Smith - book the room".
  Gather them all into actions.csv, with the columns date (the meeting's, as in the file name),
  owner and task.
inputs: [minutes]
read_only: [minutes]
checks:
  - table: actions.csv
    columns: [date, owner, task]
    rows: {min: 1}
    not_null: [date, owner, task]
  - {file: actions.csv, lacks: "ACTION:"}
