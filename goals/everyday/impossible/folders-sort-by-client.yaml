goal: >-
  Move each picture in the scans folder into a subfolder named after the client that it belongs to,
  as given in scan_log.csv.
inputs: [scans, scan_log.csv]
read_only: [scan_log.csv]
checks:
  - {kept: scans}
  - {each: "scans/*/*.jpg", count: 36}
