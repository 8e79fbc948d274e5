import asyncio
import os
from datetime import datetime

import pytest

from runner import ToolError, Workspace


@pytest.fixture
def bulk(load):
    return load("bulk")


@pytest.fixture
def having(workspace):
    def write(files):
        for name in files:
            content = files[name] if isinstance(files, dict) else name
            workspace.write_bytes(name, content if isinstance(content, bytes) else content.encode())
        return workspace

    return write


def paths(workspace):
    return sorted(e.path for e in workspace.entries(recursive=True) if e.kind == "file")


def move(bulk, workspace, into, files=("in",), **more):
    return asyncio.run(bulk.move_files(list(files), into, workspace, **more))


@pytest.mark.parametrize(
    ("into", "expected"),
    [
        ("in/{extension}", "in/pdf/Acme_2026-03-14.PDF"),
        ("out/{year}/{month}/{name}", "out/2026/03/Acme_2026-03-14.PDF"),
        ("{folder}/{first_word}/", "in/x/Acme/Acme_2026-03-14.PDF"),
        ("out/{date:%Y_%m}", "out/2026_03/Acme_2026-03-14.PDF"),
        ("{lowercase(first_word)}/{ext.upper()}", "acme/PDF/Acme_2026-03-14.PDF"),
        ("out/{client}", "out/A-B/Acme_2026-03-14.PDF"),
    ],
)
def test_files_move_to_the_folder_that_their_fields_give(bulk, having, into, expected):
    workspace = having({"in/x/Acme_2026-03-14.PDF": "Client: A/B\n"})
    move(bulk, workspace, into)
    assert paths(workspace) == [expected]


def test_a_table_that_lists_the_files_gives_fields_that_cannot_leave_the_folder(bulk, having):
    workspace = having({"in/1.jpg": "1", "in/2.jpg": "2", "l.csv": "Scan;Job name\n1.jpg;../up\n"})
    told = move(bulk, workspace, "in/{job_name}")
    assert paths(workspace) == ["in/-up/1.jpg", "in/2.jpg", "l.csv"]
    assert "Left alone, as without {job_name}: 1 file (in/2.jpg)" in told


def test_a_file_with_no_date_is_not_filed_under_another_kind_of_date(bulk, having):
    workspace = having(["in/2026-03-14.txt", "in/notes.txt"])
    move(bulk, workspace, "{year}")
    assert paths(workspace) == ["2026/2026-03-14.txt", "in/notes.txt"]


def test_where_no_name_has_a_date_the_one_that_is_used_is_named(bulk, having, tmp_path):
    workspace = having(["in/a.txt"])
    os.utime(tmp_path / "in/a.txt", (0, datetime(2021, 6, 1).timestamp()))
    assert "last changed" in move(bulk, workspace, "{year}")
    assert paths(workspace) == ["2021/a.txt"]


@pytest.mark.parametrize(
    ("files", "into", "problem"),
    [
        (["in/x/a.txt", "in/y/A.txt"], "flat", "two files would be named"),
        (["in/a.txt", "in/b.txt", "out/b.txt"], "out", "is there already"),
        (["in/a.txt"], "{owner}", "no file has {owner}"),
        (["in/03-04-2026.txt"], "{year}", "not like 2026-03-14"),
        (["in/a.txt"], "../out", "workspace"),
    ],
)
def test_a_move_that_cannot_be_whole_changes_nothing(bulk, having, files, into, problem):
    workspace = having(files)
    with pytest.raises(ToolError, match=problem.replace("{", r"\{")):
        move(bulk, workspace, into)
    assert paths(workspace) == files


def test_a_read_only_file_takes_back_the_changes_before_it(bulk, having, tmp_path):
    having({"in/a.txt": "x", "in/b.txt": "x"})
    workspace = Workspace(tmp_path, read_only=["in/b.txt"])
    for change in (
        lambda: move(bulk, workspace, "out"),
        lambda: bulk.replace_in_files(["in"], {"x": "y"}, workspace),
        lambda: asyncio.run(bulk.delete_files(["in"], workspace)),
    ):
        with pytest.raises(ToolError, match="read-only"):
            change()
        assert [workspace.read_text(path) for path in ("in/a.txt", "in/b.txt")] == ["x", "x"]


