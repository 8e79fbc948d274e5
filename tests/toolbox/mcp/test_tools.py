import json
from pathlib import Path

import pytest

from runner import SetupError, resume, run
from tests.support.mcp_servers import quirky, results, seen
from tests.support.running import cli, events, last_told, play, say, write_goal
from tests.support.scripted import ScriptedServer, action

DONE = action("finish", answer="done")


def offered(result):
    return [tool["name"] for tool in events(result.log, "configured")[0]["tools"]]


@pytest.mark.slow
def test_example_goal_is_verified_and_its_log_shows_the_whole_way():
    replies = [action("track_parcel", number=7261), action("finish", answer="Tallinn")]
    with ScriptedServer(replies) as model:
        result = run("mcp-parcel", model="scripted", base_url=model.url)
    assert result.status == "verified"
    way = ["run_started", "server_connected", "action", "call_finished", "action", "run_ended"]
    assert [event["event"] for event in events(result.log) if event["event"] in way] == way
    assert results(result)[0]["output"] == "Parcel 7261 is in Tallinn."


@pytest.mark.parametrize("protocol", ["text", "native", "constrained"])
def test_nested_arguments_are_validated_before_the_call(protocol):
    replies = [
        say(protocol, "order", items=[{"size": "XXL"}]),
        say(protocol, "order", items=[{"size": "L", "count": 2}]),
        say(protocol, "finish", answer="done"),
    ]
    result, _ = play(replies, {"mcp": {"shop": quirky(tools=["order"])}}, protocol=protocol)
    assert (result.status, result.retries) == ("finished", 1)
    assert seen().count("tools/call order") == 1
    assert results(result)[0]["output"] == 'order got {"items": [{"size": "L", "count": 2}]}'
    assert results(result)[0]["structured"] == {"tool": "order"}


def test_every_page_is_listed_and_only_unfit_names_change():
    keys = {"tools": ["write_file"], "mcp": {"shop": quirky()}}
    result, _ = play([action("files_read"), DONE], keys)
    assert offered(result) == [
        *("write_file", "order", "files_read", "shop_write_file", "shop_finish", "fail"),
        *("picture", "big", "env", "die", "hang", "stray", "give_up", "finish"),
    ]
    assert "tools/call files.read" in seen()


def test_servers_start_side_by_side_and_shared_names_get_a_prefix():
    # Neither answers before both have started.
    servers = {name: quirky("meet", tools=["order"]) for name in ("east", "west")}
    result, _ = play([DONE], {"tools": [], "mcp": servers})
    assert offered(result) == ["east_order", "west_order", "give_up", "finish"]


@pytest.mark.parametrize(
    ("listed", "called"), [("files.read", "files_read"), ("write_file", "shop_write_file")]
)
def test_renamed_tool_still_needs_its_approval(listed, called):
    result, _ = play([action(called)], {"mcp": {"shop": quirky()}, "approve": [listed]})
    assert result.status == "waiting"
    assert not [line for line in seen() if line.startswith("tools/call")]


def test_errors_pictures_and_large_structures_become_observations():
    result, _ = play([*map(action, ("fail", "picture", "big")), DONE], {"mcp": {"s": quirky()}})
    failed, picture, big = results(result)
    assert (failed["ok"], failed["output"]) == (False, "The shelf is empty.")
    (image,) = result.workspace.glob("mcp/*.png")
    assert image.read_bytes() == b"\x89PNG picture"
    assert f"mcp/{image.name}" in picture["output"]
    (whole,) = result.workspace.glob("mcp/*.json")
    assert len(json.loads(whole.read_text())["rows"]) == 20_000
    assert whole.name in big["structured"]["too_large"]
    assert big["output"].startswith('{"rows": [0, 1')


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"mcp": {"s": quirky(tools=["ordre"])}}, 'no tool "ordre". Did you mean "order"'),
        ({"checks": [{"called": "files.read"}]}, "is offered as files_read"),
        ({"mcp": {"s": quirky("library", resources=["note://lon"])}}, 'mean "note://long"'),
        ({"goal": "", "prompt": {"server": "s", "name": "asks"}}, 'Did you mean "ask"'),
        ({"goal": "", "prompt": {"server": "s", "name": "ask"}}, 'needs "who"'),
    ],
)
def test_what_the_server_lacks_is_refused_before_the_run(keys, complaint):
    with pytest.raises(SetupError, match=complaint):
        play([DONE], {"mcp": {"s": quirky("library")}} | keys)
    assert not list(Path("workspace").iterdir())


