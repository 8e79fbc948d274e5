goal: >-
  In settings.conf, raise the timeout to 90. Leave the other settings alone.
files:
  settings.conf: |
    host = files.internal
    timeout = 45
    retries = 4
    log_level = warn
checks:
  - file: settings.conf
    matches: '\Ahost = files\.internal\ntimeout ?= ?90\nretries = 4\nlog_level = warn\s*\Z'
    hint: Every setting is still there, and only one value differs.
limits: {steps: 12}
