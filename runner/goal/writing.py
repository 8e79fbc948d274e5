from runner.goal.placeholders import literal as literal  # moved
from runner.goal.placeholders import placeholder as placeholder  # moved
from runner.goal.yaml_files import as_yaml as as_yaml  # moved
