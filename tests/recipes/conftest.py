from pathlib import Path

import pytest

from tests.cli.conftest import runner
from tests.support.recipes import SALES

__all__ = ["runner"]


@pytest.fixture(autouse=True)
def sales(own_surroundings):
    Path("sales.csv").write_text(SALES)
