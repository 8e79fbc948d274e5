from pathlib import Path

import pytest

from tests.cli.conftest import runner
from tests.support.recipes import SALES

__all__ = ["runner"]


@pytest.fixture(autouse=True)
def sales(own_surroundings, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    Path("sales.csv").write_text(SALES)
