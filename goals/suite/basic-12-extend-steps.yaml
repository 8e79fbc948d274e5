goal: >-
  closing.md is missing its last step, "Set the alarm". Put it in, numbered like the others.
files:
  closing.md: |
    # Closing up
    1. Empty the till
    2. Switch off the ovens
    3. Lock the back door
checks:
  - file: closing.md
    matches: '\A# Closing up\n+1\. Empty the till\n2\. Switch off the ovens\n3\. Lock the back door\n+4\. Set the alarm\.?\s*\Z'
    hint: The heading and old steps stay, and the new step has the next number.
limits: {steps: 12}
