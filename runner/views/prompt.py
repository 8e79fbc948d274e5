"""Show what a model would be offered: its prompt and its tools."""

import json
from dataclasses import asdict

from runner.engine.setup import Toolkit
from runner.models.interface import Request
from runner.protocols.text import describe
from runner.views.screen import Line, Screen
from runner.views.terminal import print_json


def show_request(request: Request) -> None:
    lines = []
    for index, message in enumerate(request.messages):
        is_example = 0 < index < len(request.messages) - 1
        calls = (json.dumps(call["function"]) for call in message.get("tool_calls", ()))
        text = "\n".join(filter(None, [message["content"], *calls]))
        lines.append(Line("", f"[{message['role']}{', worked example' * is_example}]", "bold"))
        lines.append(Line("", text, "dim" if is_example else ""))
    if request.tools:
        lines.append(Line("", "[tools]", "bold"))
        lines += [
            Line("", json.dumps(tool["function"], ensure_ascii=False)) for tool in request.tools
        ]
    Screen().show(lines)


def show_toolkit(toolkit: Toolkit, *, as_json: bool) -> None:
    specs, servers = toolkit.router.specs, toolkit.servers
    if as_json:
        offers = {
            kind: [{"server": s.server, "name": name} for s in servers for name in getattr(s, kind)]
            for kind in ("resources", "prompts")
        }
        print_json({"tools": [asdict(spec) for spec in specs], **offers})
        return
    sections = {
        f"Tools ({origin})": [describe(s, advanced=True) for s in specs if s.origin == origin]
        for origin in dict.fromkeys(spec.origin for spec in specs)
    }
    for server in servers:
        sections[f"Resources (mcp:{server.server})"] = server.resources
        sections[f"Prompts (mcp:{server.server})"] = server.prompts
    screen = Screen()
    for title, entries in sections.items():
        screen.show([Line("", title, "bold")] if entries else [])
        screen.show(Line("", "  " + entry.replace("\n", "\n    ")) for entry in entries)
