goal: >-
  Our app won't start because config.json isn't valid JSON. Repair it without losing any
  setting, and set its port to the one that ops.txt asks for.
files:
  config.json: |
    {
      "name": "kiosk"
      "port": 8000,
      "languages": ["en", "pt"],
    }
  ops.txt: |
    Port 8000 is taken by the printer. Use 8615 from now on.
checks:
  - file: config.json
    schema:
      const: {name: kiosk, port: 8615, languages: [en, pt]}
    hint: Valid JSON with the same keys, in which the port is a number.
  - unchanged: ops.txt
limits: {steps: 20}
