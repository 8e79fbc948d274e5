goal: >-
  Join intro.txt and body.txt, in that order, into letter.txt.
files:
  body.txt: |
    Your bicycle is ready to collect.
    We replaced the chain and both brake cables.
  intro.txt: |
    Dear Mr Halloran,
checks:
  - file: letter.txt
    matches: '\A\s*Dear Mr Halloran,\s+Your bicycle is ready to collect\.\nWe replaced the chain and both brake cables\.\s*\Z'
    hint: The text of both files, word for word, and nothing more.
  - unchanged: intro.txt
  - unchanged: body.txt
limits: {steps: 12}
