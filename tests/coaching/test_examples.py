import json

import pytest

from runner import Goal
from runner.bundle import BULK_TOOLS
from runner.coaching.examples import worked_examples
from runner.protocols import protocol_named
from runner.protocols.parser import parse_reply
from runner.toolbox.loading import python_tools
from runner.toolbox.router import Router
from tests.support.running import last_told, play
from tests.support.scripted import action

KINDS = ["tables", "folders", "notes", "changes", "judgement", "edits", "parts"]


def router_for(tools):
    return Router(python_tools(Goal(goal="Work.", tools=tools), (), more_defaults=BULK_TOOLS))


@pytest.mark.parametrize("tools", [None, ["read_files", "write_file"]])
@pytest.mark.parametrize("kind", KINDS)
def test_every_action_in_an_example_is_one_that_would_run(kind, tools):
    router = router_for(tools)
    example = worked_examples(protocol_named("text"), router.specs, kind)
    for reply in (message["content"] for message in example if message["role"] == "assistant"):
        parsed = parse_reply(reply, router.schemas, languages=router.languages)
        assert not parsed.repairs
        router.validate(parsed.calls[0].tool, parsed.calls[0].args)
    assert len(example) >= 4


@pytest.mark.parametrize("protocol", ["text", "native"])
@pytest.mark.parametrize("kind", KINDS)
def test_no_example_shows_a_built_in_that_is_not_on_offer(protocol, kind):
    example = worked_examples(protocol_named(protocol), router_for(["get_time"]).specs, kind)
    assert not [word for word in ("_file", "```", "query_") if word in json.dumps(example)]


@pytest.mark.parametrize(
    ("goal_says", "flag_says", "is_coached"),
    [(None, None, False), (True, None, True), (True, False, False), (True, "auto", False)],
)
def test_a_model_of_unknown_size_is_coached_only_on_request(goal_says, flag_says, is_coached):
    _, server = play([action("finish", answer="")], {"coaching": goal_says}, coaching=flag_says)
    assert (len(server.requests[0]["messages"]) > 2) == is_coached


def test_a_reply_with_several_actions_runs_none_and_is_shown_its_first():
    several = f"{action('list_files')}\n\n{action('write_file', path='a.txt', content='x')}"
    result, server = play([several, action("finish", answer="No.")], {"goal": "Look."})
    assert '"action": "list_files"' in last_told(server)
    assert "write_file" not in last_told(server)
    assert (result.steps, result.retries, list(result.workspace.iterdir())) == (1, 1, [])


@pytest.mark.parametrize(("task", "is_restated"), [("Count figs.", True), ("Figs. " * 99, False)])
def test_a_short_task_is_restated_after_a_read(task, is_restated):
    _, server = play(
        [action("list_files"), action("finish", answer="2")], {"goal": task}, coaching=True
    )
    assert last_told(server).endswith(task.strip()) == is_restated


def test_a_coached_model_that_repeats_a_refused_reply_is_next_asked_without_it():
    wrong = action("list_files", colour="mauve")
    _, server = play([wrong, wrong, action("finish", answer="")], coaching=True)
    assert ["mauve" in json.dumps(request) for request in server.requests] == [False, True, False]