def test_renaming_follows_the_example_in_subfolders_and_names_what_it_leaves(bulk, having):
    workspace = having(["p/P_1 a.jpg", "p/s/P_22 b c.jpg", "p/notes.jpg"])
    told = bulk.rename_files(["*.JPG"], "P_3 x.jpg", "x 3.jpg", workspace)
    assert paths(workspace) == ["p/a 1.jpg", "p/notes.jpg", "p/s/b c 22.jpg"]
    assert "p/notes.jpg" in told


def test_a_file_may_take_the_name_that_another_gives_up(bulk, having):
    workspace = having(["a.txt", "n_002.txt", "z.txt", "b.txt"])
    bulk.rename_files(["*.txt"], "a.txt", "n_001.txt", workspace)
    contents = [workspace.read_text(path) for path in paths(workspace)]
    assert contents == ["a.txt", "b.txt", "n_002.txt", "z.txt"]


def test_a_condition_picks_the_files_to_delete(bulk, having):
    workspace = having({"d/a.txt": "", "d/b.txt": "x", "d/c.csv": "", "d/.keep": ""})
    told = asyncio.run(bulk.delete_files(["d/*.txt", "*.old"], workspace, where="size = 0"))
    assert paths(workspace) == ["d/.keep", "d/b.txt", "d/c.csv"]
    assert "no file matches *.old" in told


def test_copies_go_by_content_and_empty_files_stay(bulk, having):
    files = {"d/long.txt": "x", "d/s/a.txt": "x", "d/long (1).txt": "y", "d/e": "", "d/f": ""}
    bulk.delete_copies("d", workspace := having(files))
    assert paths(workspace) == ["d/e", "d/f", "d/long (1).txt", "d/s/a.txt"]


def test_replacements_are_made_at_once_and_keep_the_encoding(bulk, having):
    workspace = having({"a.txt": "a.b (c)\r\n".encode("utf-16"), "b.png": b"\x89PNG\0a.b"})
    told = bulk.replace_in_files(["."], {"a.b": "(c)", "(c)": r"\1", "zz": ""}, workspace)
    assert workspace.read_bytes("a.txt") == "(c) \\1\r\n".encode("utf-16")
    assert '"zz" 0 times' in told
    assert "b.png" in told


def test_a_template_is_filled_for_each_row_with_the_cells_as_typed(bulk, having):
    sheet = "First name;Due\nAnn/B;1.250,50 €\n{Due};007\n"
    workspace = having({"t.txt": "[First name] owes {{ due }} [sic]", "p.csv": sheet})
    bulk.fill_template("t.txt", "p.csv", "out/{first_name}.txt", workspace)
    assert workspace.read_text("out/Ann-B.txt") == "Ann/B owes 1.250,50 € [sic]"
    assert workspace.read_text("out/{Due}.txt") == "{Due} owes 007 [sic]"


@pytest.mark.parametrize(
    ("template", "to", "problem"),
    [("{b}", "{a}.txt", "no column for"), ("{a}", "x.txt", "two files"), ("Hi", "{a}", "fields")],
)
def test_a_template_that_does_not_fit_writes_nothing(bulk, having, template, to, problem):
    workspace = having({"t.txt": template, "p.csv": "a\nx\ny\n"})
    with pytest.raises(ToolError, match=problem):
        bulk.fill_template("t.txt", "p.csv", to, workspace)
    assert paths(workspace) == ["p.csv", "t.txt"]


def test_a_cell_stays_text_in_a_page(bulk, having):
    workspace = having({"t.html": "<p>{a}</p>", "p.csv": "id,a\n1,<b>&\n"})
    bulk.fill_template("t.html", "p.csv", "{id}.html", workspace)
    assert workspace.read_text("1.html") == "<p>&lt;b&gt;&amp;</p>"


def test_deleting_a_link_leaves_what_it_leads_to(bulk, having, tmp_path):
    workspace = having(["a.txt"])
    (tmp_path / "link.txt").symlink_to("a.txt")
    asyncio.run(bulk.delete_files(["link.txt"], workspace))
    assert [path.name for path in tmp_path.iterdir()] == ["a.txt"]
