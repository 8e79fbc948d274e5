"""A worked example, made from the tools on offer and shown as real turns."""

from collections.abc import Sequence
from typing import Any

from runner.models.interface import Message
from runner.protocols.interface import Protocol, Turn
from runner.protocols.prompt import user_prompt
from runner.steplog.events import FINISH, Call, ToolSpec


def worked_example(protocol: Protocol, tools: Sequence[ToolSpec]) -> list[Message]:
    offered = {tool.name for tool in tools if tool.origin == "builtin"}
    if not {"read_files", "write_file"} <= offered:
        return []
    steps: list[tuple[str, str, dict[str, Any], str | None]] = [
        (
            "Read the file first.",
            "read_files",
            {"paths": ["ex1.txt"]},
            "--- ex1.txt ---\nship: Nimbus\nport: Oslo",
        ),
        (
            "The port is Oslo.",
            "write_file",
            {"path": "ex2.txt", "content": "Oslo\n"},
            "Created ex2.txt.",
        ),
        ("Done.", FINISH, {"answer": "Oslo"}, None),
    ]
    task = user_prompt("Write the port named in ex1.txt to ex2.txt.", ["ex1.txt"])
    messages: list[Message] = [{"role": "user", "content": task}]
    for index, (thought, tool, args, result) in enumerate(steps):
        call = Call(f"example{index:02d}", tool, args)
        messages += protocol.render(Turn(thought, [call], [] if result is None else [result]))
    return messages
