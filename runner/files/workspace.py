from runner.files.confined import Entry as Entry  # moved
from runner.sandbox.workspace import Workspace as Workspace  # moved
