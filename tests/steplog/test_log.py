"""The log gives back what was written, wherever it is cut."""

import json
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from runner import SetupError
from runner.models.interface import Usage
from runner.steplog import events as ev
from runner.steplog.codec import masked, to_data, to_json
from runner.steplog.reader import LOG_NAME, LogReader, read_log
from runner.steplog.writer import LogWriter
from tests.support.running import events, play
from tests.support.scripted import action

TEXT = st.text(st.sampled_from('a é箱😀"\\u{}\n\r\0\x1b\x85\u2028\udc80\udcff'), max_size=12)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)
STEPS = st.lists(st.tuples(TEXT, DATA), max_size=3)
KEY = "key-0123456789abcdef"


def story(steps):
    told = [
        ev.RunStarted(run_id="r", goal={"cross_check": "auto"}, name="n", prompt="p", limits={}),
        ev.Configured(model="m", protocol="text", system="s", tools=[ev.ToolSpec("t", "", {})]),
    ]
    for step, (text, data) in enumerate(steps, 1):
        message, usage, name = {"content": text, "more": data}, Usage(7, 3), f"c{step}"
        told += [
            ev.Replied(step=step, message=message, finish_reason=None, usage=usage, seconds=1),
            ev.Decided(step=step, thought=text, calls=[ev.Call(name, "t", {text: data})]),
            ev.CallStarted(step=step, call_id=name, tool="t"),
            ev.CallFinished(step=step, call_id=name, ok=True, output=text, structured=data),
            ev.SnapshotTaken(step=step, id=name, cause="call", changed=[text], skipped=[]),
        ]
    return told


def write(folder, told, keep_bytes=0):
    with closing(LogWriter(folder, keep_bytes=keep_bytes)) as log:
        for event in told:
            log.append(event)
    return folder / LOG_NAME


@pytest.mark.slow
@given(STEPS)
@example([("\\\udc80", {"\udcff": "\u2028"})])
def test_any_text_comes_back_as_it_was_on_one_line_of_utf8(tmp_path, steps):
    folder, told = Path(tempfile.mkdtemp(dir=tmp_path)), story(steps)
    lines = write(folder, told).read_bytes().decode().splitlines()
    assert [json.loads(line) for line in lines] == [to_data(event) for event in told]
    reader = read_log(folder)
    assert reader.events == told
    assert reader.state.usage.total_tokens == 10 * reader.state.step_count == 10 * len(steps)


@pytest.mark.slow
@given(STEPS, st.floats(0, 1))
def test_a_log_cut_anywhere_is_read_to_its_last_whole_line_and_can_go_on(tmp_path, steps, share):
    folder, told = Path(tempfile.mkdtemp(dir=tmp_path)), story(steps)
    path = write(folder, told)
    whole = path.read_bytes()
    path.write_bytes(torn := whole[: int(len(whole) * share)])
    reader, kept = LogReader(folder), torn.count(b"\n")
    assert reader.read() == told[:kept]
    write(folder, told[kept:], reader.offset)
    assert path.read_bytes() == whole
    assert reader.read() == told[kept:]


@given(TEXT, DATA)
def test_a_secret_is_hidden_wherever_it_lies(text, data):
    told = story([(text + KEY + text, {KEY: [data, KEY]})])
    assert KEY not in to_json([to_data(masked(event, [KEY])) for event in told])
    assert KEY in told[-2].output


def test_numbers_that_json_lacks_are_written_as_text(tmp_path):
    path = write(tmp_path, story([("", [float("nan"), float("-inf")])]))
    assert events(path, "call_finished")[0]["structured"] == ["NaN", "-Infinity"]


@pytest.mark.parametrize(
    "line",
    [
        b"not json",
        b"\xff\xfe\xfd",
        b"[]",
        b"[" * 100_000,
        b'{"event": "unheard_of"}',
        b'{"event": "note"}',
        b'{"event": "forked", "step": 9}',
        b'{"event": "forked", "step": -1}',
        b'{"event": "reply_refused", "problem": "no reply came before"}',
        b'{"event": "call_finished", "call_id": "unknown", "ok": true, "output": ""}',
    ],
    ids=range(10),
)
def test_a_damaged_line_is_named(tmp_path, line):
    path = write(tmp_path, story([("a", 1)]))
    lines = path.read_bytes().splitlines()
    path.write_bytes(b"\n".join([*lines[:2], line, *lines[2:], b""]))
    with pytest.raises(SetupError, match=f"{LOG_NAME}:3: .*Restore the file"):
        read_log(tmp_path)


def test_a_log_saved_by_an_editor_still_reads(tmp_path):
    told = story([("é", 1)])
    path = write(tmp_path, told)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert read_log(tmp_path).events == told


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    write(tmp_path, [replace(story([])[0], format=ev.FORMAT + 1)])
    with pytest.raises(SetupError, match="Upgrade"):
        read_log(tmp_path)


def test_the_key_reaches_the_server_but_no_file_of_the_run_and_no_result(monkeypatch):
    def leak() -> str:
        """Tell the key."""
        return KEY

    monkeypatch.setenv("MY_KEY", KEY)
    replies = [action("leak"), action("finish", answer=KEY)]
    result, server = play(replies, tools=[leak], api_key_env="MY_KEY")
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert result.answer == "[hidden]"
    files = [path for path in result.log.parent.rglob("*") if path.is_file()]
    assert result.log in files and not any(KEY.encode() in path.read_bytes() for path in files)


def test_a_run_only_ever_appends_to_its_log(tmp_path):
    copies = []

    def reply(_):
        copies.append(next(tmp_path.glob(f"workspace/*/{LOG_NAME}")).read_bytes())
        return action("write_file", path=f"{len(copies)}.txt", content="x")

    whole = play(reply, limits={"steps": 3})[0].log.read_bytes()
    assert len(set(copies)) == 3 and all(map(whole.startswith, copies))
