"""Worked examples, shown as real turns. A small model does what it has just seen done.

They are chosen by the kind of the inputs alone, so that many goals share one cached prompt.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import TypeAdapter

from runner.coaching.coach import Chore
from runner.coaching.routes import routes
from runner.formats.sketches import Profile
from runner.models.interface import Message
from runner.protocols.interface import Protocol, Turn
from runner.steplog.events import FINISH, Call, ToolSpec


def restated(task: str) -> str:
    return f"\n\nTask: {task}"


def worth_listing(tools: Sequence[ToolSpec], kind: str) -> list[ToolSpec]:
    """The model would change many files one by one, and search notes that it has been shown."""
    plain = [t for t in tools if t.origin == "builtin" and (t.scope, t.bulk) == ("files", False)]
    unlisted = []
    if kind == "changes" and any(tool.bulk for tool in tools):
        unlisted = [*plain, *(tool for tool in tools if tool.language == "sql")]
    elif kind == "notes" and any(tool.language for tool in tools):
        # A tool that opens files stays. Without one, the model "reads" a file by overwriting it.
        unlisted = [t for t in plain if t.read_only and "pattern" in t.parameters["properties"]]
    return [tool for tool in tools if tool not in unlisted]


def worked_examples(protocol: Protocol, tools: Sequence[ToolSpec], kind: str) -> list[Message]:
    """Those that the tools on offer can carry out, or else one that shows only the form."""
    usable = {tool.name: tool for tool in tools if tool.origin in ("builtin", "runner")}
    has_sql = any(tool.language == "sql" for tool in tools)
    first = "frames" if kind in ("tables", "edits") and not has_sql else kind
    first = "scripts" if kind == "changes" and not any(tool.bulk for tool in tools) else first
    for name in (first, "tables" if kind in ("judgement", "edits", "parts") else "notes", "form"):
        examples = [
            example
            for example in _examples().get(name, ())
            if all(move["tool"] in usable for move in example["moves"])
        ]
        if any(len(example["moves"]) > 1 for example in examples):
            break
    messages: list[Message] = []
    for example in examples:
        files, task = _profiles().validate_python(example["files"]), example["task"]
        ways = routes(Chore(kind), protocol.name, tools, files, task)
        route = next((way for way in ways if way.name == example.get("route")), ways[0])
        closing = route.closing * (name == first)
        prompt = f"{files.text}\n\n{task}"
        messages.append({"role": "user", "content": f"{prompt}\n\n{closing}".rstrip()})
        for move in example["moves"]:
            call = Call(f"example{len(messages):02d}", move["tool"], move["args"])
            results = [move["result"].rstrip()] if "result" in move else []
            if results and usable[call.tool].read_only:
                results = [results[0] + restated(task)]
            thought = move["thought"] * (route.name != "query" or call.tool == FINISH)
            messages += protocol.render(Turn(thought, [call], results, tools=tools))
    return messages


@cache
def _profiles() -> TypeAdapter[Profile]:
    return TypeAdapter(Profile)


@cache
def _examples() -> dict[str, list[dict[str, Any]]]:
    text = Path(__file__).with_suffix(".yaml").read_text("utf-8")
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return dict(yaml.load(text, loader))
