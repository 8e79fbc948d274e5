import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner import SetupError, ToolError, Workspace
from runner.files import folder
from runner.files.confined import Entry

USES = {
    "read": lambda workspace, path: workspace.read_bytes(path),
    "write": lambda workspace, path: workspace.write_text(path, "changed"),
    "append": lambda workspace, path: workspace.write_bytes(path, b"changed", append=True),
    "list": lambda workspace, path: list(workspace.entries(path)),
    "move from": lambda workspace, path: workspace.move(path, "taken"),
    "move to": lambda workspace, path: workspace.move("plain", path),
    "delete": lambda workspace, path: workspace.delete(path, recursive=True),
}


def furnish(base):
    (root := base / "files").mkdir()
    (base / "outside").mkdir()
    (base / "outside/secret").write_text("SECRET")
    (root / "plain").write_text("plain")
    (root / "up").symlink_to("../outside")
    (root / "far").symlink_to(base / "outside")
    (root / "loop").symlink_to("loop")
    return root


def outside(base):
    assert sorted(path.name for path in base.iterdir()) == ["files", "outside"]
    return {path.name: path.read_text() for path in (base / "outside").iterdir()}


def listing(workspace):
    return [entry.path for entry in workspace.entries(recursive=True)]


@pytest.fixture(params=["descriptors", "plain paths"])
def root(request, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "HAS_DESCRIPTORS", request.param == "descriptors")
    return furnish(tmp_path)


@pytest.mark.parametrize("use", USES)
def test_bad_path_is_refused_without_naming_the_host(root, tmp_path, use):
    paths = [
        "../outside/secret", "a/../../outside/secret", "..\\outside\\secret", "up/secret", "up/new",
        "far/secret", "loop/a", "C:\\a", "~/a", "a\0b", "\ud800", "x" * 300, "a/" * 200,
        "a" * 10**6, "plain/a",
    ]  # fmt: skip
    for path in paths:
        with pytest.raises(ToolError) as refusal:
            USES[use](Workspace(root), path)
        message = str(refusal.value)
        assert str(tmp_path) not in message and message.isprintable() and len(message) < 300
    with pytest.raises(ToolError, match="outside"):
        USES[use](Workspace(root), str(tmp_path / "outside/secret"))
    assert outside(tmp_path) == {"secret": "SECRET"}


PIECES = ["..", ".", "/", "/", "\\", "up", "far", "loop", "outside", "secret", "files", "\udc80"]


@pytest.mark.slow
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=8).map("".join))
def test_no_path_reaches_outside(path):
    with tempfile.TemporaryDirectory() as base:
        workspace = Workspace(furnish(Path(base)))
        # Anchored in the test's own folder, so that even a broken guard would stay within it.
        path = "./" + path if path.count("..") <= 1 else "a/b/c/d/e/f/g/" + path
        for use in USES.values():
            with suppress(ToolError):
                assert use(workspace, path) != b"SECRET"
        assert outside(Path(base)) == {"secret": "SECRET"}


def test_link_swapped_in_during_a_call_is_not_followed(tmp_path, monkeypatch):
    root = furnish(tmp_path)
    (root / "sub").mkdir()
    info = folder.Folder.info

    def look_then_swap(self, name):
        seen = info(self, name)
        if name == "sub":
            (root / "sub").rmdir()
            (root / "sub").symlink_to("../outside")
        return seen

    monkeypatch.setattr(folder.Folder, "info", look_then_swap)
    with pytest.raises(ToolError):
        Workspace(root).write_text("sub/secret", "changed")
    assert outside(tmp_path) == {"secret": "SECRET"}


def test_links_and_absolute_paths_that_stay_inside_work(root):
    workspace = Workspace(root)
    workspace.write_text("a\\b.txt", "one")
    (root / "a/near").symlink_to("../a/b.txt")
    (root / "whole").symlink_to(root / "a")
    workspace.write_bytes("whole/near", b" two", append=True)
    assert workspace.read_text(str(root / "a/b.txt")) == "one two"
    assert workspace.stat("whole/near") == Entry("a/b.txt", "file", 7)
    assert workspace.stat("up") == Entry("up", "link", 0)
    workspace.delete("whole", recursive=True)
    assert listing(workspace) == ["a", "a/b.txt", "a/near", "far", "loop", "plain", "up"]


