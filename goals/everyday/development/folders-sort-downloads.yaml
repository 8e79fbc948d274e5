goal: >-
  Tidy up my downloads folder by moving each file into a subfolder named after its extension in
  lower case, such as downloads/pdf or downloads/jpg. Keep the file names as they are.
inputs: [downloads]
checks:
  - {kept: downloads}
  - {each: "downloads/*/*", count: 60}
