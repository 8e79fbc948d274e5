# Read two files, write a third, and prove the result.
goal: Put the names in family.txt and friends.txt together in guests.txt.
files:
  family.txt: |
    Amara
    Jonas
  friends.txt: |
    Keiko
    Tomas
tools: [read_files, write_file]
checks:
  - file: guests.txt
    contains: [Amara, Jonas, Keiko, Tomas]
    matches: '\A(\w+\n){3}\w+\s*\Z'
    hint: Each name on its own line, and nothing else.
  - unchanged: family.txt
  - unchanged: friends.txt
