goal: >-
  Collect all the lines of level ERROR from the log files in the logs folder into errors.txt,
  unchanged and oldest first.
inputs: [logs]
read_only: [logs]
checks:
  - {file: errors.txt, contains: " ERROR ", lacks: [" INFO ", " WARNING "]}
