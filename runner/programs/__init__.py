"""What runs inside the sandbox, in a process of its own: a model's query or script."""

SCRIPT = "<script>"
"""The name of the file that the code of a script seems to be in."""
