goal: >-
  MAX_UPLOAD_MB is set somewhere in this project. What is its value?
files:
  src/app.py: |
    from src.storage import save

    WORKERS = 6
  src/auth.py: |
    SESSION_MINUTES = 35
  src/storage.py: |
    BUCKET = "media"
    MAX_UPLOAD_MB = 73
  src/thumbs.py: |
    MAX_WIDTH = 640
checks:
  - matches: '(?<!\d)73(?!\d)'
    lacks: [WORKERS, SESSION_MINUTES, BUCKET, MAX_WIDTH]
    hint: Answer with that one value.
  - unchanged: src
limits: {steps: 12}
