import json
from pathlib import Path

import pytest

from runner import SetupError
from runner.steplog.folders import find_run, is_live, locked

RUNS = Path("runs")


@pytest.fixture(autouse=True)
def three_runs():
    for name, day in (("ab-1", 1), ("ab-12", 3), ("cd-1", 2)):
        (RUNS / name).mkdir(parents=True)
        first = {"event": "run_started", "time": f"2027-01-0{day}T00:00:00"}
        (RUNS / name / "steps.jsonl").write_text(json.dumps(first))


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        (None, "ab-12"),
        ("ab-1", "ab-1"),
        ("c", "cd-1"),
        ("runs/cd-1/", "cd-1"),
        ("runs/cd-1/steps.jsonl", "cd-1"),
    ],
)
def test_a_run_is_found_by_id_prefix_or_path_or_as_the_latest(typed, found):
    assert find_run(RUNS, typed) == (RUNS / found).resolve()


@pytest.mark.parametrize(
    ("place", "typed", "message"),
    [
        (RUNS, "ab", "Type more"),
        (RUNS, "zz", "runner runs"),
        (RUNS, "z" * 5000, "runner runs"),
        (Path("absent"), None, "no runs in absent"),
    ],
    ids=["ambiguous", "unknown", "long", "none"],
)
def test_a_run_that_cannot_be_found_is_explained(place, typed, message):
    with pytest.raises(SetupError, match=message):
        find_run(place, typed)


def test_a_run_has_one_writer_at_a_time():
    folder = RUNS / "ab-1"
    with locked(folder):
        assert is_live(folder)
        with pytest.raises(SetupError, match="locked"), locked(folder, patience=0):
            pass
    assert not is_live(folder)
