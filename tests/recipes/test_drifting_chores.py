"""Everyday chores on seeded data that drifts. `python -m benchmarks.drift` takes them all."""

import pytest

from benchmarks.drift import sweep

# Between them, these meet every kind of drift in every kind of input.
CHORES = [
    "tables-sales-by-region",
    "tables-spending-by-month",
    "tables-unpaid-invoices",
    "tables-combine-exports",
    "tables-expiring-members",
    "tables-revenue-by-category",
    "folders-sort-downloads",
    "folders-rename-photos",
    "folders-file-by-month",
    "text-collect-errors",
    "text-missing-pages",
    "text-change-company-name",
]


@pytest.mark.slow
@pytest.mark.parametrize("name", CHORES)
def test_no_recipe_is_wrong_with_exit_0_and_none_stops_at_ordinary_data(name, tmp_path):
    found = sweep(name, tmp_path / "chore")
    assert found.pop("ordinary") == "right"
    assert found and "wrong" not in found.values(), found