@pytest.mark.parametrize("use", ["read", "write", "append"])
def test_pipe_is_refused_without_waiting(root, use):
    os.mkfifo(root / "pipe")
    with pytest.raises(ToolError, match="not a regular file"):
        USES[use](Workspace(root), "pipe")


@pytest.mark.parametrize("use", ["write", "append"])
def test_write_keeps_the_mode_and_spares_other_hard_links(root, tmp_path, use):
    (root / "hard").hardlink_to(tmp_path / "outside/secret")
    (root / "hard").chmod(0o750)
    USES[use](Workspace(root), "hard")
    assert (root / "hard").read_text().endswith("changed")
    assert (root / "hard").stat().st_mode & 0o777 == 0o750
    assert outside(tmp_path) == {"secret": "SECRET"}


def test_killed_write_leaves_the_old_file_and_no_litter(tmp_path):
    (tmp_path / "log").write_text("old")
    script = (
        "import os, sys; from runner import Workspace\n"
        "os.fsync = lambda _: os.kill(os.getpid(), 9)\n"
        "Workspace(sys.argv[1]).write_bytes('log', b'new')"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=False)
    assert len(list(tmp_path.iterdir())) == 2
    assert listing(Workspace(tmp_path)) == ["log"]
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_move_never_overwrites_and_a_folder_receives(root):
    workspace = Workspace(root)
    workspace.write_text("a/plain", "other")
    for destination in ("a/plain", "a", "a/"):
        with pytest.raises(ToolError, match="already exists"):
            workspace.move("plain", destination)
    with pytest.raises(ToolError, match="into itself"):
        workspace.move("a", "a/b/c")
    assert workspace.move("plain", "new/") == "new/plain"
    assert workspace.read_bytes("a/plain") == b"other"


def test_delete_needs_recursive_for_a_full_folder_and_spares_the_root(root):
    workspace = Workspace(root)
    (root / ("d/" * 250)).mkdir(parents=True)
    with pytest.raises(ToolError, match="not empty"):
        workspace.delete("d")
    with pytest.raises(ToolError, match="workspace itself"):
        workspace.delete("d/..", recursive=True)
    workspace.delete("d", recursive=True)
    assert sorted(path.name for path in root.iterdir()) == ["far", "loop", "plain", "up"]


def test_missing_file_names_a_near_match_or_its_neighbours(root):
    workspace = Workspace(root)
    workspace.write_text("data/sales.csv", "")
    for path in ("sales.csv", "data/sale.csv", "Data/Sales.CSV"):
        with pytest.raises(ToolError, match=r'Did you mean "data/sales\.csv"'):
            workspace.open(path)
    with pytest.raises(ToolError, match=r'"data" holds "data/sales\.csv"'):
        workspace.open("data/unrelated/x")


def test_name_that_is_not_utf8_can_be_used_but_not_invented(root):
    workspace, name = Workspace(root), os.fsdecode(b"caf\xe9")
    (root / name).write_text("x")
    assert workspace.read_bytes(workspace.move(name, "sorted/")) == b"x"
    with pytest.raises(ToolError, match="character"):
        workspace.write_text(name, "x")
    with pytest.raises(ToolError, match="half a character"):
        workspace.write_text("a", "\ud800")


@pytest.mark.parametrize("use", USES)
def test_protected_paths_are_invisible_and_untouchable(root, use):
    secrets = ["out/runs/log", "goal.yaml", "app/.git/config", "app/.env.local"]
    for name in secrets:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("SECRET")
    (root / "alias").symlink_to("out")
    workspace = Workspace(root, protected=[root / "out/runs", root / "goal.yaml"], own_folder=True)
    for path in [*secrets, "alias/runs/log", "out/runs/new", "new/.git/hook", ".ENV", "GOAL.yaml"]:
        with pytest.raises(ToolError, match="protected"):
            USES[use](workspace, path)
        assert not workspace.exists(path)
    if use in ("move from", "delete"):
        for parent in ("out", "app"):
            with pytest.raises(ToolError, match="holds protected"):
                USES[use](workspace, parent)
    assert listing(workspace) == ["alias", "app", "far", "loop", "out", "plain", "up"]
    assert [(root / name).read_text() for name in secrets] == ["SECRET"] * 4


