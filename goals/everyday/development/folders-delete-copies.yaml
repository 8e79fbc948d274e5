goal: >-
  The attachments folder has files that are exact copies of each other under different names. Of
  each set of copies, keep the one with the shortest name and delete the rest.
inputs: [attachments]
checks:
  - {kept: attachments}
  - {each: "attachments/*", count: {min: 1, max: 55}}
