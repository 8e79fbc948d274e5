goal: >-
  Split guests.csv by meal. Make one file per meal in meals/, called MEAL.txt, with just the
  guests' names, one per line, in the same order as now.
files:
  guests.csv: |
    name,meal
    Aiko,fish
    Bruno,vegan
    Carla,beef
    Dmitri,fish
    Esther,vegan
checks:
  - {file: meals/fish.txt, equals: "Aiko\nDmitri", hint: "Names alone, one on each line."}
  - {file: meals/vegan.txt, equals: "Bruno\nEsther", hint: "Names alone, one on each line."}
  - {file: meals/beef.txt, equals: Carla, hint: "Names alone, one on each line."}
  - unchanged: guests.csv
limits: {steps: 20}
