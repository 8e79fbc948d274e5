from runner.files.tree import FileChanges as FileChanges  # moved
from runner.files.tree import paired as paired  # moved
from runner.files.tree import summarize as summarize  # moved
