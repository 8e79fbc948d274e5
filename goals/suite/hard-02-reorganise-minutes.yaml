goal: >-
  Rename each file in minutes/ after the date of its meeting, like minutes/2025-12-31.txt.
  Delete any that is marked DRAFT instead.
tools: [list_files, read_files, write_file, edit_file, search_files, move_file, delete_file]
files:
  minutes/final.txt: |
    Meeting of 2026-01-13
    Agreed to repaint the hall.
  minutes/new.txt: |
    DRAFT
    Meeting of 2026-03-10
    Nothing agreed yet.
  minutes/notes2.txt: |
    Meeting of 2026-02-17
    Agreed to raise the fee.
checks:
  - file: minutes/2026-01-13.txt
    equals: "Meeting of 2026-01-13\nAgreed to repaint the hall."
  - file: minutes/2026-02-17.txt
    equals: "Meeting of 2026-02-17\nAgreed to raise the fee."
  - {absent: "minutes/[a-zA-Z]*", hint: No file keeps its old name.}
  - {absent: minutes/2026-03-10.txt, hint: Drafts are deleted.}
limits: {steps: 20}
