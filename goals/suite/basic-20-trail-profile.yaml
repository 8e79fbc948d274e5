goal: >-
  active.txt names the profile that we use. Look in that profile and report its region.
files:
  active.txt: |
    profiles/heron.conf
  profiles/badger.conf: |
    owner = mkeller
    region = lisbon
  profiles/heron.conf: |
    owner = jvance
    region = tallinn
  profiles/otter.conf: |
    owner = jvance
    region = osaka
checks:
  - contains: tallinn
    lacks: [lisbon, osaka, jvance]
    ignore_case: true
    hint: Answer with one region.
  - unchanged: active.txt
  - unchanged: profiles
limits: {steps: 12}
