"""Every model-written, model-labelled reply gives exactly the labelled calls, or runs nothing.

`asked_again` marks a call in a rare form, which is not recovered and must not pass for an answer.
"""

import json
from pathlib import Path

import pytest

from runner.protocols.parser import NoCall, UnusableReply, parse_reply

HERE = Path(__file__).parent
TOOLS = json.loads((HERE / "tools.json").read_text())
CASES = [
    pytest.param(case := json.loads(line), id=f"{path.stem}:{case['id']}")
    for path in sorted(HERE.glob("*.jsonl"))
    for line in path.read_bytes().splitlines()
]


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_reply_gives_the_labelled_calls(case):
    try:
        parsed = parse_reply(case["reply"], TOOLS, cut_off=case["finish_reason"] == "length")
    except UnusableReply as refusal:
        assert case["expect"] is None or case.get("asked_again"), refusal
        if case["kind"] != "quoted_example" or case["expect"]:
            assert isinstance(refusal, NoCall) == (case["kind"] == "prose_only")
    else:
        assert not case.get("asked_again")
        assert [{"tool": call.tool, "args": call.args} for call in parsed.calls] == case["expect"]
