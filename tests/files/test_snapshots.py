import os
import shutil
import stat
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.errors import SetupError, ToolError
from runner.files import snapshots, tree
from runner.files.folder import Folder
from runner.files.snapshots import SnapshotStore
from runner.sandbox.workspace import Workspace


def opened(base, **options):
    (base / "files").mkdir(exist_ok=True)
    workspace = Workspace(base / "files", **options)
    return workspace, SnapshotStore(base / "store", workspace)


def state(root):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return stat.S_IMODE(path.stat().st_mode), path.is_file() and path.read_bytes()

    return {path.relative_to(root).as_posix(): describe(path) for path in root.rglob("*")}


def stored_bytes(base):
    return sum(path.stat().st_size for path in (base / "store").iterdir())


def test_restore_brings_back_bytes_modes_links_and_empty_folders(tmp_path):
    workspace, store = opened(tmp_path)
    root = workspace.root
    workspace.write_bytes("locked/run.sh", b"\x00\xff\r\n")
    (root / os.fsdecode(b"caf\xe9")).write_bytes(b"")
    (root / "locked/run.sh").chmod(0o751)
    (root / "locked").chmod(0o555)
    (root / "empty").mkdir()
    (root / "link").symlink_to("/nowhere")
    start, expected = store.take(full_scan=True), state(root)

    subprocess.run(
        "chmod 700 locked; rm -r locked link caf*; rmdir empty; echo x > locked;"
        "mkdir -p link/a; echo y > link/a/b; mkfifo empty",
        shell=True,
        cwd=root,
        check=True,
    )
    assert SnapshotStore(tmp_path / "store").restore(start.id, into=workspace) == []
    assert state(root) == expected
    assert store.take(full_scan=False).id == start.id


def test_restore_does_not_write_through_a_link_put_in_place_of_a_folder(tmp_path):
    workspace, store = opened(tmp_path)
    workspace.write_text("a/b", "inside")
    start = store.take(full_scan=True)
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/b").write_text("outside")
    shutil.rmtree(workspace.root / "a")
    (workspace.root / "a").symlink_to(tmp_path / "outside")
    store.restore(start.id)
    assert (tmp_path / "outside/b").read_text() == "outside"
    assert workspace.read_bytes("a/b") == b"inside"


def test_protected_and_over_size_files_are_neither_stored_nor_touched(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "LARGE_FILE_BYTES", 1000)
    workspace, store = opened(tmp_path, own_folder=True)
    workspace.quota_bytes = 1000
    root = workspace.root
    (root / ".env").write_text("SECRET")
    workspace.write_bytes("shrinks", b"x" * 2000)
    workspace.write_bytes("grows", b"x")
    start = store.take(full_scan=True)
    assert (start.changed, start.skipped) == (["grows"], ["shrinks"])
    assert store.take(full_scan=True).skipped == []

    workspace.write_bytes("shrinks", b"x")
    workspace.write_bytes("grows", b"x" * 2000)
    workspace.write_bytes("new/big", b"x" * 2000)
    workspace.write_bytes("repo/extra", b"x")
    (root / "repo/.git").mkdir()
    assert store.take(full_scan=False).skipped == ["new/big"]
    assert store.restore(start.id) == ["new", "new/big", "repo", "shrinks"]
    assert workspace.read_bytes("grows") == b"x"
    assert set(state(root)) == {".env", "grows", "shrinks", "new", "new/big", "repo", "repo/.git"}
    assert b"SECRET" not in (tmp_path / "store/objects.bin").read_bytes()


def test_unreadable_file_is_named_and_left_alone(tmp_path, monkeypatch):
    workspace, store = opened(tmp_path)
    workspace.write_text("private", "x")

    def refuse(*_):  # Modes do not stop root, who may be running this test.
        raise PermissionError

    monkeypatch.setattr(Folder, "read", refuse)
    start = store.take(full_scan=True)
    assert (start.skipped, dict(store.tree(start.id))) == (["private"], {})
    store.restore(start.id)
    assert workspace.exists("private")


def test_change_within_one_tick_of_a_coarse_clock_is_seen(tmp_path, monkeypatch):
    workspace, store = opened(tmp_path)
    monkeypatch.setattr(tree, "stamp", lambda info: "the same tick")
    (workspace.root / "a").write_text("one")
    monkeypatch.setattr(time, "time_ns", lambda: (workspace.root / "a").stat().st_ctime_ns)
    store.take(full_scan=True)
    (workspace.root / "a").write_text("two")
    assert store.take(full_scan=True).changed == ["a"]


def test_new_process_reads_only_what_changed_even_with_the_mtime_set_back(tmp_path, monkeypatch):
    workspace, store = opened(tmp_path)
    for name in "abc":
        workspace.write_text(name, name)
    time.sleep(0.05)
    start = store.take(full_scan=True)
    old = (workspace.root / "b").stat()
    (workspace.root / "b").write_text("B")
    os.utime(workspace.root / "b", ns=(old.st_atime_ns, old.st_mtime_ns))

    reads, read = [], Folder.read
    monkeypatch.setattr(Folder, "read", lambda self, name: reads.append(name) or read(self, name))
    _, resumed = opened(tmp_path)
    resumed.continue_from(start.id)
    assert resumed.take(full_scan=False).changed == reads == ["b"]


