import asyncio
import os
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from runner import ToolError, Workspace
from runner.bundle import BULK_TOOLS
from runner.formats.tables.notes import Doubted

FEES = Path(__file__).parents[1] / "formats/cases/fees.xlsx"


@pytest.fixture
def bulk(load):
    """The tools, each waited for."""
    module = load("bulk")

    def waited_for(tool):
        return lambda *args, **more: asyncio.run(tool(*args, **more))

    return SimpleNamespace(**{name: waited_for(getattr(module, name)) for name in BULK_TOOLS})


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
    return bulk.move_files(list(files), into, workspace, **more)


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
        lambda: bulk.delete_files(["in"], workspace),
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


@pytest.mark.slow
def test_a_condition_picks_the_files_to_delete(bulk, having):
    workspace = having({"d/a.txt": "", "d/b.txt": "x", "d/c.csv": "", "d/.keep": ""})
    told = bulk.delete_files(["d/*.txt", "*.old"], workspace, where="size = 0")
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
    bulk.delete_files(["link.txt"], workspace)
    assert [path.name for path in tmp_path.iterdir()] == ["a.txt"]


def test_a_template_gets_values_as_the_sheet_displays_them(bulk, having):
    workspace = having({"t.txt": "Pay {Fee} less {Discount}", "fees.xlsx": FEES.read_bytes()})
    bulk.fill_template("t.txt", "fees.xlsx", "out/{Fee}.txt", workspace)
    assert workspace.read_text("out/$34.30.txt") == "Pay $34.30 less 15%"


@pytest.mark.parametrize(
    "column",
    ["Invoice No.", "Amount (EUR)", "Price [net]", "% off", "Qty > 5", "R&D: #", "金额", "1"],
)
@pytest.mark.parametrize("form", ["{@}", "{{ @ }}", "<<@>>", "[@]", "«@»"])
def test_a_field_may_have_any_name_that_a_column_has(bulk, having, column, form):
    sheet = f"Name,{column}\nOak,40.00\nElm,12.50\n"
    workspace = having({"t.txt": f"Due: {form.replace('@', column)}.", "p.csv": sheet})
    workspace.tables = {"p.csv": {"header": 1}}
    bulk.fill_template("t.txt", "p.csv", "{name}.txt", workspace)
    assert workspace.read_text("Oak.txt") == "Due: 40.00."


@pytest.mark.parametrize(
    "field",
    [
        "{Due date}",
        "{Amount (USD)}",
        "{Amount:.2f}",
        "<<Sender>>",
        "[Your name]",
        "[amont]",
        "«Amounts»",
    ],
)
def test_a_field_that_would_stay_unfilled_writes_nothing(bulk, having, field):
    workspace = having({"t.txt": f"Dear {{Name}}, {field}", "p.csv": "Name,Amount\nOak,1\n"})
    with pytest.raises(ToolError, match="no column for"):
        bulk.fill_template("t.txt", "p.csv", "{Name}.txt", workspace)
    assert paths(workspace) == ["p.csv", "t.txt"]


def test_brackets_that_are_no_fields_stay(bulk, having):
    page = '<style>p {color: red}</style>[1] [x] [Pay](a.html) «oui» {"to": {@}}'
    workspace = having({"t.html": page.replace("@", "Invoice No."), "p.csv": "Invoice No.\n17\n"})
    bulk.fill_template("t.html", "p.csv", "{invoice_no}.html", workspace)
    assert workspace.read_text("17.html") == page.replace("{@}", "17")


@pytest.mark.parametrize(
    ("sheet", "problem"), [("a,b,b\nx,1,2\n", "several columns"), ("a,b\nx,1\n,2\n", "has no a")]
)
def test_a_table_that_leaves_a_field_open_writes_nothing(bulk, having, sheet, problem):
    workspace = having({"t.txt": "{b}", "p.csv": sheet})
    with pytest.raises(ToolError, match=problem):
        bulk.fill_template("t.txt", "p.csv", "{a}.txt", workspace)


def test_a_doubt_about_the_rows_stops_a_tool_that_reads_them(bulk, having):
    sheet = "file,fee\na.txt,45\nb.txt,1,200\nc.txt,7\n"
    workspace = having({"t.md": "{fee}", "p.csv": sheet, "in/a.txt": "", "in/b.txt": ""})
    with pytest.raises(Doubted):
        bulk.fill_template("t.md", "p.csv", "{file}", workspace)
    with pytest.raises(Doubted):
        move(bulk, workspace, "{fee}")
    assert paths(workspace) == ["in/a.txt", "in/b.txt", "p.csv", "t.md"]


