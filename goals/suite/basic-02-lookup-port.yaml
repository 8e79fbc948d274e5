goal: >-
  Check services.ini and tell me which port the cache listens on.
files:
  services.ini: |
    [web]
    host = 10.0.0.4
    port = 8143

    [cache]
    host = 10.0.0.7
    port = 6921

    [database]
    host = 10.0.0.9
    port = 5877
checks:
  - matches: '\b6921\b'
    lacks: [8143, 5877]
    hint: Answer with one port number.
  - unchanged: services.ini
limits: {steps: 12}
