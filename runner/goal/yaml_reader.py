from runner.goal.yaml_files import as_json as as_json  # moved
from runner.goal.yaml_files import parse_document as parse_document  # moved
from runner.goal.yaml_files import read_document as read_document  # moved
