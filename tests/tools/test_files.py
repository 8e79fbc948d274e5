import random
import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from runner import Context, TextFile, ToolError, Workspace

CASES = Path(__file__).parents[1] / "formats" / "cases"
SAVED_AS = [
    ("utf-8", "", "Größe 北京"),
    ("utf-8", "\ufeff", "Größe"),
    ("utf-16-le", "\ufeff", "Москва"),
    ("utf-16-be", "", "Москва"),
    ("cp1251", "", "Москва"),
    ("cp1252", "", "café"),
    ("gbk", "", "北京上海"),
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


@pytest.mark.slow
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


def test_an_edit_finds_text_that_only_looks_the_same(files, workspace):
    workspace.write_text("a", "cafe\u0301\xa0at 9\nshut\xa0at 5\n")
    files.edit_file("a", "café at 9", "café at 8", workspace)
    assert workspace.read_text("a") == "café at 8\nshut\xa0at 5\n"


@pytest.mark.parametrize(("name", "mark"), [("a.csv", ","), ("a.CSV", ";"), ("a.tsv", "\t")])
def test_new_cells_of_a_sheet_hold_no_live_formula(files, workspace, name, mark):
    old = f"name{mark}note\nsum{mark}=B1+1\n"
    workspace.write_text(name, old)
    assert "1 cell" in files.append_line(name, f"=A1{mark}-5", workspace)
    files.write_file(name, f'b{mark}"@SUM(1{mark}2)"\n', workspace, append=True)
    added = f"'=A1{mark}-5\nb{mark}\"'@SUM(1{mark}2)\"\n"
    assert workspace.read_text(name) == old + added
    files.write_file(name, f"{old}{added}c{mark}+A1\n", workspace)
    assert workspace.read_text(name) == f"{old}{added}c{mark}'+A1\n"
    for new, saved in [(f"new-{name}", "'=A1"), ("new.txt", "=A1")]:
        files.write_file(new, "=A1", workspace)
        assert workspace.read_text(new) == saved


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


def test_a_file_that_names_another_is_shown_as_it_is(files, workspace, context):
    workspace.write_text("a.txt", "See b.txt.")
    workspace.write_text("b.txt", "here")
    assert files.read_files(["a.txt"], workspace, context) == "--- a.txt ---\nSee b.txt."


@pytest.mark.parametrize("seed", range(20))
def test_every_file_of_a_read_is_shown_or_said_to_be_left(files, workspace, context, seed):
    pick = random.Random(seed).choice
    names = [f"file{number}.txt" for number in range(12)]
    for name in names:
        content = pick([None, b"", b"\0" * 9, b"a\n" * 90, b"b\n" * 900, b"c" * 2000])
        if content is not None:
            workspace.write_bytes(name, content)
    page = files.read_files(names, workspace, context)
    shown = page.partition("[More: ")[0]
    left = [name for name in names if not re.search(f'(?m)^(--- |"|){name}', shown)]
    assert len(page) <= context.page_chars and all(name in page for name in left)
    assert not left or f"[{len(left)} file" in shown


@pytest.mark.parametrize(
    ("name", "word", "line", "encoding"),
    [
        ("apostrophe.csv", "пʼе", "2,вода\n", "utf-8"),
        ("stray-byte.csv", "Renée,Malmö,paid\nJörg", "Zoë,Genève,paid\n", "utf-8"),
        ("shift-jis.csv", "品名,数量\n鉛筆", "定規,3\r\n", "cp932"),
    ],
)
def test_a_line_is_added_in_the_encoding_of_the_file(
    files, workspace, context, name, word, line, encoding
):
    workspace.write_bytes(name, before := (CASES / name).read_bytes())
    assert word in files.read_files([name], workspace, context)
    files.append_line(name, line, workspace)
    assert workspace.read_bytes(name) == before + line.encode(encoding)


def test_a_guessed_encoding_is_named_and_never_mixed(files, workspace, context):
    workspace.write_bytes("a.csv", before := (CASES / "one-word.csv").read_bytes())
    assert "is a guess" in files.read_files(["a.csv"], workspace, context)
    with pytest.raises(ToolError, match=r"only a guess|misread"):
        files.append_line("a.csv", "2,山田", workspace)
    with pytest.raises(ToolError, match=r"only a guess|misread"):
        files.edit_file("a.csv", "name", "山田", workspace)
    files.append_line("a.csv", "2,Smith", workspace)
    assert workspace.read_bytes("a.csv") == before + b"2,Smith\r\n"
    with pytest.raises(ToolError, match=r"only a guess|misread"):
        files.write_file("a.csv", "佐藤,山田", workspace)
    workspace.tables = {"*.csv": {"encoding": "cp932"}}
    files.append_line("a.csv", "3,山田", workspace)
    assert workspace.read_bytes("a.csv") == before + "2,Smith\r\n3,山田\r\n".encode("cp932")


def test_an_overwritten_sheet_keeps_its_encoding_or_stays_as_it_was(files, workspace):
    workspace.tables = {"a.csv": {"encoding": "cp1252"}}
    workspace.write_bytes("a.csv", b"name\r\nAnn\r\n")
    files.write_file("a.csv", "name\nAgnès\n", workspace)
    with pytest.raises(ToolError, match="cp1252, which has no 'Ł'"):
        files.write_file("a.csv", "name\nAgnès\nŁucja\n", workspace)
    assert workspace.read_bytes("a.csv") == b"name\r\nAgn\xe8s\r\n"


def test_a_new_sheet_has_a_bom_only_if_excel_needs_one(files, workspace):
    files.write_file("a.csv", "Zoë\n", workspace)
    files.append_line("b.csv", "Zoë", workspace)
    files.write_file("c.csv", "Zoe\n", workspace)
    starts = [workspace.read_bytes(name)[:3] for name in ("a.csv", "b.csv", "c.csv")]
    assert starts == [b"\xef\xbb\xbf", b"\xef\xbb\xbf", b"Zoe"]


@pytest.mark.parametrize("name", ["b.xlsx", "b.xlsx#Sheet", "b.xlsx#New", "n.ods", "n.parquet"])
def test_no_file_tool_puts_text_in_or_beside_a_workbook(files, workspace, tmp_path, name):
    from openpyxl import Workbook

    (book := Workbook()).active.append(["open"])
    book.save(tmp_path / "b.xlsx")
    before = workspace.read_bytes("b.xlsx")
    for change in (
        lambda: files.write_file(name, "a,b", workspace),
        lambda: files.write_file(name, "a,b", workspace, append=True),
        lambda: files.append_line(name, "a,b", workspace),
        lambda: files.edit_file(name, "open", "paid", workspace),
    ):
        with pytest.raises(ToolError):
            change()
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"b.xlsx": before}


