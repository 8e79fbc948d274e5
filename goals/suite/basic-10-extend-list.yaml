goal: >-
  Add oat milk to the end of my shopping list, shopping.txt.
files:
  shopping.txt: |
    lentils
    tomatoes
    washing-up liquid
checks:
  - file: shopping.txt
    matches: '\Alentils\ntomatoes\nwashing-up liquid\n+(?i:oat milk)\s*\Z'
    hint: The old items stay, and the new one has its own line after them.
limits: {steps: 12}
