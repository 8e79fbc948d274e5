goal: >-
  Going by deliveries.csv, which courier delivers the largest share of its parcels after the
  promised date? Answer with just the courier's name.
inputs: [deliveries.csv]
read_only: [deliveries.csv]
checks:
  - matches: 'Arrow|Bolt|Dash|Parcelo|Relay|Swift|Trek|Zoom'
    ignore_case: true
    hint: Name one of the couriers.
