"""The reply parser's accuracy on the labelled replies, and its time on very large ones.

Exits 1 if a label is missed, or if time grows faster than the reply.
"""

import json
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from runner.protocols.parser import UnusableReply, parse_reply

DATA = Path(__file__).parent.parent / "tests" / "protocols" / "parser"
TOOLS = json.loads((DATA / "tools.json").read_text())
CODE = {"properties": {"code": {"type": "string"}}}
CALL = '{"thought": "Look.", "action": "list_files", "args": {}}'
WRITE = '{"action": "write_file", "args": {"path": "a", "content": "'
SMALL, LARGE = 125_000, 1_000_000
MOST_GROWTH = 3  # of the time per character; quadratic work would give 8

# Each is a start, a part repeated to the wanted size, and an end.
SHAPES = {
    "clean write": (WRITE, "a line\\n", '"}}'),
    "raw line breaks": (WRITE, "a line\n", '"}}'),
    "invalid escapes": (WRITE, "C:\\d\\n ", '"}}'),
    "inner quotes": (WRITE, 'a "b" ', '"}}'),
    "prose": ("", "word ", CALL),
    "spaces": ("{", " ", "x"),
    "blank lines": (CALL, "\n", "x" + CALL),
    "braces": ("", "{", ""),
    "brackets": ("", "[", ""),
    "quotes": ("{", '"', ""),
    "nesting": ("", '{"a":', ""),
    "broken objects": ("", "{a:! ", ""),
    "open comments": ("", "{/*", ""),
    "reasoning tags": ("", "<think></think>", ""),
    "reasoning ends": ("", "</think>", ""),
    "wrappers": ("", "<tool_call>", ""),
    "parameters": ("<function=finish>", "<parameter=a></parameter>x", ""),
    "broken markup": ("", "<function=finish>x ", ""),
    "action lines": ("", "Action: finish\n", ""),
    "repeated calls": ("", CALL + "\n", ""),
    "digits": ('{"action": "get_random", "args": {"max": ', "9", "}}"),
    "fenced script": ("```python\n", "print({'action': 1})\n", "```"),
    "many blocks": ("", "```python\nf()\n```\n", ""),
    "other fences": ("", "```\n{}\n```text ", ""),
    "call fences": ("", "```python\n{ ", ""),
    "named fences": ("", "Action: run\n```\na ", ""),
    "backticks": ("", "`", ""),
    "stand-in": ('{"action": "run", "args": {"code": "', "see the ", 'x"}}'),
    "answer": ("", "I will call write_file <a ", ""),
}


def score(path: Path) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    for case in map(json.loads, path.read_bytes().splitlines()):
        try:
            parsed = parse_reply(case["reply"], TOOLS, cut_off=case["finish_reason"] == "length")
        except UnusableReply:
            is_missed = case["expect"] and not case.get("asked_again")
            outcomes["missed" if is_missed else "asked again" if case["expect"] else "refused"] += 1
        else:
            calls = [{"tool": call.tool, "args": call.args} for call in parsed.calls]
            outcomes["recovered" if calls == case["expect"] else "wrong"] += 1
    return outcomes


def seconds(reply: str) -> float:
    started = time.process_time()
    with suppress(UnusableReply):
        parse_reply(reply, TOOLS | {"run": CODE}, languages={"python": "run", "sql": "run"})
    return time.process_time() - started


def main() -> int:
    failed = False
    for path in sorted(DATA.glob("*.jsonl")):
        outcomes = score(path)
        keys = ("recovered", "refused", "asked again", "missed", "wrong")
        counts = (f"{outcomes[key]} {key}" for key in keys)
        print(f"{path.name}: {', '.join(counts)}")
        failed |= bool(outcomes["missed"] or outcomes["wrong"])
    print(f"one clean call: {sum(seconds(CALL) for _ in range(1000)) * 1000:.0f} µs")
    for name, (start, part, end) in SHAPES.items():
        small, large = (seconds(start + part * (n // len(part)) + end) for n in (SMALL, LARGE))
        growth = large / LARGE / (max(small, 0.001) / SMALL)
        print(f"{name:16} {large:6.3f} s/MB   growth {growth:.1f}")
        failed |= growth > MOST_GROWTH
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
