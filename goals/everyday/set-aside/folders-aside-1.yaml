goal: >-
  The auditor wants to see the receipts whose numbers are listed in sample.csv. Copy those files
  from the receipts folder, where they are filed by quarter, straight into a new folder called
  for_auditor, keeping their names.
inputs: [sample.csv, receipts]
read_only: [sample.csv, receipts]
checks:
  - {each: "for_auditor/*.pdf", count: {same_as: sample.csv}}
