import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner import TextFile, ToolError, Workspace

SAVED_AS = [
    ("utf-8", "", "Größe 北京"),
    ("utf-8", "\ufeff", "Größe"),
    ("utf-16-le", "\ufeff", "Москва"),
    ("utf-16-be", "", "Москва"),
    ("cp1251", "", "Москва"),
    ("cp1252", "", "café"),
    ("gbk", "", "北京"),
]


@pytest.fixture(scope="module")
def files(load):
    return load("files")


def pages(files, workspace, context, paths):
    """Follow each footer to the letter."""

    def read_files(**arguments):
        return files.read_files(workspace=workspace, context=context, **arguments)

    page = read_files(paths=paths)
    while True:
        assert len(page) <= context.page_chars
        more = re.search(r"\[More: (.*)]$", page)
        yield page[: more.start()] if more else page
        if not more:
            return
        page = eval(more[1], {"read_files": read_files})


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("encoding", "bom", "word"), SAVED_AS)
def test_every_change_keeps_encoding_and_line_ends(
    files, workspace, context, encoding, bom, word, end
):
    def saved(text):
        return (bom + text.replace("\n", end)).encode(encoding)

    workspace.write_bytes("a.csv", saved(f"city,n\n{word},1\n"))
    assert files.read_files(["a.csv"], workspace, context).endswith(f"\ncity,n\n{word},1")
    files.edit_file("a.csv", f"n\n{word},1", f"n\nRome,0\n{word},2", workspace)
    files.write_file("a.csv", f"{word},3\n", workspace, append=True)
    assert workspace.read_bytes("a.csv") == saved(f"city,n\nRome,0\n{word},2\n{word},3\n")
    files.write_file("a.csv", f"{word}\n", workspace)
    assert workspace.read_bytes("a.csv") == saved(f"{word}\n")


@given(st.lists(st.sampled_from([b"a\n", b"b\r\n", b"c\r", "é\n".encode()]), max_size=8))
def test_an_edit_leaves_all_other_bytes_alone(lines):
    around = b"".join(lines)
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder))
        workspace.write_bytes("a", around + b"old" + around)
        assert TextFile(workspace, "a").replace("old", "new") == 1
        assert workspace.read_bytes("a") == around + b"new" + around


def test_an_edit_keeps_damaged_bytes(files, workspace):
    workspace.write_bytes("a", "Привет, мир 1".encode() + b"\xff")
    files.edit_file("a", "1", "2", workspace)
    assert workspace.read_bytes("a") == "Привет, мир 2".encode() + b"\xff"


def test_an_overwrite_keeps_mixed_line_ends_and_says_what_it_removed(files, workspace):
    workspace.write_bytes("a", b"one\r\ntwo\nthree\r\n")
    assert '"three"' in files.write_file("a", "one\ntwo\nfour\n", workspace)
    assert workspace.read_bytes("a") == b"one\r\ntwo\nfour\r\n"


def test_new_files_and_appends_are_exact(files, workspace):
    files.write_file("new/a", "x\r\ny\nz\nw", workspace)
    files.write_file("new/a", "!", workspace, append=True)
    assert workspace.read_bytes("new/a") == b"x\r\ny\nz\nw!"


def test_text_that_the_encoding_lacks_is_never_lost(files, workspace):
    workspace.write_bytes("a", b"caf\xe9\n")
    with pytest.raises(ToolError, match="cp1252"):
        files.edit_file("a", "caf", "北", workspace)
    with pytest.raises(ToolError, match="cp1252"):
        files.write_file("a", "北", workspace, append=True)
    assert workspace.read_bytes("a") == b"caf\xe9\n"
    assert "UTF-8" in files.write_file("a", "café 北", workspace)
    assert workspace.read_bytes("a") == "café 北".encode()


def test_a_binary_file_is_neither_shown_nor_overwritten(files, workspace, context):
    workspace.write_bytes("a.png", b"\x89PNG\0\0")
    with pytest.raises(ToolError, match="binary"):
        files.read_files(["a.png"], workspace, context)
    with pytest.raises(ToolError, match="binary"):
        files.write_file("a.png", "text", workspace)


