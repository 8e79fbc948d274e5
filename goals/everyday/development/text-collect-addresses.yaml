goal: >-
  Pull every email address out of the messages in the inbox folder. Write them to addresses.txt in
  lower case, one on each line, in alphabetical order and without repeats.
inputs: [inbox]
read_only: [inbox]
checks:
  - file: addresses.txt
    matches: '\A([a-z0-9._-]+@[a-z0-9.-]+[a-z]\s*)+\Z'
    hint: Each line is one address in lower case, and nothing else.
