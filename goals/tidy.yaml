# For photos of your own: runner do "Sort the photos into ..." photos
goal: >-
  Sort the photos into folders like photos/2026-01 by the month in which each was taken. Of exact
  copies, keep only the one with the shortest name.
inputs: [data/photos]
checks:
  - kept: photos
  - {each: "photos/20??-??/*", count: 4, hint: Keep one of each set of copies.}
  - {file: photos/2025-12/IMG_0412.jpg, hint: Go by the date inside the photo.}
  - {absent: "photos/*.*", hint: Move every photo.}
