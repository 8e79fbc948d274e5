from runner.goal.loader import MASK as MASK  # moved
from runner.goal.loader import from_record as from_record  # moved
from runner.goal.loader import is_masked as is_masked  # moved
from runner.goal.loader import mask_url as mask_url  # moved
from runner.goal.loader import to_record as to_record  # moved
from runner.goal.loader import unmasked as unmasked  # moved
