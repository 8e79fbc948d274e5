import os

import pytest


def require(condition, reason):
    """Skip when a system part is missing, except in CI, where that must not go unnoticed."""
    if condition:
        return
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)
