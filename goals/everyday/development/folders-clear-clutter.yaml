goal: >-
  Clear the clutter out of the projects folder and everything under it. Delete the files that end in
  .tmp or .bak and those whose names start with ~$, and nothing else.
inputs: [projects]
checks:
  - {absent: "projects/**/*.tmp"}
  - {absent: "projects/**/*.bak"}
  - {unchanged: "projects/**/*.pdf"}
  - {unchanged: "projects/**/*.csv"}
