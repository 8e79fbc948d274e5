goal: >-
  Which of the Word contracts in the contracts folder have a clause headed "Automatic renewal"?
  Write their file names, without the folder, to renewing.txt, one on each line.
inputs: [contracts]
read_only: [contracts]
checks:
  - file: renewing.txt
    matches: '\A([\w-]+\.docx\s*)+\Z'
    hint: Each line is the name of one contract's file, and nothing else.
