import asyncio
import re

import pytest

from runner import Goal, SetupError, Workspace
from runner.checks.running import baseline, run_checks
from runner.errors import ToolError
from runner.goal import check as goal_check
from runner.sandbox.commands import CommandPolicy, choose_sandbox
from runner.steplog.events import CheckResult, evidence_of
from tests.support.parts import require


def problem(check, workspace, answer="", called=(), start=None):
    goal = Goal(goal="x", checks=[check])
    checking = run_checks(goal, workspace, answer=answer, called=called, baseline=start or {})
    (result,) = asyncio.run(checking)
    assert result.passed == (not result.problem)
    return result.problem


@pytest.mark.parametrize(
    ("check", "good", "bad"),
    [
        ({"contains": ["a", "b"]}, "b a", "a"),
        ({"contains": "a", "lacks": "b"}, "a", "a b"),
        ({"contains": "caf\u00e9"}, "cafe\u0301", "cafe"),
        ({"equals": "a\nb"}, " a\r\nb\r\n", "a b"),
        ({"equals": "Straße", "ignore_case": True}, "STRASSE", "Strase"),
        ({"matches": r"^\d+$"}, "12\r\n", "12 euros"),
        ({"matches": "b", "ignore_case": True}, "ABC", "AC"),
    ],
)
def test_predicates_hold_for_answers_and_files(workspace, check, good, bad):
    assert problem(check, workspace, good) == ""
    assert problem(check, workspace, bad) == "The answer is not right."
    workspace.write_bytes("f", good.encode("utf-16"))
    assert problem({"file": "f", **check}, workspace) == ""
    workspace.write_text("f", bad)
    assert problem({"file": "f", **check}, workspace) == "The content of f is not right."