def test_one_column_names_the_files_though_a_count_looks_like_a_name(bulk, having):
    sheet = "copies,scan,job\n2,1.jpg,A\n2,2.jpg,B\n"
    move(bulk, workspace := having({"in/1.jpg": "1", "in/2.jpg": "2", "l.csv": sheet}), "{job}")
    assert paths(workspace) == ["A/1.jpg", "B/2.jpg", "l.csv"]


def test_a_date_in_a_file_comes_before_the_day_it_was_saved(bulk, having):
    move(bulk, workspace := having({"in/a.txt": "Date: 2019-03-14\n"}), "{year}/{month}")
    assert paths(workspace) == ["2019/03/a.txt"]


TAKES = ["Take 2.txt", "take 3.txt", "Take 9.txt", "Take 9b.txt", "Take 10.txt", "Take 11.txt"]


@pytest.mark.parametrize(("old", "new"), [(TAKES[0], "track-001.txt"), (TAKES[4], "track-005.txt")])
def test_a_series_is_numbered_in_natural_order(bulk, having, old, new):
    bulk.rename_files(["*.txt"], old, new, workspace := having(TAKES))
    assert [workspace.read_text(f"track-00{number}.txt") for number in range(1, 7)] == TAKES


@pytest.mark.parametrize(("files", "problem"), [("*.txt", "number 3"), ("Take 1*", "the example")])
def test_an_example_that_would_not_hold_changes_nothing(bulk, having, files, problem):
    with pytest.raises(ToolError, match=problem):
        bulk.rename_files([files], "Take 9.txt", "track-001.txt", workspace := having(TAKES))
    assert paths(workspace) == sorted(TAKES)


@pytest.mark.parametrize("new", ["notes_old.txt", "{stem}_old.{extension}", "{stem}_old"])
def test_a_compound_ending_stays_whole(bulk, having, new):
    names = [
        "app@.log.1",
        "db@.sql.gz.gpg",
        "jquery@.min.js",
        "notes@.txt",
        "site@.tar.gz",
        "v1.2@.pdf",
    ]
    workspace = having([name.replace("@", "") for name in names])
    bulk.rename_files(["."], "notes.txt", new, workspace)
    assert paths(workspace) == [name.replace("@", "_old") for name in names]


@pytest.mark.parametrize("keep", ["shortest name", "first name", "oldest", "newest"])
def test_a_second_name_for_a_file_is_no_copy_of_it(bulk, having, tmp_path, keep):
    workspace = having({"d/only copy.txt": "x", "d/hard.txt": "y", "d/z.txt": "z", "d/zz.txt": "z"})
    (tmp_path / "d/a.txt").symlink_to("only copy.txt")
    (tmp_path / "d/again").symlink_to(".")
    (tmp_path / "d/h.txt").hardlink_to(tmp_path / "d/hard.txt")
    for name in ("z.txt", "zz.txt"):
        (tmp_path / f"link to {name}").symlink_to(f"d/{name}")
    before = paths(workspace)
    for folder in ("d", "d/again", "."):
        bulk.delete_copies(folder, workspace, keep)
    assert paths(workspace) == before


def test_what_gitignore_hides_is_changed_only_where_it_is_named(bulk, having):
    workspace = having({".gitignore": "out/\n*.tmp\n", "a.txt": "", "b.tmp": "", "out/c.txt": ""})
    assert "b.tmp" in bulk.delete_files(["*.txt", "*.tmp"], workspace)
    assert paths(workspace) == [".gitignore", "b.tmp", "out/c.txt"]
    bulk.delete_files(["out/*.txt", "b.tmp"], workspace)
    assert paths(workspace) == [".gitignore"]


def test_a_replacement_keeps_every_other_byte_or_changes_nothing(bulk, having):
    before = "Zoë Müller für René\r\nold\n".encode() + b"x \xff\n"
    workspace = having({"a.txt": before, "b.csv": b"old\n"})
    workspace.tables = {"b.csv": {"encoding": "cp1252"}}
    with pytest.raises(ToolError, match="has no 'Ł'"):
        bulk.replace_in_files(["."], {"old": "Łódź"}, workspace)
    bulk.replace_in_files(["."], {"old": "new"}, workspace)
    assert workspace.read_bytes("a.txt") == before.replace(b"old", b"new")