def test_one_missing_file_does_not_fail_the_others(files, workspace, context):
    workspace.write_text("here.txt", "found it")
    page = files.read_files(["gone.txt", "here.txt"], workspace, context)
    assert "gone.txt" in page and "found it" in page
    with pytest.raises(ToolError, match=r"gone\.txt"):
        files.read_files(["gone.txt", "lost.txt"], workspace, context)


def test_pages_deliver_every_line_once(files, workspace, context):
    sizes = {"long": 900, "short": 2, "other": 400}
    for name, size in sizes.items():
        workspace.write_text(name, "".join(f"{name}={n};\r\n" for n in range(size)))
    read = list(pages(files, workspace, context, list(sizes)))
    assert "short=1;" in read[0]
    expected = [f"{name}={n};" for name, size in sizes.items() for n in range(size)]
    assert sorted(re.findall(r"\w+=\d+;", "\n".join(read))) == sorted(expected)


def test_pages_go_on_inside_an_enormous_line(files, workspace, context, monkeypatch):
    monkeypatch.setattr("runner.formats.textfile._BLOCK_CHARS", 700)
    text = "1\n" + "".join(f"{n}," for n in range(3000)) + "\n2"
    workspace.write_text("a", text)
    bodies = [page.partition("\n")[2] for page in pages(files, workspace, context, ["a"])]
    assert "".join(bodies).replace("\n", "") == text.replace("\n", "")
    assert list(TextFile(workspace, "a").lines()) == text.splitlines(keepends=True)


def test_a_start_past_the_end_gives_the_length(files, workspace, context):
    workspace.write_text("a", "1\n2\n")
    with pytest.raises(ToolError, match="only 2 lines"):
        files.read_files(["a"], workspace, context, line=3)


def test_a_missing_match_shows_the_nearest_lines(files, workspace):
    workspace.write_text("a.py", "import os\n\ndef total(x):\n    return x - 1\n")
    with pytest.raises(ToolError, match=r"line 3, is:\ndef total\(x\):\n    return x - 1"):
        files.edit_file("a.py", "def total(x):\n  return x-1", "pass", workspace)


def test_an_ambiguous_match_changes_nothing_until_all_are_meant(files, workspace):
    workspace.write_text("a", "x\ny\nx\n")
    with pytest.raises(ToolError, match=r"2 times \(line 1, 3\)"):
        files.edit_file("a", "x", r"\1", workspace)
    files.edit_file("a", "x", r"\1", workspace, replace_all=True)
    assert workspace.read_text("a") == "\\1\ny\n\\1\n"


@pytest.mark.parametrize(
    ("encoding", "before", "after"),
    [
        ("utf-8", "", "new\n"),
        ("utf-8", "a\n", "a\nnew\n"),
        ("utf-8", "a\r\nb", "a\r\nb\r\nnew\r\n"),
        ("utf-8", "\ufeff", "\ufeffnew\n"),
        ("utf-16-le", "\ufeffa\r\n", "\ufeffa\r\nnew\r\n"),
        ("utf-16-be", "\ufeff马上", "\ufeff马上\nnew\n"),
    ],
)
def test_an_appended_line_is_a_line_of_its_own(files, workspace, encoding, before, after):
    (workspace.root / "a.txt").write_bytes(before.encode(encoding))
    files.append_line("a.txt", "\nnew\n", workspace)
    assert (workspace.root / "a.txt").read_bytes() == after.encode(encoding)


def test_editing_a_missing_file_points_to_write_file(files, workspace):
    with pytest.raises(ToolError, match="use write_file"):
        files.edit_file("new.txt", "a", "b", workspace)


@pytest.mark.parametrize(
    ("text", "points"),
    [
        ("See b.txt.", True),
        ("Смотри счёт.txt.", True),
        ("请看b.txt的内容", True),
        ("See gone.txt", False),
        ("See ../b.txt", False),
        ("a.txt", False),
    ],
)
def test_a_short_file_that_names_another_says_so(files, workspace, context, text, points):
    (workspace.root / "a.txt").write_text(text)
    for name in ("b.txt", "счёт.txt"):
        (workspace.root / name).write_text("here")
    assert ("[It points to" in files.read_files(["a.txt"], workspace, context)) == points
