goal: >-
  We have changed our name from Norwood Trading to Norwood Group, and our phone number from 555-0142
  to 555-0199. Update both in all the pages in the handbook folder, subfolders included.
inputs: [handbook]
checks:
  - {each: "handbook/**/*.md", count: 36, lacks: [Norwood Trading, 555-0142]}
  - {file: handbook/index.md, contains: [Norwood Group, 555-0199]}
