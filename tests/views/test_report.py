import html
import re
import shutil
from pathlib import Path

import pytest

from runner import SetupError, resume, tool
from runner.steplog.folders import locked
from runner.views import report
from runner.views.html import write_page
from runner.views.report import report_page
from tests.support.history import command
from tests.support.running import cli, events, model_flags, play, say
from tests.support.scripted import ScriptedServer, Status, action, tool_call
from tests.views import runs

DONE = action("finish", answer="All done")
WRITE = action("write_file", path="a.txt", content="new\n")


def words(page, start="<body>", end="<script>"):
    """What a reader sees between two marks of the markup, but for the time that a call took."""
    part = page[page.index(start) :]
    part = part[: part.index(end)].partition(">")[2]
    part = re.sub(r'<span class="cost">[\d.]+ m?s</span>', "", part)
    return " ".join(html.unescape(re.sub(r"<[^>]*>?", " ", part)).split())


def page_of(result):
    return report_page(result.log.parent)


def timeline(page):
    return words(page, 'id="timeline"', 'id="tools"')


def in_order(text, *parts):
    return re.search(".*".join(map(re.escape, parts)), text)


def cut_log_after(result, kind):
    lines = result.log.read_text().splitlines(keepends=True)
    last = next(index for index, line in enumerate(lines) if f'"event": "{kind}"' in line)
    result.log.write_text("".join(lines[: last + 1]))


@tool
def send_mail(to: str, copies: int = 1) -> str:
    """Send a letter.

    Args:
        to: Who gets it.
        copies: How many.
    """
    return f"Posted {copies} to {to}"


@pytest.mark.parametrize("protocol", ["text", "native"])
def test_outcome_comes_first_and_a_step_reads_from_model_to_result(protocol):
    replies = [
        say(protocol, "write_file", path="a.txt", content="new\n"),
        say(protocol, "finish", answer="All done"),
    ]
    keys = {"files": {"a.txt": "old\n"}, "checks": [{"file": "a.txt", "contains": "new"}]}
    result, server = play(replies, keys, protocol=protocol, price=(10, 100))
    page = page_of(result)
    system = " ".join(server.requests[0]["messages"][0]["content"].split())
    assert in_order(words(page), "Verified", "All done", "✓ file a.txt contains “new”", system)
    assert in_order(words(page), "Tokens 220", "$0.0040", "User prompt", "Do the work.")
    assert in_order(
        timeline(page),
        *("Model", "Raw reply", "Router Routed to write_file", "Tool write_file", "Result"),
        *("Files a.txt modified +1 −1", "-old +new", "1 of 1 passed", "Ended: verified"),
    )


def test_faults_refusals_repairs_and_failed_checks_are_told_in_order():
    sloppy = "{'action': 'read_files', 'args': {'paths': ['gone.txt'],}}"
    replies = [Status(429, headers={"retry-after": "0"}), "I would rather not.", sloppy, DONE]
    result, _ = play(replies, {"checks": [{"file": "a.txt"}], "limits": {"rejections": 0}})
    assert in_order(
        timeline(page_of(result)),
        *("Provider", "429", "I would rather not.", "Refused the reply", sloppy),
        *("Repaired the reply", "Error", "gone.txt", "0 of 1 passed", "a.txt does not exist."),
        "Ended: failed",
    )


def test_tool_card_has_description_parameters_and_source_and_marks_outside_effects():
    result, _ = play([action("send_mail", to="Oslo"), WRITE, DONE], tools=[send_mail])
    page = page_of(result)
    assert in_order(
        words(page, 'id="tools"'),
        *("send_mail Python not reversible Send a letter.", "to string required Who gets it."),
        *("copies integer default 1", "As the model saw it send_mail(", "def send_mail("),
    )
    assert "Undo cannot take back what step 1 may" in words(page)
    assert "not reversible" not in words(page, 'id="step-2"', 'id="tools"')


def test_calls_made_at_once_each_sit_beside_their_result():
    calls = [tool_call("read_files", paths=[name])["tool_calls"][0] | {"id": name} for name in "ab"]
    keys = {"files": {"a": "apple", "b": "birch"}}
    result, _ = play([{"tool_calls": calls}, "Done."], keys, protocol="native")
    rows = words(page_of(result), 'class="rows"', 'id="step-2"').split("Tool read_files")[1:]
    assert sorted(('["a"]' in row, "apple" in row, "birch" in row) for row in rows) == [
        (False, False, True),
        (True, True, False),
    ]


def test_a_wait_and_its_resume_stay_inside_the_step():
    result, _ = play([WRITE], {"approve": ["write_file"]})
    assert in_order(timeline(page_of(result)), "Asked for approval", "waiting for a person")
    with ScriptedServer([DONE]) as server:
        resume(result, approve=True, model="second", base_url=server.url)
    step = words(page_of(result), 'id="step-1"', 'id="step-2"')
    assert in_order(step, "Ended: waiting", "Resumed", "Model second", "Approved", "a.txt added")


def test_a_call_in_flight_is_running_while_live_and_unknown_once_dead():
    result, _ = play([WRITE, DONE])
    cut_log_after(result, "call_started")
    with locked(result.log.parent):
        assert in_order(words(page_of(result)), "Running", "Tool write_file", "None yet")
    assert in_order(words(page_of(result)), "Dead", "runner resume", "Outcome unknown")


@pytest.mark.parametrize("last", ["configured", "snapshot", "reply", "action"])
def test_a_log_that_stops_early_has_a_report(last):
    result, _ = play([WRITE, DONE], {"checks": [{"file": "a.txt"}]})
    cut_log_after(result, last)
    assert in_order(words(page_of(result)), "Dead", "– file a.txt", "Not run", "The log ends here")


