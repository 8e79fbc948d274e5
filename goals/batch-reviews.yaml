# runner batch batch-reviews --rows goals/batch-reviews.csv -o results.csv
# The column "review" of each row fills the parameter of that name.
goal: |
  A customer wrote: "${{ review }}"
  Is this review positive or negative? Answer with that one word.
tools: []
checks:
  - {matches: '(?i)^\W*(positive|negative)\W*$', hint: 'One word: positive or negative.'}
limits: {steps: 6}
