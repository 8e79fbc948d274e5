import random
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner import Workspace
from runner.files.snapshots import SnapshotStore
from runner.formats.matching import LineMatcher
from runner.history.diffs import file_diffs
from tests.support.history import DONE, command, picture, write
from tests.support.parts import require
from tests.support.running import play
from tests.support.workbooks import made

LINES = st.lists(st.sampled_from("abcdefghijkl"), max_size=40)


def diff_of(before, change, name="f"):
    Path("files").mkdir()
    file, store = Path("files", name), SnapshotStore(Path("store"), Workspace(Path("files")))
    file.write_bytes(before)
    file.chmod(0o644)
    first = store.take(full_scan=True).id
    change(file) if callable(change) else file.write_bytes(change)
    (found,) = file_diffs(store, first, store.take(full_scan=True).id)
    return found.text


CASES = {
    "+café au lait": ("café\n".encode("cp1252"), "café au lait\n".encode("cp1252")),
    "-привет": ("привет\n".encode("utf-16"), "пока\n".encode("utf-16")),
    "line ends changed from LF to CRLF": (b"a\nb\n", b"a\r\nb\r\n"),
    "encoding changed from utf-8 with": (b"\xef\xbb\xbfa", b"a"),
    "binary file modified (5 to 6 bytes)": (b"\x89PNG1", b"\x89PNG22"),
    "mode changed from 644 to 755": (b"a", lambda file: file.chmod(0o755)),
    "is now a link to x": (b"a", lambda file: (file.unlink(), file.symlink_to("x"))),
    "folder added": (b"a", lambda file: file.with_name("empty").mkdir()),
    "empty file deleted": (b"", Path.unlink),
    "too large to show": (b"a", b"\n" * 300_000),
}


@pytest.mark.parametrize("told", CASES)
def test_every_kind_of_change_is_described(told):
    assert told in diff_of(*CASES[told])


def test_scattered_changes_in_a_long_file_give_a_short_diff():
    old = "".join(f"row {number}\n" for number in range(30_000))
    text = diff_of(old.encode(), old.replace("5000\n", "5000!\n").encode())
    assert text.count("\n+row") == text.count("\n-row") == 3


@given(LINES, LINES)
def test_the_matched_lines_turn_one_text_into_the_other(old, new):
    rebuilt = []
    for tag, i, i_end, j, j_end in LineMatcher(old, new).get_opcodes():
        rebuilt += old[i:i_end] if tag == "equal" else new[j:j_end]
    assert rebuilt == new


def test_in_a_pipe_the_diff_is_a_patch_that_applies(capsys):
    require(shutil.which("git"), "git is needed to apply a patch")
    Path("mine").mkdir()
    Path("mine/a b.txt").write_bytes(b"1\r\n2\r\n")
    shutil.copytree("mine", "copy")
    play([write("a b.txt", "1\n3\n"), write("d/new.txt", "no end"), DONE], workspace="mine")
    patch = command(capsys, "diff")[1].encode()
    subprocess.run(["git", "apply", "-"], input=patch, cwd="copy", check=True)
    assert picture("copy") == picture("mine")
    assert "a b.txt" not in command(capsys, "diff", "--step", 2)[1]


def test_escape_codes_in_a_file_stay_text(capsys):
    play([write("a.txt", "\x1b[2J[bold]x"), DONE])
    assert "+\\x1b[2J[bold]x" in command(capsys, "diff")[1]


def test_two_changes_among_lines_that_repeat_give_a_short_diff():
    chance = random.Random(1)
    old = [chance.choice(["a\n", "b\n", "c\n"]) for _ in range(20_000)]
    new = [*old[:100], "z\n", *old[100:19_000], *old[19_001:]]
    assert len(diff_of("".join(old).encode(), "".join(new).encode()).splitlines()) < 25


def test_a_workbooks_changes_are_shown_by_sheet_and_cell():
    old, new = (made([["item", "qty"], ["jam", qty]]).read_bytes() for qty in (1, 5))
    assert diff_of(old, new, "b.xlsx") == "# b.xlsx: Data!B2: 1 -> 5\n"


def test_a_damaged_workbook_is_shown_as_a_binary_file():
    assert "binary file modified" in diff_of(made([[1]]).read_bytes(), b"PK\3\4\0\0", "b.xlsx")