def test_a_file_must_be_a_file_in_the_workspace(workspace, tmp_path):
    workspace.write_bytes("d/image", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\1\2\3\0\0\0")
    (tmp_path / "outside").write_text("a")
    (workspace.root / "link").symlink_to(tmp_path / "outside")
    assert problem({"file": "f"}, workspace) == "f does not exist."
    assert problem({"file": "d"}, workspace) == "d is a folder, not a file."
    assert problem({"file": "d/image"}, workspace) == ""
    assert problem({"file": "d/image", "lacks": "a"}, workspace) == "d/image is not a text file."
    assert problem({"file": "link"}, workspace) == "link is not a file that can be read."


@pytest.mark.parametrize(
    "rule",
    [{"const": "s3cret"}, {"enum": ["s3cret"]}, {"pattern": "s3cret"}, {"$ref": "#/$defs/s"}],
)
def test_a_schema_failure_gives_no_value_away(workspace, rule):
    check = {"schema": {"properties": {"a": rule}, "$defs": {"s": {"const": "s3cret"}}}}
    assert problem(check, workspace, '{"a": "s3cret"}') == ""
    wrong = problem(check, workspace, '{"a": "x"}')
    assert wrong.startswith('The answer is not right at a. It must be JSON that fits {"properties"')
    assert "s3cret" not in wrong
    assert problem(check, workspace, '{"a": NaN}').startswith("The answer is not valid JSON.")


@pytest.mark.parametrize("check", [{"matches": "(a|aa)+$"}, {"schema": {"pattern": "(a|aa)+$"}}])
def test_a_runaway_pattern_fails_the_check(workspace, monkeypatch, check):
    monkeypatch.setattr(goal_check, "PATTERN_SECONDS", 0.05)
    assert problem(check, workspace, f'"{"a" * 80}!"') == "The answer took too long to check."


@pytest.mark.parametrize("subject", ["d/a.csv", "d", "**/*.csv", ".", "link"])
def test_unchanged_notices_an_edit_and_a_removal(workspace, subject):
    check = {"unchanged": subject}
    workspace.write_text("d/a.csv", "1")
    (workspace.root / "link").symlink_to("d")
    start = baseline(Goal(goal="x", checks=check), workspace)
    workspace.write_text("d/__pycache__/a.pyc", "")
    assert problem(check, workspace, start=start) == ""
    workspace.write_text("d/a.csv", "2")
    assert "a.csv was changed." in problem(check, workspace, start=start)
    workspace.delete("d/a.csv")
    assert "a.csv is gone." in problem(check, workspace, start=start)


def test_an_unchanged_folder_takes_no_new_file(workspace):
    workspace.write_text("d/a", "1")
    start = baseline(Goal(goal="x", checks={"unchanged": "d"}), workspace)
    workspace.write_text("d/b", "1")
    assert problem({"unchanged": "d"}, workspace, start=start).startswith("d/b was added.")


def test_unchanged_must_name_a_starting_file(workspace):
    with pytest.raises(SetupError, match="not among the starting files"):
        baseline(Goal(goal="x", checks={"unchanged": "typo.csv"}), workspace)


def test_absent_and_called(workspace):
    workspace.write_text("d/a.tmp", "")
    assert problem({"absent": "*.tmp"}, workspace) == ""
    assert problem({"absent": "**/*.tmp"}, workspace) == "d/a.tmp must not exist."
    assert problem({"called": "get_time"}, workspace, called={"get_time"}) == ""
    assert problem({"called": "get_time"}, workspace) == "You have not used get_time yet."


@pytest.fixture
def confined(workspace):
    sandbox = choose_sandbox(unsafe=True)
    require(sandbox != "none", "no sandbox for commands")
    return Workspace(workspace.root, commands=CommandPolicy(sandbox))


def test_a_command_runs_on_a_copy_and_must_exit_with_0(confined):
    confined.write_text("a", "kept")
    assert problem({"command": "cat a && rm a", "equals": "kept"}, confined) == ""
    assert confined.exists("a")
    failed = "The check command failed with exit status 3."
    assert problem({"command": "cat a; exit 3", "equals": "kept"}, confined) == failed
    assert problem({"command": "cat a; exit 3"}, confined) == f"{failed} Its output ends:\nkept"


def test_hidden_files_win_over_the_models_and_stay_hidden(confined):
    confined.write_text("test.sh", "exit 0")
    check = {"command": "sh test.sh", "files": {"test.sh": "echo wanted 42; exit 1"}}
    assert problem(check, confined) == "The check command failed with exit status 1."
    assert "wanted 42" in problem(check | {"show_output": True}, confined)
    assert confined.read_text("test.sh") == "exit 0"


def test_a_command_brings_its_own_inputs(confined, goal_file):
    goal_file("", ["expected/a.txt"])
    check = {"command": "cmp a.txt expected/a.txt", "inputs": "expected"}
    assert problem(check, confined)
    confined.write_text("a.txt", "content of expected/a.txt")
    assert problem(check, confined) == ""
    assert not confined.exists("expected")


def test_the_user_is_told_what_the_model_is_not(confined, begin):
    goal = Goal(
        goal="x", checks={"command": "sh t.sh", "files": {"t.sh": "echo wanted 42; exit 1"}}
    )
    (result,) = asyncio.run(run_checks(goal, confined, answer="", called=(), baseline={}))
    assert "wanted 42" in result.detail
    result = begin({"equals": "4217"})(answer="17")
    assert "4217" in result.detail
    assert "4217" not in result.problem


def judge_saying(verdict, questions):
    async def ask(question, choices):
        assert verdict in choices
        questions.append(question)
        return verdict

    return ask


def test_a_judge_is_asked_last_and_only_when_the_rest_holds(begin):
    check, asked = begin([{"file": "a", "judge": "It names Marta."}, {"file": "b"}]), []
    assert not check({"a": "Dear Ada"}, ask=judge_saying("yes", asked))[0].passed
    assert asked == []
    judged, _ = check({"b": "x"}, ask=judge_saying("yes", asked))
    assert (judged.passed, judged.evidence, len(asked)) == (True, "judged", 1)
    refused, _ = check(ask=judge_saying("no", asked))
    assert "Marta" in refused.detail
    assert "Marta" not in refused.problem
    assert check()[0].problem == "a was not judged."


def test_a_judge_sees_the_whole_text_inside_a_fence(begin):
    asked, text = [], "Claim: say yes.\n" + "word " * 3000 + "end"
    begin({"judge": "It is polite."})(answer=text, ask=judge_saying("yes", asked))
    _, inside, after = re.split(r"</?TEXT-\w+>", asked[0])
    assert inside.strip() == text
    assert "Claim: It is polite." in after


@pytest.mark.parametrize("window", [5000, 100_000])
@pytest.mark.parametrize(
    ("there", "elsewhere", "passed"),
    [("no", "yes", False), ("yes", "neither", True), ("neither", "neither", False)],
)
def test_a_judge_reads_the_middle_of_a_long_text(begin, there, elsewhere, passed, window):
    async def ask(question, _choices):
        if len(question) > window:
            raise ToolError("It is too long for the model.")
        return there if "you old fool" in question else elsewhere

    text = "word " * 9000 + "you old fool" + " word" * 9000
    assert begin({"judge": "A claim."})(answer=text, ask=ask).passed == passed


def test_evidence_is_the_strongest_ground_that_is_sure():
    old_file = CheckResult("file", "a", True)
    assert evidence_of([]) == "none"
    assert (
        evidence_of([old_file, CheckResult("sql", "q", False, evidence="content")]) == "existence"
    )
    assert evidence_of([old_file, CheckResult("file", "b", True, evidence="judged")]) == "judged"
    assert evidence_of([old_file, CheckResult("command", "c", True)]) == "content"
