"""Tools from a user's Python files."""

import asyncio
import importlib
import os
import sys
from pathlib import Path

import pytest

from runner import Goal, SetupError
from runner.bundle import BUILTIN_TOOLS, DEFAULT_TOOLS
from runner.toolbox.loading import builtin_tools, python_tools

HEAD = "from runner import tool\n"


@pytest.fixture(autouse=True)
def own_finders(monkeypatch):
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr(sys, "path", list(sys.path))


def source(name, description="Mine."):
    return f'@tool\ndef {name}() -> str:\n    """{description}"""\n    return "x"\n'


def load(text, **keys):
    Path("mine.py").write_bytes(text if isinstance(text, bytes) else text.encode())
    tools = python_tools(Goal(goal="Work.", tool_files=["mine.py"], **keys))
    return {tool.spec.name: tool.spec for tool in tools}


def test_every_builtin_loads_and_is_described():
    described = [tool.spec.name for tool in builtin_tools() if tool.spec.description]
    assert described == list(BUILTIN_TOOLS)


def test_marked_functions_are_added_and_replace_a_builtin():
    specs = load(HEAD + source("stock") + source("read_files") + "def helper(): pass\n")
    assert set(specs) == {*DEFAULT_TOOLS, "stock"}
    assert (specs["read_files"].origin, specs["write_file"].origin) == ("python", "builtin")


def test_a_tool_file_may_lie_in_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "shared.py").write_text(HEAD + source("stock"))
    (tool,) = python_tools(Goal(goal="Work.", tools=[], tool_files=["~/shared.py"]))
    assert tool.spec.name == "stock"


def test_a_file_saved_on_windows_loads():
    text = (HEAD + source("stock", "Остаток.")).replace("\n", "\r\n").encode("utf-8-sig")
    assert load(text, tools=[])["stock"].description == "Остаток."


def test_an_edit_within_the_same_second_is_seen():
    assert "first" in load(HEAD + source("first"))
    saved = Path("mine.py").stat().st_mtime_ns
    Path("mine.py").write_text(HEAD + source("other"))
    os.utime("mine.py", ns=(saved, saved + 1000))
    assert python_tools(Goal(goal="Work.", tool_files=["mine.py"]))[-1].spec.name == "other"


def test_neighbours_can_be_imported_but_not_one_planted_later():
    Path("shop_rates.py").write_text("RATE = 1")
    Path("shop_parts").mkdir()
    Path("shop_parts/nails.py").write_text("SIZE = 2")
    Path("colorsys.py").write_text("raise RuntimeError('shadowed')")
    assert "stock" in load(
        HEAD + "import colorsys, shop_rates, shop_parts.nails\n" + source("stock")
    )
    Path("shop_planted.py").write_text("raise RuntimeError('planted')")
    importlib.invalidate_caches()
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("shop_planted")


@pytest.mark.parametrize(
    "statement",
    [
        "import helper",
        "from parts import inner as helper",
        "import parts.inner; helper = parts.inner",
        "import importlib; helper = importlib.import_module('helper')",
        "import os, sys; sys.path.append(os.path.dirname(__file__)); import helper",
        "import os, sys; sys.path.append(os.path.join(__file__[:-8], 'parts'));"
        "import far as helper",
    ],
)
def test_each_folder_and_each_edit_runs_its_own_helper(statement):
    def tool_in(folder, value):
        Path(folder, "parts").mkdir(parents=True, exist_ok=True)
        for name in ("helper.py", "parts/far.py"):
            Path(folder, name).write_text(f"VALUE = {value!r}")
        Path(folder, "parts/inner.py").write_text("from helper import VALUE")
        Path(folder, "mine.py").write_text(
            f'{HEAD}@tool\nasync def which() -> str:\n    "Say."\n    {statement}\n'
            "    return helper.VALUE"
        )
        (tool,) = python_tools(Goal(goal="Work.", tools=[], tool_files=[f"{folder}/mine.py"]))
        return lambda: asyncio.run(tool.invoke({}, None, None)).text

    first, second = tool_in("one", "a"), tool_in("two", "b")
    assert [first(), second(), first()] == ["a", "b", "a"]
    assert tool_in("one", "c")() == "c"


def test_a_helpers_objects_can_be_unpickled():
    Path("shop_kinds.py").write_text("class Kind: pass")
    assert "stock" in load(
        HEAD + "import pickle; pickle.loads(b'cshop_kinds\\nKind\\n.')\n" + source("stock")
    )


def test_what_a_file_prints_stays_off_stdout(capsys):
    load(HEAD + "print('hello')\n" + source("stock"))
    assert tuple(capsys.readouterr()) == ("", "hello\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "def broken(:\n", r"mine.py:2: SyntaxError"),
        (HEAD + "\nimport no_such_module\n", r"mine.py:3: ModuleNotFoundError"),
        ("raise SystemExit(1)\n", r"mine.py:1: SystemExit"),
        ("def unmarked(): pass\n", "defines no tool. Put @tool"),
    ],
)
def test_a_faulty_file_is_explained_with_its_line(text, message):
    with pytest.raises(SetupError, match=message):
        load(text)
