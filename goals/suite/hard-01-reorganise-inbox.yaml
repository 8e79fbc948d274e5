goal: >-
  Sort out inbox/. Invoices go to invoices/ and recipes go to recipes/, under the same file
  names. The names don't say which is which, so look inside.
tools: [list_files, read_files, write_file, edit_file, search_files, move_file]
files:
  inbox/scan1.txt: |
    Invoice 208: roof repair, 340 euros
  inbox/scan2.txt: |
    Recipe: pea soup with mint
  inbox/scan3.txt: |
    Recipe: plum crumble
  inbox/scan4.txt: |
    Invoice 311: boiler service, 95 euros
checks:
  - {file: invoices/scan1.txt, equals: "Invoice 208: roof repair, 340 euros"}
  - {file: recipes/scan2.txt, equals: "Recipe: pea soup with mint"}
  - {file: recipes/scan3.txt, equals: "Recipe: plum crumble"}
  - {file: invoices/scan4.txt, equals: "Invoice 311: boiler service, 95 euros"}
  - {absent: inbox/*, hint: Move the files rather than copy them.}
  - absent: invoices/scan[23].txt
  - absent: recipes/scan[14].txt
limits: {steps: 20}
