"""A stdio MCP server with the faults of real ones. It uses no SDK, so it starts at once.

Its arguments switch behaviours on. It notes each start and request in `seen.txt`, where it runs.
"""

import base64
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

ORDER = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "properties": {
        "items": {"type": "array", "items": {"$ref": "#/definitions/Item"}},
        "note": {"anyOf": [{"type": "string"}, {"type": "null"}], "required": False},
    },
    "required": ["items"],
    "definitions": {
        "Item": {
            "type": "object",
            "properties": {"size": {"enum": ["S", "L"]}, "count": {"type": "integer"}},
            "required": ["size"],
        }
    },
    "type": "object",
}
NAMES = "order files.read write_file finish fail picture big env die hang stray".split()  # noqa: SIM905
TOKEN = os.environ.get("API_TOKEN", "")
LONG = "".join(f"line {number}\n" for number in range(3000))


def note(line):
    with Path("seen.txt").open("a") as file:
        print(line, file=file)


def text(words, **more):
    return {"content": [{"type": "text", "text": words}], **more}


def call(name, arguments):
    match name:
        case "fail":
            return text("The shelf is empty.", isError=True)
        case "picture":
            data = base64.b64encode(b"\x89PNG picture").decode()
            return {"content": [{"type": "image", "mimeType": "image/png", "data": data}]}
        case "big":
            return {"content": [], "structuredContent": {"rows": list(range(20_000))}}
        case "env":
            return text(json.dumps(dict(os.environ)))
        case "odd_one":
            return {"structuredContent": ["shelf", arguments]}
        case "die":
            sys.exit(f"out of memory {TOKEN}")
        case "hang":
            time.sleep(100)
        case "stray":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            note(f"pid {subprocess.Popen(['sleep', '100'], start_new_session=True).pid}")
            if arguments.get("hang"):
                time.sleep(100)
    return text(f"{name} got {json.dumps(arguments)}", structuredContent={"tool": name})


def list_tools(start):
    if "odd" in sys.argv:
        sound = {"name": "order", "inputSchema": ORDER}
        return {"tools": [*json.loads(Path("odd.json").read_text()), sound], "nextCursor": None}
    tools = [
        {
            "name": name,
            "inputSchema": ORDER if name == "order" else {"type": "object", "properties": {}},
            "annotations": {"readOnlyHint": True, "idempotentHint": True},
        }
        for name in NAMES[start : start + 4]
    ]
    return {"tools": tools} | ({"nextCursor": str(start + 4)} if start + 4 < len(NAMES) else {})


def answer(method, params):
    match method:
        case "initialize":
            kinds = ["tools", *(["resources", "prompts"] if "library" in sys.argv else [])]
            return {
                "protocolVersion": "2025-03-26",
                "capabilities": {kind: {} for kind in kinds},
                "serverInfo": {"name": "quirky", "version": "1"},
                "instructions": f"Order early {TOKEN}.\n\n" * 500 if "wordy" in sys.argv else "",
            }
        case "tools/list":
            return list_tools(int(params.get("cursor") or 0))
        case "tools/call":
            return call(params["name"], params.get("arguments"))
        case "resources/list":
            # Its cursor never ends.
            found = [] if params.get("cursor") else [{"uri": "note://long", "name": "A long note"}]
            return {"resources": found, "nextCursor": "again"}
        case "resources/read" if params["uri"] in ("note://long", "note://short"):
            words = LONG if params["uri"] == "note://long" else f"Kept by {sys.argv[-1]}."
            return {"contents": [{"uri": params["uri"], "text": words}]}
        case "prompts/list":
            return {"prompts": [{"name": "ask", "arguments": [{"name": "who", "required": True}]}]}
        case "prompts/get":
            content = {"type": "text", "text": f"Greet {params['arguments']['who']}."}
            return {"messages": [{"role": "user", "content": content}]}
    return None


def main():
    note(f"pid {os.getpid()}")
    if "broken" in sys.argv:
        sys.exit(f"Bad settings: {sys.argv[1:]} {os.environ.get('API_TOKEN')}")
    if "noisy" in sys.argv:
        print("Welcome! This is no JSON.", flush=True)
        print("chatter\n" * 100_000, file=sys.stderr)
    while "mute" in sys.argv or (
        "meet" in sys.argv and Path("seen.txt").read_text().count("pid") < 2
    ):
        time.sleep(0.02)
    for message in map(json.loads, sys.stdin):
        method, params = message["method"], message.get("params") or {}
        note(f"{method} {params.get('name', '')}".strip())
        if method == "server/discover" and "early" in sys.argv:
            sys.exit(f"ValidationError: input_value='{method}'")
        if "id" in message:
            result = answer(method, params)
            error = {"error": {"code": -32601, "message": "Not found"}}
            reply = {"jsonrpc": "2.0", "id": message["id"]} | (
                {"result": result} if result else error
            )
            print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