def test_protected_path_cannot_be_created_by_moving_a_folder(root):
    workspace = Workspace(root, protected=[root / "out/runs"])
    workspace.write_text("mine/runs/log", "forged")
    with pytest.raises(ToolError, match="protected"):
        workspace.move("mine", "out")


def test_workspace_may_lie_in_a_protected_folder_but_not_be_one(root):
    assert Workspace(root, protected=[root.parent]).exists("plain")
    with pytest.raises(SetupError, match="cannot be the workspace"):
        Workspace(root, protected=[root])


def test_quota_limits_growth_and_deleting_frees_room(root):
    (root / "large").write_bytes(b"x" * 500)
    workspace = Workspace(root, quota_bytes=100)
    workspace.write_bytes("large", b"y" * 550)
    workspace.write_bytes("a/b", b"x" * 50)
    with pytest.raises(ToolError, match="quota"):
        workspace.write_bytes("a/b", b"x", append=True)
    workspace.delete("a", recursive=True)
    workspace.write_bytes("c", b"x" * 50)
    assert workspace.stat("c").size == 50


@pytest.mark.parametrize("use", ["write", "append", "move from", "delete"])
def test_read_only_paths_cannot_change_by_any_route(root, use):
    Workspace(root).write_text("data/G\u00e4ste.csv", "old")
    Workspace(root).write_text("real", "old")
    (root / "alias").symlink_to("data")
    (root / "input").symlink_to("real")
    workspace = Workspace(root, read_only=["data/*.csv", "input"])
    paths = ["data/G\u00e4ste.csv", "alias/Ga\u0308ste.csv", "input", "real"]
    for path in paths + ["data"] * (use in ("move from", "delete")):
        with pytest.raises(ToolError, match="read-only"):
            USES[use](workspace, path)
    assert workspace.read_text("data/G\u00e4ste.csv") == workspace.read_text("input") == "old"


def test_nothing_can_be_moved_to_a_read_only_path(root):
    workspace = Workspace(root, read_only=["data/*.csv"])
    workspace.write_text("mine/a.csv", "forged")
    with pytest.raises(ToolError, match="read-only"):
        workspace.move("mine", "data")


@pytest.mark.parametrize("use", ["write", "append"])
def test_file_that_its_owner_made_read_only_is_refused(root, use):
    (root / "plain").chmod(0o444)
    with pytest.raises(ToolError, match="read-only file"):
        USES[use](Workspace(root), "plain")


def test_append_that_fails_leaves_the_file_as_it_was(root, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ToolError, match="disk is full"):
        USES["append"](Workspace(root), "plain")
    assert (root / "plain").read_text() == "plain"


LOOK_ALIKES = [
    ("Ga\u0308ste.txt", "G\u00e4ste.txt"),
    ("r\u00e9sum\u00e9.txt", "re\u0301sume\u0301.txt"),
    ("Note at 9.41\u202fAM.txt", "Note at 9.41 AM.txt"),
    ("price\u00a0list.txt", "price list.txt"),
]


@pytest.mark.parametrize(("on_disk", "typed"), LOOK_ALIKES)
def test_name_that_looks_the_same_reaches_the_file_that_is_there(tmp_path, on_disk, typed):
    workspace = Workspace(tmp_path)
    workspace.write_text(f"{on_disk}/{on_disk}", "one")
    workspace.write_bytes(f"{typed}/{typed}", b" two", append=True)
    assert workspace.read_text(f"{typed}/{typed}") == "one two"
    assert listing(workspace) == [on_disk, f"{on_disk}/{on_disk}"]
    with pytest.raises(ToolError, match="protected"):
        Workspace(tmp_path, protected=[tmp_path / on_disk]).read_text(f"{typed}/{typed}")
    assert workspace.move(on_disk, typed) == typed


def test_name_that_looks_like_two_is_refused_with_spellings_that_can_be_typed(tmp_path):
    for name in ("a\u00a0b", "a\u202fb"):
        (tmp_path / name).write_text(name)
    with pytest.raises(ToolError, match=r'"a\\u00a0b" and "a\\u202fb"'):
        Workspace(tmp_path).write_text("a b", "x")
    assert Workspace(tmp_path).read_text("a\u202fb") == "a\u202fb"
