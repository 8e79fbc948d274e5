# Change one value in a file, and leave the rest as it is.
goal: In settings.ini, change "port = 8080" to "port = 9090".
files:
  settings.ini: |
    host = example.org
    port = 8080
    debug = off
tools: [read_files, edit_file]
checks:
  - file: settings.ini
    equals: |
      host = example.org
      port = 9090
      debug = off
    hint: Change the port and nothing else.
limits: {steps: 8}
