import json
from typing import get_args

import pytest

from runner import Goal, Workspace
from runner.coaching.chores import Chore, chore_of
from runner.coaching.examples import worked_example
from runner.protocols import protocol_named
from runner.protocols.parser import parse_reply
from runner.toolbox.loading import python_tools
from runner.toolbox.router import Router
from tests.support.running import last_told, play
from tests.support.scripted import action

CHORES = [chore for chore in get_args(Chore) if chore != "tools"]
FILE_TOOLS = ["read_files", "write_file", "edit_file", "append_line", "search_files", "move_file"]


def router_for(tools):
    return Router(python_tools(Goal(goal="Work.", tools=tools), ()))


@pytest.mark.parametrize(
    ("task", "check", "chore"),
    [
        ("Что написано в a.txt?", {"contains": "x"}, "look_up"),
        ("请看a.txt的内容", {"contains": "x"}, "look_up"),
        ("Что написано в счёт.txt?", {"contains": "x"}, "look_up"),
        ("请比较通知.txt和a.txt", {"contains": "x"}, "relate"),
        ("Compare a.txt with old.v2/c.tar.gz.", {"contains": "x"}, "relate"),
        ("Read a.txt, and a.txt again.", {"contains": "x"}, "look_up"),
        ("Where is it? Not in gone.txt or ../../a.txt.", {"contains": "x"}, "find"),
        ("Copy part of a.txt.", {"file": "new.txt"}, "extract"),
        ("Join a.txt, b.txt.", {"file": "new.txt"}, "combine"),
        ("Mend it.", {"file": "a.txt", "contains": "x"}, "change"),
        ("Mend a.txt.", {"file": "a.txt", "contains": "x"}, "change"),
        ("Mend a.txt as b.txt says.", {"file": "a.txt", "contains": "x"}, "update"),
        ("Tidy up.", {"absent": "a.txt"}, "move"),
        ("Think.", {"called": "read_files"}, "any"),
    ],
)
def test_the_chore_follows_from_the_checks_and_the_files_named(tmp_path, task, check, chore):
    (tmp_path / "old.v2").mkdir()
    for name in ("a.txt", "b.txt", "счёт.txt", "通知.txt", "old.v2/c.tar.gz"):
        (tmp_path / name).write_text("text")
    goal = Goal(goal=task, tools=FILE_TOOLS, checks=[check])
    assert chore_of(goal, task, Workspace(tmp_path)) == chore


@pytest.mark.parametrize("chore", CHORES)
def test_every_action_in_an_example_is_one_that_would_run(chore):
    router = router_for(FILE_TOOLS if chore == "move" else FILE_TOOLS[:-1])
    example = worked_example(protocol_named("text"), router.specs, chore)
    for reply in (message["content"] for message in example if message["role"] == "assistant"):
        parsed = parse_reply(reply, router.schemas)
        assert not parsed.repairs
        router.validate(parsed.calls[0].tool, parsed.calls[0].args)
    assert len(example) >= 4


@pytest.mark.parametrize("protocol", ["text", "native"])
@pytest.mark.parametrize("chore", CHORES)
def test_no_example_shows_a_built_in_that_is_not_on_offer(protocol, chore):
    example = worked_example(protocol_named(protocol), router_for(["get_time"]).specs, chore)
    assert not [name for name in FILE_TOOLS if name in json.dumps(example)]


@pytest.mark.parametrize("can_delete", [True, False])
def test_one_example_of_moving_deletes_only_where_that_is_offered(can_delete):
    specs = router_for(["move_file", *["delete_file"] * can_delete]).specs
    shown = json.dumps(worked_example(protocol_named("text"), specs, "move"))
    assert ("delete_file" in shown, shown.count("Files:")) == (can_delete, 1)


def test_a_reply_with_several_actions_runs_none_and_is_shown_its_first():
    several = f"{action('list_files')}\n\n{action('write_file', path='a.txt', content='x')}"
    result, server = play([several, action("finish", answer="No.")], {"goal": "Look."})
    assert '"action": "list_files"' in last_told(server)
    assert "write_file" not in last_told(server)
    assert (result.steps, result.retries, list(result.workspace.iterdir())) == (1, 1, [])


@pytest.mark.parametrize(("task", "is_restated"), [("Count figs.", True), ("Figs. " * 99, False)])
def test_a_short_task_is_restated_after_a_read(task, is_restated):
    _, server = play([action("list_files"), action("finish", answer="2")], {"goal": task})
    assert last_told(server).endswith(task.strip()) == is_restated
