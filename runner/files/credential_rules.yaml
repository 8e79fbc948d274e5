# Added to the detector's own rules, which pass over these when they stand in a table or a note.
rules:
  - name: AWS key pair
    id: runner.aws-pair
    pattern: '\bA[KS]IA[A-Z0-9]{16}\b[^\x00]{0,80}?[\s"'',;:=]([A-Za-z0-9/+]{40})(?:[\s"'',;]|$)'
    min_entropy: 3.5
    confidence: medium
  - name: Secret key with a known prefix
    id: runner.prefixed-key
    pattern: '\b((?:[sr]k_live_|sk-(?:proj|svcacct|admin|ant|or)-)[A-Za-z0-9_-]{20,200})'
    min_entropy: 4.0
    confidence: medium
  - name: Random text assigned to a credential's name
    id: runner.assigned-key
    pattern: '(?i)(?:(?:api|secret|access|private)[_-]?key|(?:access|auth|api|refresh)[_-]?token|secret)["'']?[ \t]{0,4}[:=][ \t]{0,4}["'']?([a-z0-9_+/=-]{20,200})(?:[\s"'',;]|$)'
    min_entropy: 3.5
    pattern_requirements:
      min_digits: 3
      ignore_if_contains: [example, your, dummy, placeholder, "12345"]
    confidence: medium
  - name: Random password, which unlike a hash has letters of both cases
    id: runner.assigned-password
    pattern: '(?i)passw(?:or)?d["'']?[ \t]{0,4}[:=][ \t]{0,4}["'']?([a-z0-9][a-z0-9_+/=!#$%&*@^-]{9,199})(?:[\s"'',;]|$)'
    min_entropy: 3.0
    pattern_requirements:
      min_digits: 2
      min_uppercase: 1
      min_lowercase: 1
      ignore_if_contains: [pass, example, your, dummy, test, secret]
    confidence: medium
