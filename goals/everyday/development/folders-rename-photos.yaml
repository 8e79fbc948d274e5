goal: >-
  Rename the photos in the photos folder and its subfolders, so that a name like
  IMG_20260314_101500.jpg becomes 2026-03-14_101500.jpg. Each photo stays in the folder that it is
  in, and other files keep their names.
inputs: [photos]
checks:
  - {kept: photos}
  - {absent: "photos/**/IMG_*.jpg"}
  - {each: "photos/**/20??-??-??_*.jpg", count: 48}
