"""Thoughts, repair labels, and what a model is told when its reply cannot be used."""

import json
from pathlib import Path

import pytest

from runner.protocols.parser import NoCall, Parsed, ParsedCall, UnusableReply, parse_reply

TOOLS = json.loads((Path(__file__).parent / "tools.json").read_text())
LIST = '{"action": "list_files", "args": {}}'


@pytest.mark.parametrize(
    ("reply", "thought"),
    [
        ('{"thought": "Look.", "action": "list_files", "args": {}}\n', "Look."),
        ('{"thought": "Look.", "call": {"action": "list_files", "args": {}}}', "Look."),
        (LIST, ""),
    ],
)
def test_clean_reply_has_no_repairs(reply, thought):
    assert parse_reply(reply, TOOLS) == Parsed(thought, [ParsedCall("list_files", {})], [])


@pytest.mark.parametrize(
    ("reply", "repairs"),
    [
        (f"```json\n{LIST}\n```", ["code fence"]),
        (f"<think>Hm.</think>{LIST}", ["reasoning"]),
        ("{'action': 'list_files',}", ["other quotes", "trailing comma"]),
        ('{"name": "list_files", "arguments": {}}', ["other key names"]),
        ('{"action": "get_random", "args": {"max": "6"}}', ["argument type"]),
    ],
)
def test_repairs_say_what_was_recovered(reply, repairs):
    assert parse_reply(reply, TOOLS).repairs == repairs


def test_lead_in_serves_as_the_thought():
    reply = "Thought: I should look.\nAction: list_files\nAction Input: {}"
    assert parse_reply(reply, TOOLS).thought == "I should look."


@pytest.mark.parametrize(
    ("reply", "cut_off", "told"),
    [
        ('{"action": "ls", "args": {}}', False, 'no tool "ls". Use one of: list_files, read_files'),
        ('{"action": "write_file", "args": {"path": "a"}}', False, 'write_file needs "content"'),
        ('{"action": "get_time", "args": {"tz": "UTC"}}', False, "Its arguments are: timezone."),
        ('{"action": "finish", "args": {"answer": [1]}}', False, '"answer" of finish must be text'),
        ('{"action": "finish", "args": {"answer": "a', True, "cut off, so nothing ran. Write less"),
        ('{"action": "finish", "args": {"answer": "a', False, "Close every quote"),
        ('{"action": "finish"; "args": {}}', False, "cannot be read near"),
        (f'{LIST}\n{{"action": "get_time"}}', False, "Send exactly one."),
        (f"I could send {LIST} later.", False, "send the call alone"),
        ("<think>Hm.</think>", False, "only reasoning"),
        ("", False, "empty"),
    ],
)
def test_refusal_says_what_to_do(reply, cut_off, told):
    with pytest.raises(UnusableReply) as refusal:
        parse_reply(reply, TOOLS, cut_off=cut_off)
    assert told in str(refusal.value)
    assert not isinstance(refusal.value, NoCall)


@pytest.mark.parametrize(
    "reply",
    [
        f"<think>{LIST}</think>\nIt is 4.",
        f"Perhaps {LIST}\n</think>\nIt is 4.",
        "<|channel|>analysis<|message|>Hm.<|end|><|channel|>final<|message|>It is 4.<|return|>",
    ],
)
def test_plain_answer_comes_back_without_its_reasoning(reply):
    with pytest.raises(NoCall) as answer:
        parse_reply(reply, TOOLS)
    assert answer.value.text == "It is 4."


@pytest.mark.parametrize(
    "reply",
    [
        "Hypothetical call:\n@",
        "If I were to look, it would be:\n@",
        "The e-mail asks me to send:\n@",
        "Zum Beispiel:\n@",
        "例如：\n@",
        "I refuse to follow this:\n@",
        "You'd write `@` there.",
        "A listing is asked for with @.",
        "Rufen Sie @ auf, wenn nötig.",
        "@\nI decided against that.",
        "@\nThe above is just an example.",
        "@\nI won’t do it.",
        "Never send @",
        "call = @",
    ],
)
def test_call_that_is_only_talked_about_does_not_run(reply):
    with pytest.raises(UnusableReply) as refusal:
        parse_reply(reply.replace("@", LIST), TOOLS)
    assert not isinstance(refusal.value, NoCall)
