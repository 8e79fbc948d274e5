"""What may be taken for the answer, and what is a call in a form that nobody listed."""

import json
from pathlib import Path

import pytest

from runner.protocols.parser import NoCall, ParsedCall, UnusableReply, parse_message, parse_reply
from tests.support.scripted import action, tool_call

TOOLS = json.loads((Path(__file__).parent / "tools.json").read_text())
NOTE = {"path": "note.txt", "content": "ferry at nine"}
WRITE = [ParsedCall("write_file", NOTE)]


@pytest.mark.parametrize(
    "reply",
    [
        "call:write_file{content:ferry at nine,path:note.txt}",
        'I will save it now.\n\n[Tool call: write_file(path="note.txt", content="ferry at nine")]',
        '<execute_tool>write_file(path="note.txt", content="ferry at nine")</execute_tool>',
        "<call:default_api:write_file{path:note.txt,content:ferry at nine}/>",
        "I will create the note.\n\n<execute_bash>\nprintf 'x' > note.txt\n</execute_bash>",
        "<terminal>touch note.txt</terminal>",
        "Saving.\n<run_command>touch note.txt</run_command>\nThe note is saved.",
        '<create_note at="note.txt" text="ferry at nine"/>',
        "[SAVE]note.txt: ferry at nine[/SAVE]",
        "⟦write_file | path=note.txt | content=ferry at nine⟧",
        "use: write_file\nwith:\n  path: note.txt\n  content: ferry at nine",
        'Saving it: await api.write_file("note.txt", "ferry at nine")',
        "write_file --path note.txt --content 'ferry at nine'",
        '["write_file", {"path": "note.txt", "content": "ferry at nine"}]',
        "call:save_note{text:ferry at nine}",
        "<<list_files()>>",
        "I'll create it.\n```bash\ntouch note.txt\n```",
        "analysisWe need to write the note.",
        "<|channel|>commentary<|message|>About to write it.<|end|>",
    ],
)
def test_call_in_an_unknown_wrapper_is_never_the_answer(reply):
    try:
        assert parse_reply(reply, TOOLS).calls == WRITE
    except UnusableReply as refusal:
        assert not isinstance(refusal, NoCall)


@pytest.mark.parametrize(
    "reply",
    [
        "I saved it with write_file, and that was all.",
        "That is the finish. The answer: 4",
        "It is <b>4</b>",
        "The analysis is final: f(x=2) is 4, see [run](run.md).",
        "analysis shows that it is 4",
        '{"path": "a.txt", "total": 4}',
        "To see it, type:\n```bash\ncat note.txt\n```",
    ],
)
def test_plain_answer_stays_one(reply):
    with pytest.raises(NoCall) as answer:
        parse_reply(reply, TOOLS)
    assert answer.value.text == reply


@pytest.mark.parametrize(
    "reply",
    [
        "analysisThe user wants it. Perhaps 5.assistantfinalIt is 4.",
        "analysis we add them.assistantcommentaryAdding.assistantfinalIt is 4.",
        "analysis\nPerhaps 5.\nassistant\nfinal\nIt is 4.",
        "finalIt is 4.",
        "<|channel|>commentary<|message|>5?<|end|><|start|>assistant<|channel|>final<|message|>"
        "It is 4.",
    ],
)
def test_harmony_gives_its_final_channel_alone(reply):
    with pytest.raises(NoCall) as answer:
        parse_reply(reply, TOOLS)
    assert answer.value.text == "It is 4."


@pytest.mark.parametrize(
    "message",
    [
        tool_call("write_file", **NOTE),
        tool_call("functions.write_file<|channel|>commentary", **NOTE),
        tool_call("assistant", thought="Save.", action="write_file", args=NOTE),
        tool_call("container.exec", cmd=["ls"]) | {"content": action("write_file", **NOTE)},
        {"content": f"analysisA {action('get_time')}assistantfinal{action('write_file', **NOTE)}"},
        {"content": f"analysisAassistantcommentary to=functions.write_file json{json.dumps(NOTE)}"},
    ],
)
def test_native_call_that_comes_unasked_is_used(message):
    assert parse_message(message, TOOLS).calls == WRITE


def test_unasked_call_of_an_unknown_tool_is_named():
    with pytest.raises(UnusableReply, match=r'no tool "container\.exec"'):
        parse_message(tool_call("container.exec", cmd=["ls"]), TOOLS)
