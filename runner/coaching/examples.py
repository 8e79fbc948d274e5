"""Worked examples, shown as real turns. A small model does what it has just seen done."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from runner.goal.builtins import DEFAULT_TOOLS
from runner.models.interface import Message
from runner.protocols.interface import Protocol, Turn
from runner.protocols.prompt import user_prompt, with_reminder
from runner.steplog.events import FINISH, Call, ToolSpec


@dataclass(frozen=True)
class _Move:
    thought: str
    tool: str
    args: dict[str, Any]
    result: str | None = None


@dataclass(frozen=True)
class _Example:
    files: list[str] | None
    task: str
    moves: list[_Move]


def _read(thought: str, files: dict[str, str]) -> _Move:
    result = "\n".join(f"--- {name} ---\n{text}" for name, text in files.items())
    return _Move(thought, "read_files", {"paths": list(files)}, result)


def _search(word: str, result: str) -> _Move:
    return _Move("Search for one word.", "search_files", {"pattern": word}, result)


def _write(thought: str, path: str, content: str) -> _Move:
    return _Move(thought, "write_file", {"path": path, "content": content}, f"Created {path}.")


def _move(thought: str, name: str) -> _Move:
    args = {"source": name, "destination": f"art/{name}"}
    return _Move(thought, "move_file", args, f"Moved {name} to art/{name}.")


def _finish(thought: str, answer: str) -> _Move:
    return _Move(thought, FINISH, {"answer": answer})


_LOOK_UP = _Example(
    ["zoo.txt"],
    "How old is the owl? See zoo.txt.",
    [
        _read("Read it.", {"zoo.txt": "ape, 12\nowl, 5\nyak, 9"}),
        _finish("The owl line is: owl, 5", "5"),
    ],
)
_FOLLOW = _Example(
    ["dock/a.md", "dock/b.md", "map.md"],
    "Where is the canoe? Begin with map.md.",
    [
        _read("Read it.", {"map.md": "Try dock/b.md\n[It points to the file dock/b.md]"}),
        _read("It points to a file. Read that.", {"dock/b.md": "raft: Quito\ncanoe: Riga"}),
        _finish("The canoe line is: canoe: Riga", "Riga"),
    ],
)
_JOIN = _Example(
    ["staff.txt", "zoo.txt"],
    "Who keeps the owl? See zoo.txt and staff.txt.",
    [
        _read("Read both.", {"zoo.txt": "ape: C2\nowl: C7", "staff.txt": "C2: Ines\nC7: Yusuf"}),
        _finish("The owl is in C7. The C7 line is: C7: Yusuf", "Yusuf"),
    ],
)
_ADD_UP = _Example(
    ["dock.md", "pond.md"],
    "How many canoes do dock.md and pond.md have in all?",
    [
        _read("Read both.", {"dock.md": "canoes: 14", "pond.md": "canoes: 32"}),
        _finish("14 + 32 = 46", "46"),
    ],
)
_FIND_VALUE = _Example(
    ["dock/a.md", "dock/b.md", "map.md"],
    "The canoe is moored somewhere. Where?",
    [
        _search("canoe", "dock/b.md:2: canoe: Riga"),
        _finish("The canoe line is: canoe: Riga", "Riga"),
    ],
)
_FIND_FILE = _Example(
    ["zoo/x.txt", "zoo/y.txt"],
    "Which file speaks of the owl?",
    [
        _search("owl", "zoo/y.txt:1: Feed owl."),
        _finish("The file is zoo/y.txt.", "zoo/y.txt"),
    ],
)
_EXTRACT_VALUE = _Example(
    ["dock.md"],
    "Find the canoe's port in dock.md and save it to port.txt.",
    [
        _read("Read it.", {"dock.md": "Raft at Quito, canoe at Riga."}),
        _write("It is Riga. Write it.", "port.txt", "Riga\n"),
        _finish("Done.", "Riga"),
    ],
)
_EXTRACT_LINES = _Example(
    ["zoo.txt"],
    "Copy the bird lines of zoo.txt to b.txt.",
    [
        _search("bird", "zoo.txt:1: 12 bird owl\nzoo.txt:4: 9 bird emu"),
        _write("Write them.", "b.txt", "12 bird owl\n9 bird emu\n"),
        _finish("Done.", "Saved."),
    ],
)
_COMBINE = _Example(
    ["pond.txt", "zoo.txt"],
    "Put zoo.txt and pond.txt together in park.txt.",
    [
        _read("Read both.", {"zoo.txt": "ape 12\nowl 5", "pond.txt": "eel 3\nnewt 8"}),
        _write("Copy the lines of both.", "park.txt", "ape 12\nowl 5\neel 3\nnewt 8\n"),
        _finish("Done.", "Saved."),
    ],
)
_EDIT = _Example(
    ["dock.md"],
    "In dock.md, move the canoe to Lima.",
    [
        _read("Read it.", {"dock.md": "raft: Quito\ncanoe: Riga"}),
        _Move(
            "Edit one part.",
            "edit_file",
            {"path": "dock.md", "old": "canoe: Riga", "new": "canoe: Lima"},
            "Edited dock.md.",
        ),
        _finish("Done.", "Changed."),
    ],
)
_APPEND = _Example(
    ["zoo.txt"],
    "Add a yak, aged 9, to zoo.txt.",
    [
        _read("Read it.", {"zoo.txt": "age;name\n5;owl"}),
        _Move(
            "Append a line like the others.",
            "append_line",
            {"path": "zoo.txt", "line": "9;yak"},
            "Added to zoo.txt.",
        ),
        _finish("Done.", "Added."),
    ],
)
_APPEND_FROM = _Example(
    ["new.txt", "zoo.txt"],
    "Add new.txt to zoo.txt.",
    [
        _read("Read both.", {"zoo.txt": "5;owl", "new.txt": "yak, 9"}),
        _Move("Append it.", "append_line", {"path": "zoo.txt", "line": "9;yak"}, "Added."),
        _finish("Done.", "Added."),
    ],
)
_EDIT_FROM = _Example(
    ["dock.md", "news.md"],
    "Update dock.md as news.md says.",
    [
        _read(
            "Read both.",
            {"dock.md": "raft: Quito\ncanoe: Riga", "news.md": "The canoe is in Lima."},
        ),
        _Move(
            "Edit the canoe line.",
            "edit_file",
            {"path": "dock.md", "old": "canoe: Riga", "new": "canoe: Lima"},
            "Edited.",
        ),
        _finish("Done.", "Changed."),
    ],
)
_MOVE = _Example(
    ["ape.md", "emu.gif", "owl.gif"],
    "Put each .gif file in art/.",
    [
        _move("The first .gif file is emu.gif.", "emu.gif"),
        _move("The next .gif file is owl.gif.", "owl.gif"),
        _finish("Done.", "Moved."),
    ],
)
_MOVE_AND_DELETE = _Example(
    ["ape.md", "cat.bak", "emu.gif", "owl.gif"],
    "Put each .gif file in art/, and delete each .bak file.",
    [
        _move("The first .gif file is emu.gif.", "emu.gif"),
        _move("The next .gif file is owl.gif.", "owl.gif"),
        _Move(
            "The first .bak file is cat.bak.",
            "delete_file",
            {"path": "cat.bak"},
            "Deleted cat.bak.",
        ),
        _finish("Done.", "Tidied."),
    ],
)
_CREATE = _Example(
    [],
    "Write two birds to birds.txt, one on each line.",
    [_write("Write it.", "birds.txt", "owl\nemu\n"), _finish("Done.", "Saved.")],
)
_NO_TOOL = _Example(None, "Is an owl a bird or a fish?", [_finish("An owl has wings.", "bird")])
# Its tool is on no offer, so that neither the call nor its result can pass for the real ones.
_OTHER_TOOL = _Example(
    None,
    "In this example only, there is a tool tide(harbour: string). When is high tide in Brest?",
    [
        _Move("Call the tool.", "tide", {"harbour": "Brest"}, "low: 10:05, high: 16:20"),
        _finish("The result says high: 16:20", "16:20"),
    ],
)

# Two are all that fit in 600 tokens beside the system prompt.
_BY_CHORE: dict[str, list[_Example]] = {
    "look_up": [_FOLLOW, _LOOK_UP],
    "relate": [_ADD_UP, _JOIN],
    "find": [_FIND_FILE, _FIND_VALUE],
    "extract": [_EXTRACT_LINES, _EXTRACT_VALUE],
    "combine": [_COMBINE],
    "change": [_APPEND, _EDIT],
    "update": [_APPEND_FROM, _EDIT_FROM],
    "create": [_CREATE],
    "move": [_MOVE_AND_DELETE, _MOVE],
    "tools": [],
    "any": [_LOOK_UP, _EXTRACT_LINES],
}


def worked_example(protocol: Protocol, tools: Sequence[ToolSpec], chore: str) -> list[Message]:
    """Examples of the chore that the built-in tools on offer can carry out."""
    usable = {tool.name for tool in tools if tool.origin in ("builtin", "runner")}
    examples = [
        example
        for example in _BY_CHORE.get(chore, ())
        if all(move.tool in usable for move in example.moves)
    ]
    if chore == "move":  # The second is a part of the first.
        del examples[1:]
    names = {tool.name for tool in tools} - {FINISH}
    wants_other = not examples or (chore == "create" and not names <= set(DEFAULT_TOOLS))
    if not names:
        examples = [_NO_TOOL]
    # A provider may refuse a native call to a tool that it was not given.
    elif wants_other and protocol.name != "native" and "tide" not in names:
        examples.insert(0, _OTHER_TOOL)
    messages: list[Message] = []
    for example in examples:
        messages.append({"role": "user", "content": user_prompt(example.task, example.files)})
        for move in example.moves:
            call = Call(f"example{len(messages):02d}", move.tool, move.args)
            results = [move.result] if move.result else []
            if move.tool in ("read_files", "search_files", "tide"):
                results = [with_reminder(results[0], example.task.rpartition("). ")[2])]
            messages += protocol.render(Turn(move.thought, [call], results))
    return messages
