"""Text from models and tools stays text."""

import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.steplog import events as ev
from runner.views.lines import Narrator
from runner.views.terminal import Line, Screen, print_json, safe

ANY_TEXT = st.text(st.characters(max_codepoint=0xFF) | st.sampled_from("\u202e\u2028\udce9箱😀"))


def told(detail, *events):
    narrator = Narrator(detail)
    return "\n".join(str(line) for event in events for line in narrator.lines(event))


@given(ANY_TEXT)
def test_nothing_that_a_terminal_obeys_is_left(text):
    left = set(safe(text)) - set("\n\t")
    assert not {unicodedata.category(c) for c in left} & {"Cc", "Cs", "Zl"}
    assert "\u202e" not in left


def test_ordinary_text_in_any_script_is_untouched():
    text = "Привет, 世界\tשלום 👩‍💻 [bold] \\n"
    assert safe(text) == text


@given(ANY_TEXT)
def test_printed_json_is_one_harmless_line_that_keeps_the_value(capsys, text):
    print_json({"answer": text})
    (line,) = capsys.readouterr().out.splitlines()
    assert line == safe(line) and json.loads(line) == {"answer": text}


def test_a_result_cannot_pass_for_a_line_of_the_runners():
    lines = str(Line("result", "ok\n verified  3 steps\rpassed")).splitlines()
    assert lines == ["   result  ok", "            verified  3 steps\\rpassed"]


@pytest.mark.parametrize("detail", ["brief", "normal", "full"])
def test_a_restart_says_why_and_what_was_put_back(detail):
    shown = told(
        detail,
        ev.Restarted(step=4, reason="It kept repeating list_files.", text="Try another way."),
        ev.SnapshotTaken(step=4, id="1", cause="restart", changed=["a.txt"], skipped=[]),
        ev.Restarted(step=9, reason="The checks kept failing.", text=""),
    )
    for part in ("restarted  Attempt 2", "kept repeating", "restored", "a.txt", "Attempt 3"):
        assert part in shown
    assert ("Try another way." in shown) == (detail != "brief")


def test_a_compaction_says_whether_steps_left_or_texts_were_cut():
    dropped = ev.Compacted(step=9, first_kept=5, summary="[...]", window=4096)
    cut = ev.Compacted(step=2, first_kept=1, summary="", window=4096, text_chars=1200)
    assert "steps before 5" in told("brief", dropped)
    assert "1,200 characters" in told("brief", cut) and "steps before" not in told("brief", cut)


def test_prose_is_wrapped_but_never_inside_a_command_to_copy(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    command = "`runner resume 20260102-150405-abcdef --limit steps=60`"
    Screen().show([Line("why", f"{'It ran out. ' * 5}Go on with {command} now.", wraps=True)])
    lines = [line.strip() for line in capsys.readouterr().out.splitlines()]
    assert command in lines and len(lines) > 3