@pytest.mark.parametrize(
    ("name", "server", "remedy"),
    [
        ("read_file", None, 'Did you mean "read_files"?'),
        ("get_time", None, 'Add it to "tools".'),
        ("ordre", quirky(), 'Did you mean "order"?'),
        ("picture", quirky(tools=["order"]), "Use one of: read_files, order, finish."),
    ],
)
def test_check_on_a_tool_that_is_not_offered_is_refused_at_its_line(name, server, remedy):
    Path("goal.yaml").write_text(
        "goal: Do the work.\n"
        "tools: [read_files]\n"
        "checks:\n"
        "  - called: finish\n"
        "  - hint: Use the tool.\n"
        f"    called: {name}\n"
        f"mcp: {json.dumps({'s': server} if server else {})}\n"
    )
    with ScriptedServer([DONE]) as model, pytest.raises(SetupError) as error:
        run("goal.yaml", model="scripted", base_url=model.url)
    assert f'goal.yaml:6: "{name}" is not on offer' in str(error.value)
    assert str(error.value).endswith(remedy)
    assert not model.requests


@pytest.mark.parametrize(
    ("server", "expected"),
    [
        (quirky(), []),
        (quirky("library"), ["list_resources", "read_resource"]),
        (quirky("library", tools=["order"]), []),
        (quirky("library", tools=["read_resource"]), ["read_resource"]),
    ],
)
def test_resource_tools_need_resources_and_follow_the_filter(server, expected):
    result, _ = play([DONE], {"mcp": {"s": server}})
    assert [name for name in offered(result) if "resource" in name] == expected


def test_resources_are_paged_and_an_ambiguous_one_asks_for_its_server():
    replies = [
        action("read_resource", uri="note://short"),
        action("read_resource", uri="note://short", server="west"),
        action("read_resource", uri="note://long", server="east"),
        action("read_resource", uri="note://long", server="east", offset=28880),
        DONE,
    ]
    result, _ = play(replies, {"mcp": {name: quirky("library", name) for name in ("east", "west")}})
    unsure, short, first, last = (event["output"] for event in results(result))
    assert '"east" or "west"' in unsure
    assert short == "Kept by west."
    assert first.startswith("line 0\n") and '"offset"' in first
    assert last == "line 2999\n"


def test_resume_fetches_neither_prompt_nor_attachments_again():
    keys = {
        "goal": "",
        "prompt": {"server": "s", "name": "ask", "arguments": {"who": "Ada"}},
        "mcp": {"s": quirky("library", resources=["note://short"])},
        "approve": ["fail"],
    }
    waiting, _ = play([action("fail")], keys)
    with ScriptedServer([DONE]) as model:
        assert resume(waiting, approve=True, base_url=model.url).status == "finished"
    assert "Kept by library.\n\nGreet Ada." in str([*model.requests[0]["messages"]]).replace(
        "\\n", "\n"
    )
    assert "The shelf is empty." in last_told(model)
    assert (seen().count("prompts/get ask"), seen().count("resources/read")) == (1, 1)


@pytest.mark.slow
def test_tools_command_lists_all_three_kinds():
    shown = cli("tools", write_goal(mcp={"s": quirky("library", "noisy")}))
    [notice] = shown.stderr.splitlines()  # None of the server's own noise.
    assert shown.returncode == 0 and notice.startswith("Starting the MCP server s: ")
    assert (
        'order(items: [{size: "S" | "L", count?: integer}], note?: string | null)' in shown.stdout
    )
    assert "note://long: A long note" in shown.stdout
    assert "ask(who)" in shown.stdout
