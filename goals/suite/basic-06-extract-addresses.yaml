goal: >-
  I need the email addresses from signups.txt in a file called emails.txt, one per line,
  without the names.
files:
  signups.txt: |
    Ines Duarte <ines.d@example.org>
    Kofi Mensah <kofi77@example.com>
    Wei Lin <wlin@example.net>
checks:
  - file: emails.txt
    contains: [ines.d@example.org, kofi77@example.com, wlin@example.net]
    matches: '\A\s*([\w.]+@[\w.]+[ \t]*\n\s*){2}[\w.]+@[\w.]+\s*\Z'
    hint: One bare address on each line.
  - unchanged: signups.txt
limits: {steps: 12}
