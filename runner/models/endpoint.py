from runner.models.choice import embedded_spec, resolve  # moved  # noqa: F401