@pytest.mark.slow
def test_long_run_grows_with_its_changes_and_stays_readable(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    workspace, store = opened(tmp_path)
    for number in range(100):
        workspace.write_text(f"still/{number}", "same" * 200)
    ids = [store.take(full_scan=True).id]
    for step in range(1100):
        workspace.write_text("count", str(step))
        ids.append(store.take(full_scan=False).id)
    assert stored_bytes(tmp_path) < 1100 * 600
    reader = SnapshotStore(tmp_path / "store")
    assert reader.read(reader.tree(ids[-1])["count"].digest) == b"1099"
    [(path, before, after)] = reader.changes(ids[900], ids[3])
    assert (path, reader.read(before.digest), reader.read(after.digest)) == ("count", b"899", b"2")


def test_damaged_content_stops_a_restore_before_any_change(tmp_path):
    workspace, store = opened(tmp_path)
    workspace.write_text("a", "first")
    start = store.take(full_scan=True)
    workspace.move("a", "b")
    (tmp_path / "store/objects.bin").write_text("FIRST")
    with pytest.raises(SetupError, match="damaged"):
        store.restore(start.id)
    assert list(state(workspace.root)) == ["b"]


def test_torn_last_line_is_dropped_and_other_damage_is_named(tmp_path):
    workspace, store = opened(tmp_path)
    workspace.write_text("a", "1")
    start = store.take(full_scan=True)
    index = tmp_path / "store/snapshots.jsonl"
    index.write_bytes(index.read_bytes() + b'{"format":1,"id":"12')
    workspace, store = opened(tmp_path)
    store.continue_from(start.id)
    workspace.write_text("a", "2")
    second = store.take(full_scan=False)
    assert len(SnapshotStore(tmp_path / "store").changes(start.id, second.id)) == 1

    index.write_bytes(b"?" + index.read_bytes())
    with pytest.raises(SetupError, match=r"snapshots\.jsonl:1: "):
        SnapshotStore(tmp_path / "store").tree(second.id)


def test_change_is_not_lost_when_a_snapshot_meets_a_full_disk(tmp_path, monkeypatch):
    workspace, store = opened(tmp_path)
    store.take(full_scan=True)
    workspace.write_text("a", "kept")

    def full(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", full)
        store.take(full_scan=False)
    snapshot = store.take(full_scan=False)
    assert store.read(store.tree(snapshot.id)["a"].digest) == b"kept"


WRITER = """
import sys
from pathlib import Path
from runner.files.snapshots import SnapshotStore
from runner import Workspace
workspace = Workspace(Path(sys.argv[1], "files"))
store = SnapshotStore(Path(sys.argv[1], "store"), workspace)
while True:
    workspace.write_bytes("log", b"line\\n" * 100, append=True)
    print(store.take(full_scan=False).id, flush=True)
"""


@pytest.mark.slow
def test_every_reported_snapshot_survives_kill_9(tmp_path):
    workspace, store = opened(tmp_path)
    ids = []
    for delay in (0, 0.001, 0.003, 0.007):
        with subprocess.Popen([sys.executable, "-c", WRITER, tmp_path], stdout=-1) as writer:
            ids.append(writer.stdout.readline().decode().strip())
            time.sleep(delay)
            writer.kill()
            ids += writer.stdout.read().decode().split()
    sizes = [len(store.read(store.tree(each)["log"].digest)) for each in ids]
    assert sizes == sorted(set(sizes)) and all(size % 500 == 0 for size in sizes)
    store.take(full_scan=True)
    assert list(state(workspace.root)) == ["log"]


PATHS = st.lists(st.sampled_from(["a", "b", "a b"]), min_size=1, max_size=3).map("/".join)


@pytest.mark.slow
@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(["write", "move", "delete"]), PATHS, PATHS), max_size=12))
def test_quick_snapshots_match_full_scans_and_each_can_be_restored(steps):
    with tempfile.TemporaryDirectory() as base:
        workspace, store = opened(Path(base))
        history = {store.take(full_scan=True).id: {}}
        for action, path, other in steps:
            with suppress(ToolError):
                if action == "write":
                    workspace.write_text(path, other)
                elif action == "move":
                    workspace.move(path, other)
                else:
                    workspace.delete(path, recursive=True)
            quick = store.take(full_scan=False)
            assert store.take(full_scan=True).id == quick.id
            history[quick.id] = state(workspace.root)
        for snapshot_id, expected in history.items():
            store.restore(snapshot_id)
            assert state(workspace.root) == expected
            assert store.tree(snapshot_id).keys() == expected.keys()
