"""What runs inside the sandbox, in a process of its own: a model's query or script."""