@pytest.mark.parametrize("name", ["a.xlsx", "a.DOCX", "a.pdf", "a.pptx"])
def test_plain_text_is_not_saved_under_a_document_name(files, workspace, name):
    for write in (files.write_file, files.append_line):
        with pytest.raises(ToolError, match="script"):
            write(name, "a,b", workspace)
    assert not workspace.exists(name)


@pytest.mark.parametrize(
    "placeholder",
    [
        "# ... rest of the file unchanged ...",
        "// ... existing code ...",
        "/* remaining settings stay the same */",
        "<!-- other entries omitted for brevity -->",
        "; (unchanged)",
        "[Previous content here]",
        "-- keep the rest as is",
        "shelf_01 = 137  # … 59 more",
        "...",
        "The rest of the file remains the same.",
        "# остальное без изменений",
    ],
)
def test_a_placeholder_never_replaces_the_content(files, workspace, placeholder):
    workspace.write_bytes("a.ini", before := (CASES / "shelves.ini").read_bytes())
    with pytest.raises(ToolError, match=r"placeholder.*edit_file"):
        files.write_file("a.ini", f"[general]\ntimeout = 60\n\n{placeholder}\n", workspace)
    assert workspace.read_bytes("a.ini") == before


@pytest.mark.parametrize(
    "line",
    ["# Other settings", "[remaining]", "Prices are unchanged, and the rest is sold.", "Wait..."],
)
def test_a_true_rewrite_is_not_taken_for_a_placeholder(files, workspace, line):
    workspace.write_bytes("a.ini", (CASES / "shelves.ini").read_bytes())
    assert files.write_file("a.ini", f"{line}\n", workspace).startswith("Overwrote")


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP", "BMP"])
def test_an_image_is_described_and_shown_to_a_model_that_sees(files, workspace, kind):
    Image.new("RGB", (30, 20)).save(workspace.root / "picture", kind)
    for takes_images in (False, True):
        context = Context(page_chars=900, takes_images=takes_images)
        page = files.read_files(["picture"], workspace, context)
        assert f"{kind} image, 30 x 20 pixels" in page
        assert ("It is shown" in page) == bool(context.images) == (takes_images and kind != "BMP")
