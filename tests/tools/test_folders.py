import os
import re
from datetime import datetime

import pytest
from PIL import Image

from runner import ToolError


@pytest.fixture
def folders(load):
    return load("folders")


@pytest.fixture
def search(folders, workspace, context):
    return lambda pattern, **more: folders.search_files(pattern, workspace, context, **more)


def test_a_listing_marks_folders_and_gives_sizes(folders, workspace, context):
    workspace.write_text("a.txt", "abc")
    workspace.write_text("sub/b.txt", "")
    assert folders.list_files(workspace, context) == "a.txt (3 bytes)\nsub/"
    assert "sub/b.txt" in folders.list_files(workspace, context, recursive=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "call", ["list_files()", "search_files(pattern='hit')", r"search_files(pattern='h\\w')"]
)
def test_pages_deliver_every_row_once(folders, workspace, context, tmp_path, call):
    expected = [f"n{number:03}" for number in range(400)]
    for name in expected:
        (tmp_path / name).write_text("hit")
    tools = {
        name: lambda name=name, **args: getattr(folders, name)(
            workspace=workspace, context=context, **args
        )
        for name in ("list_files", "search_files")
    }
    seen = []
    while call:
        page = eval(call, tools)
        assert len(page) <= context.page_chars
        seen += re.findall(r"n\d{3}", page)
        call = "".join(re.findall(r"\[More: (.*)]$", page))
    assert seen == expected


def test_search_ignores_case_and_encoding_and_skips_binaries(search, workspace):
    workspace.write_bytes("a/ru.csv", "город\r\nМосква\r\n".encode("cp1251"))
    workspace.write_bytes("b.txt", "в Москва".encode("utf-16"))
    workspace.write_bytes("c.bin", b"\0\1\2" + "москва".encode())
    assert search("МОСКВА") == "a/ru.csv:2: Москва\nb.txt:1: в Москва"
    assert search("москва", path="b.txt") == "b.txt:1: в Москва"
    assert search("Paris") == "No matches."


@pytest.mark.parametrize("text", ["f(x", "f(x)", "$5.00", "a+b", "C:\\Users", "[todo]", "**b"])
def test_text_with_regex_characters_is_found_first(search, workspace, text):
    workspace.write_text("1", f"other\nsee {text} here\n")
    assert search(text).startswith(f"1:2: see {text} here")


def test_a_regex_works_line_by_line(search, workspace):
    workspace.write_text("1", "id 1\nno\n\nid 22\nan id 3")
    assert search(r"^id \d+$") == "1:1: id 1\n1:4: id 22"
    assert search("^$") == "1:3: "


@pytest.mark.parametrize("pattern", ["report", "*.png", r"\.png$"])
def test_file_names_match_too(search, workspace, pattern):
    workspace.write_bytes("old/Report.png", b"\x89PNG")
    assert search(pattern) == "old/Report.png (name matches)"


@pytest.mark.parametrize("before", [1990, 1997, 2000, 3998])
def test_a_match_is_found_anywhere_in_an_enormous_line(search, workspace, monkeypatch, before):
    monkeypatch.setattr("runner.formats.textfile._BLOCK_CHARS", 1000)
    workspace.write_text("a", "x" * before + "needle" + "x" * 5000 + "\nneedle\n")
    first, second = search("needle").split("\n")
    assert re.fullmatch(r"a:1: \.\.\.x+needlex*(\.\.\.)?", first) and second == "a:2: needle"


def test_a_runaway_pattern_times_out(folders, search, workspace):
    folders.PATTERN_SECONDS = 0.05
    workspace.write_text("1", "a" * 5000 + "!")
    with pytest.raises(ToolError, match="too long"):
        search("(a|aa)+$")
    assert search("((b{9999}){9999}){9999}") == "No matches."


def test_a_search_that_runs_out_of_time_says_so(folders, search, workspace):
    folders.SEARCH_SECONDS = -1
    workspace.write_text("1", "hit")
    assert "Out of time" in search("hit")


def test_move_and_delete_say_what_they_did(folders, workspace):
    workspace.write_text("a.txt", "x")
    assert folders.move_file("a.txt", "old/", workspace) == "Moved a.txt to old/a.txt."
    with pytest.raises(ToolError):
        folders.delete_file("old", workspace)
    assert folders.delete_file("old/a.txt", workspace) == "Deleted old/a.txt."
    assert not workspace.exists("old/a.txt")


def test_ignored_files_are_left_out_unless_named(folders, workspace, context, search):
    for name in ("a.txt", "b.log", "node_modules/x/c.txt"):
        workspace.write_text(name, "needle")
    workspace.write_text(".gitignore", "*.log\nnode_modules/")
    listing = folders.list_files(workspace, context, recursive=True)
    assert "hides 2 more" in listing and "node_modules" not in listing and "b.log" not in listing
    assert "b.log" in folders.list_files(workspace, context, ignored=True)
    assert search("needle") == "a.txt:1: needle"
    assert search("needle", path="b.log") == "b.log:1: needle"
    assert search("needle", path="node_modules/x") == "node_modules/x/c.txt:1: needle"
    assert ".gitignore" in search("c.txt")


def test_a_listing_can_show_dates_and_when_a_photo_was_taken(folders, workspace, context):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x9003] = "2019:07:04 18:30:05"
    Image.new("RGB", (1, 1)).save(workspace.root / "a.JPG", exif=exif)
    workspace.write_text("b.jpg", "damaged")
    for path in workspace.root.iterdir():
        os.utime(path, (0, datetime(2024, 2, 3, 4, 5).timestamp()))
    photo, damaged = folders.list_files(workspace, context, dates=True).splitlines()
    assert photo.endswith("bytes, modified 2024-02-03 04:05, taken 2019-07-04 18:30)")
    assert damaged == "b.jpg (7 bytes, modified 2024-02-03 04:05)"
