from runner.models.client import open_model  # moved  # noqa: F401