@pytest.mark.slow
def test_a_fork_and_an_undo_are_marked(capsys):
    parent, _ = play([WRITE, DONE])
    with ScriptedServer([DONE]) as server:
        command(
            capsys, "fork", parent.run_id, "--at", 1, "--hint", "Be quick.", *model_flags(server)
        )
    command(capsys, "undo", "--to", 0)
    page = command(capsys, "report", "-o", "-")[1]
    assert in_order(words(page), f"fork of {parent.run_id} at step 1", "undone", "Tokens 110")
    assert in_order(timeline(page), "a.txt added", "Forked here", "Be quick.", "a.txt deleted")


def test_a_restart_sits_between_two_steps_and_is_counted():
    again, right = action("finish", answer="Truly"), action("write_file", path="b.txt", content="b")
    result, _ = play(
        [WRITE, DONE, again, right, DONE], {"checks": [{"file": "b.txt"}]}, coaching=True
    )
    [restart] = events(result.log, "restarted")
    page = page_of(result)
    assert "1 restart" in words(page, 'id="outcome"', 'id="prompts"')
    between = words(page[page.index('id="step-3"') :], 'class="between"', 'id="step-4"')
    assert in_order(between, "Restart", "a.txt deleted", restart["reason"], "b.txt does not exist")


@pytest.mark.slow
def test_a_query_is_highlighted_its_table_is_a_table_and_existence_is_not_oversold():
    page = page_of(runs.totals())
    assert '<span class="keyword">select</span>' in page and 'class="verdict warn"' in page
    assert in_order(
        words(page, 'id="outcome"', 'id="prompts"'),
        *("Verified", "but the content was not checked", "totals.csv exists."),
        "the first 3 of 4 rows region total North 12.0",
    )


def test_moves_are_moves_and_every_altered_starting_file_is_listed():
    changes = words(page_of(runs.tidied()), 'id="changes"', 'id="prompts"')
    assert in_order(changes, "2 files moved inbox/00.txt → done/00.txt", "notes.txt modified")
    assert "old.txt deleted" in changes and "00.txt added" not in changes


def test_asks_are_folded_into_one_row():
    page = page_of(runs.asked())
    assert in_order(timeline(page), "3 questions to the model (yes: 3)", "Is 3 odd? yes", "Result")


@pytest.mark.parametrize("factors", [(1, 2, 3), (1, 3, 3)])
def test_each_distinct_result_has_its_program_and_its_table(factors):
    sides = words(page_of(runs.cross_checked(*factors)), 'id="solutions"', 'id="prompts"')
    for side, factor in zip(sides.split("Solution ")[1:], sorted(set(factors)), strict=True):
        assert in_order(
            side,
            f"{factors.count(factor)} of 3 votes",
            "the sum of",
            f"* {factor}",
            f"North {12.0 * factor}",
        )


def test_giving_up_has_a_report():
    page = page_of(play([action("give_up", reason="No such column.")])[0])
    assert in_order(words(page), "Gave up", "No such column.") and "once more" not in page


def test_missing_snapshots_cost_only_the_diffs():
    result, _ = play([WRITE, DONE])
    shutil.rmtree(result.log.parent / "snapshots")
    assert "a.txt changed The snapshots are missing" in timeline(page_of(result))


def test_estimated_tokens_are_marked():
    result, _ = play([{"content": DONE, "usage": None}])
    assert re.search(r"Tokens ~[\d,]+ .* out, estimated", words(page_of(result)))


def test_only_the_longest_texts_are_cut_to_keep_the_page_small(monkeypatch):
    monkeypatch.setattr(report, "TEXT_BUDGET", 20_000)
    long, short = "x" * 50_000, "y" * 1500
    writes = [action("write_file", path=text[0], content=text) for text in (long, short)]
    page = page_of(play([*writes, DONE])[0])
    assert "x" * 10_000 not in page and short in page
    assert in_order(timeline(page), "--step N shows a step whole", "characters cut]")


@pytest.mark.slow
def test_command_writes_the_latest_run_and_never_over_a_log(capsys):
    result, _ = play([DONE])
    assert command(capsys, "report", "-o", "new/page.html")[0] == 0
    assert "All done" in Path("new/page.html").read_text()
    assert cli("report", result.run_id, "-o", "-").stdout == Path("new/page.html").read_text()
    log = result.log.read_bytes()
    code, _, error = command(capsys, "report", "-o", result.log)
    assert (code, result.log.read_bytes()) == (2, log)
    assert "is a run's log" in error


def test_a_place_that_cannot_take_a_page_is_named(tmp_path):
    Path("file").touch()
    with pytest.raises(SetupError, match="is a folder"):
        write_page(tmp_path, "page")
    with pytest.raises(SetupError, match=r"file/page\.html: cannot write the page"):
        write_page(Path("file/page.html"), "page")


def test_a_page_written_again_keeps_its_mode_and_leaves_no_draft(tmp_path):
    page = tmp_path / "page.html"
    page.touch(mode=0o600)
    write_page(page, "né")
    assert (page.read_bytes(), page.stat().st_mode & 0o777) == ("né".encode(), 0o600)
    assert list(tmp_path.iterdir()) == [page]


def test_a_run_that_changed_its_model_after_several_steps_has_a_report():
    replies = [action("list_files"), action("read_files", paths=["a.txt"]), WRITE]
    result, _ = play(replies, {"approve": ["write_file"], "files": {"a.txt": "old\n"}})
    with ScriptedServer([DONE]) as server:
        resume(result, approve=True, model="second", base_url=server.url)
    assert "Changed from here on Model second" in words(page_of(result), 'id="step-3"')
