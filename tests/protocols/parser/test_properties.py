"""What holds for every reply: calls survive, cut-off calls never run, and nothing crashes."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.protocols.parser import NoCall, ParsedCall, UnusableReply, parse_arguments, parse_reply

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
TOOLS = json.loads((HERE / "tools.json").read_text()) | {"store": {"type": "object"}}
REPLIES = [json.loads(row)["reply"] for row in (HERE / "variants.jsonl").read_bytes().splitlines()]
CALL = '{"action": "finish", "args": {"answer": "no"}}'
PIECES = [
    *"{}[]()\"'“”‘’`,:\\\n\t #",
    *("```", "//", "/*", "<think>", "</think>", "<tool_call>", "</tool_call>", "<function=store>"),
    *("Observation: ", "Action: store", '"action": "store"', '"args": ', "C:\\new", "\\u12", CALL),
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=12).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


def call(tool, args, **style):
    return json.dumps({"thought": "Next.", "action": tool, "args": args}, **style)


DRESSINGS = [
    call,
    lambda tool, args: f"Here it is:\n```json\n{call(tool, args, indent=2)}\n```\nThanks.",
    lambda tool, args: f"<think>{CALL}</think>{call(tool, args, ensure_ascii=False)}",
    lambda tool, args: call(tool, args, ensure_ascii=False)[:-1] + ", /* end */}",
    lambda tool, args: f"<tool_call>{call(tool, json.dumps(args))}</tool_call>",
    lambda tool, args: f"[TOOL_CALLS]{tool}[ARGS]{json.dumps(args, ensure_ascii=False)}",
    lambda tool, args: f"Action: {tool}\nAction Input: {json.dumps(args)}\nObservation: 1\n{CALL}",
]


@pytest.mark.parametrize("dress", DRESSINGS)
@given(args=st.dictionaries(texts, values, max_size=3))
def test_any_arguments_survive_any_dressing(dress, args):
    assert parse_reply(dress("store", args), TOOLS).calls == [ParsedCall("store", args)]


@given(texts.filter(str.isascii))
def test_python_literal_gives_the_same_text(content):
    content = "".join(c for c in content if c.isprintable() or c in "\n\t")
    reply = repr({"action": "store", "args": {"content": content}})
    assert parse_reply(reply, TOOLS).calls == [ParsedCall("store", {"content": content})]


@given(texts, st.booleans())
def test_no_prefix_of_a_write_runs_or_passes_for_an_answer(content, cut_off):
    xml = f"<function=write_file><parameter=path>a</parameter><parameter=content>{content}"
    whole = call("write_file", {"path": "a", "content": content}, ensure_ascii=False)
    prefixes = [whole[:end] for end in range(len(whole) - 1)]
    for prefix in prefixes + [xml[:end] for end in range(5, len(xml) + 1)]:
        with pytest.raises(UnusableReply) as refusal:
            parse_reply(prefix, TOOLS, cut_off=cut_off)
        assert not isinstance(refusal.value, NoCall)


@given(st.data(), texts | st.sampled_from(["\ud800", "\\ud800", "NaN", "1e999", "9" * 5000]))
def test_damaged_reply_gives_only_what_can_be_logged(data, damage):
    for reply in data.draw(st.lists(st.sampled_from(REPLIES), min_size=10, max_size=10)):
        at = data.draw(st.integers(0, len(reply)))
        damaged = reply[:at] + damage + reply[at + len(damage) % 3 :]
        try:
            parsed = parse_reply(damaged, TOOLS)
            outcome = [parsed.thought, [call.args for call in parsed.calls]]
        except UnusableReply as refusal:
            outcome = [str(refusal), getattr(refusal, "text", "")]
        with suppress(UnusableReply):
            outcome.append(parse_arguments("store", damaged, TOOLS))
        assert json.loads(json.dumps(outcome, allow_nan=False, ensure_ascii=False).encode())


@pytest.mark.parametrize("depth", [100, 900, 20_000])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_deep_nesting_is_refused(opening, closing, depth):
    deep = opening * depth + "1" + closing * depth
    with pytest.raises(UnusableReply, match="64 levels"):
        parse_reply(f'{{"action": "store", "args": {{"a": {deep}}}}}', TOOLS)
