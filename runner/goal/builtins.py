from runner.bundle import BUILTIN_TOOLS as BUILTIN_TOOLS  # moved
from runner.bundle import BULK_TOOLS as BULK_TOOLS  # moved
from runner.bundle import DEFAULT_TOOLS as DEFAULT_TOOLS  # moved
