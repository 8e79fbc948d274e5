import json
from pathlib import Path

import pytest

from runner import Goal, SetupError
from runner.checks.running import baseline
from runner.goal.loader import from_record, to_record
from runner.goal.model import with_check_functions
from runner.goal.starting_files import populate

CODE = """
def is_sorted(workspace, answer):
    lines = workspace.read_text("a.txt").split()
    return lines == sorted(lines) or "a.txt is out of order."

def needs_more(workspace, answer, more): ...
"""


@pytest.fixture
def code(goal_file):
    Path("checks.py").write_text(CODE)


def test_a_function_in_a_file_passes_or_says_why_not(begin, code):
    check = begin({"python": "checks.py:is_sorted"})
    assert "a.txt" in check().problem
    assert check({"a.txt": "b a"}).problem == "a.txt is out of order."
    assert check({"a.txt": "a b"}).passed


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("checks.py", "FILE.py:FUNCTION"),
        ("none.py:f", "does not exist"),
        ("checks.py:is_sort", 'Did you mean "is_sorted"'),
        ("checks.py:needs_more", "must take two arguments"),
    ],
)
def test_a_function_that_cannot_run_stops_the_run_at_its_start(begin, code, written, message):
    with pytest.raises(SetupError, match=message):
        begin({"python": written})


def test_the_file_is_not_copied_in_with_its_folder(code, workspace):
    Path("a.txt").write_text("a")
    goal = Goal(goal="x", inputs=".", checks={"python": "checks.py:is_sorted"})
    populate(goal, workspace)
    assert goal.check_files == [Path.cwd() / "checks.py"]
    assert [entry.path for entry in workspace.entries()] == ["a.txt"]


async def says_yes(workspace, answer):
    return answer == "yes"


def test_a_callable_may_be_async_and_have_a_hint(begin):
    check = begin([says_yes, {"python": says_yes, "hint": "Agree."}])
    assert all(result.passed for result in check(answer="yes"))
    assert [(r.subject, r.passed, r.hint) for r in check()][1] == ("says_yes()", False, "Agree.")


@pytest.mark.parametrize("verdict", [False, None, "", 1, ["wrong"]])
def test_only_true_passes(begin, verdict):
    assert not begin(lambda workspace, answer: verdict)().passed


def test_an_exception_is_told_to_the_user_alone(begin):
    def adds_up(workspace, answer):
        raise AssertionError("wanted 4217")

    result = begin(adds_up)()
    assert result.problem == "The check adds_up failed."
    assert "wanted 4217" in result.detail


def test_a_recorded_goal_needs_its_callable_again(workspace):
    recorded = from_record(json.loads(json.dumps(to_record(Goal(goal="x", checks=says_yes)))))
    with pytest.raises(SetupError, match=r"says_yes\(\) is a function .* Resume from Python"):
        baseline(recorded, workspace)
    assert baseline(with_check_functions(recorded, [says_yes]), workspace) == {}
