import os
import subprocess
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from runner import Goal, SetupError
from runner.checks.predicates import Failed, require_predicates
from runner.files.globs import covers
from runner.toolbox.mcp.entry import goal_entries

AWKWARD = st.text("a \"'`$(){}\\;*?[]#\n-é.", max_size=8)


@pytest.mark.parametrize(
    "command",
    [
        r"printf %s \<${{ v }}\>",
        "printf %s '<${{ v }}>'",
        'printf %s "<${{ v }}>"',
        "# don't\nprintf %s \"$(printf '<%s>' ${{ v }})\"",
    ],
)
@given(value=AWKWARD)
@example(value="'; echo surprise; '")
@example(value="$(echo surprise)")
def test_a_value_reaches_a_command_as_one_piece_of_text(command, value):
    goal = Goal(goal="x", params={"v": value}, checks=[{"command": command}])
    assert subprocess.check_output(["sh", "-c", goal.checks[0].command]).decode() == f"<{value}>"


def test_a_value_that_needs_quotes_is_refused_in_a_here_document():
    with pytest.raises(SetupError, match="here-document"):
        Goal(goal="x", params={"v": "a b"}, checks=[{"command": "cat <<E\n${{ v }}\nE"}])


@given(AWKWARD)
def test_a_value_in_a_pattern_matches_itself_alone(value):
    check = Goal(goal="x", params={"v": value}, checks={"matches": "^<${{ v }}>$"}).checks[0]
    require_predicates(check, f"<{value}>", "It")
    with pytest.raises(Failed):
        require_predicates(check, f"<{value}b>", "It")


@pytest.mark.parametrize("value", ["..", "../x", "a/../../x", "/tmp", "..\\x", "~/x", "", "."])
@pytest.mark.parametrize(
    "keys",
    [
        {"inputs": "${{ v }}"},
        {"outputs": "${{ v }}"},
        {"tool_files": "${{ v }}"},
        {"files": {"${{ v }}": "x"}},
        {"checks": {"file": "${{ v }}"}},
    ],
)
def test_a_value_cannot_lead_a_path_elsewhere(keys, value):
    with pytest.raises(SetupError, match="somewhere else"):
        Goal(goal="x", params={"v": value}, **keys)


def test_two_values_cannot_join_into_a_way_out():
    with pytest.raises(SetupError, match="somewhere else"):
        Goal(goal="x", params={"v": "."}, inputs="data/${{ v }}${{ v }}/x")


def test_a_value_is_never_a_glob(load):
    text = "goal: x\ninputs: ${{ v }}\noutputs: ${{ v }}"
    with pytest.raises(SetupError, match="does not exist"):
        load(text, ["a1.csv"], v="*.csv")
    (output,) = load(text, ["a[1].csv"], v="a[1].csv").outputs
    assert covers(output, "a[1].csv")
    assert not covers(output, "a1.csv")


def test_values_are_not_filled_again_and_the_opening_can_be_written():
    goal = Goal(goal="${{ a }} ${{ '${{' }} b }} $${{b}}", params={"a": "${{ b }}", "b": "5"})
    assert goal.goal == "${{ b }} ${{ b }} $5"


@given(
    st.lists(st.sampled_from(["$", "{", "${{", " env.KEY ", "}}", "'", "workspace"]), max_size=6)
)
@example(["$", "{", "{", " env.KEY ", "}}"])
def test_a_value_never_reads_the_environment(parts):
    first, rest = "".join(parts[:1]), "".join(parts[1:])
    entry = {"command": "s", "args": ["${{ a }}${{ b }}${{ env.OK }} ${{ workspace }}"]}
    goal = Goal(goal="x", params={"a": first, "b": rest}, mcp={"s": entry})
    assert goal.mcp["s"].variables == ["OK"]
    with patch.dict(os.environ, {"OK": "${{ env.KEY }}", "KEY": "secret"}):
        (expanded,) = goal_entries(goal, Path("/w"), ["OK", "KEY"])
    assert expanded.server.args == [first + rest + "${{ env.KEY }} /w"]


def test_a_missing_variable_is_named(monkeypatch):
    monkeypatch.delenv("TOKEN", raising=False)
    goal = Goal(goal="x", mcp={"s": {"command": "s", "env": {"A": "${{ env.TOKEN }}"}}})
    with pytest.raises(SetupError, match="needs the variable TOKEN"):
        goal_entries(goal, Path("/w"), ["TOKEN"])


def test_a_value_stays_text_in_an_address():
    servers = {"s": {"url": "http://${{ host }}/mcp?q=${{ q }}"}}
    goal = Goal(goal="x", params={"host": "127.0.0.1:9", "q": "a&b=c"}, mcp=servers)
    assert goal.mcp["s"].url == "http://127.0.0.1:9/mcp?q=a%26b%3Dc"
