"""`carry`, and the bulk changes of a workspace, which go through it."""

import asyncio
import errno
import hashlib
import os
import random
from itertools import count
from pathlib import Path

import pytest

from runner import ToolError, Workspace
from runner.files.carry import NewTree, Target, carry
from runner.files.folder import Folder
from runner.files.paths import Area
from runner.files.tree import Node, survey
from tests.support.history import Killed, cut_off, picture


def describe(found):
    with found.folder.read(found.name) as file:
        data = file.read()
    return Node("file", found.info.st_mode & 0o777, hashlib.sha256(data).hexdigest(), "", len(data))


def fill(root, files):
    root.mkdir(exist_ok=True)
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).symlink_to(text[2:]) if text[:2] == "->" else (root / path).write_text(text)
    return root


def texts(root):
    return {path: data.decode() for path, (_, data) in picture(root).items() if type(data) is bytes}


def source(root):
    return NewTree(survey(Area(root), describe), lambda p, to: to.write((root / p).read_bytes()))


def laid_out(chance, contents):
    """The contents at random paths, so that a name may be a file here and a folder there."""
    files = {}
    for text in contents:
        path = "/".join(chance.choices("abcd", k=chance.choice([1, 1, 2])))
        if not any(f"{p}/".startswith(f"{path}/") or path.startswith(f"{p}/") for p in files):
            files[path] = text
    return files


def inodes(root):
    return {text: (root / path).stat().st_ino for path, text in texts(root).items()}


@pytest.mark.slow
@pytest.mark.parametrize("fault", [Killed, OSError(errno.EIO, "Input/output error")])
def test_wherever_it_is_cut_off_each_file_is_somewhere_and_is_the_same_file(tmp_path, fault):
    for seed in range(14):
        chance = random.Random(seed)
        before = laid_out(chance, ["1", "2", "3", "4", "5", "->x"])
        after = laid_out(chance, chance.sample([*before.values(), "new"], k=len(before)))
        new = fill(tmp_path / f"new{seed}", after)
        for at in count():
            root = fill(tmp_path / f"{seed}-{at}", before)
            start, base = picture(root), survey(Area(root), describe)
            moved = {text: inode for text, inode in inodes(root).items() if text in after.values()}
            try:
                with cut_off(at, fault):
                    carry(base, source(new), Target(Area(root), describe), "refuse")
            except OSError:
                assert picture(root) == start
                continue
            except Killed:
                in_sight = {text for path, text in texts(root).items() if ".runner-" not in path}
                assert moved.keys() <= in_sight, (seed, at)
                carry(base, source(new), Target(Area(root), describe), "resume")
                assert picture(root) == picture(new), (seed, at)
                assert moved.items() <= inodes(root).items()
                continue
            assert survey(Area(root), describe) == source(new).tree
            assert moved.items() <= inodes(root).items()
            break


def test_a_move_to_another_disk_is_a_copy_and_then_a_deletion(tmp_path, monkeypatch):
    def rename(folder, name, to, new_name):
        if (name, new_name) == ("a", "b"):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        within_a_disk(folder, name, to, new_name)

    def link(*_, **__):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    within_a_disk, root = Folder.rename, fill(tmp_path / "root", {"a": "1", "c": "2"})
    monkeypatch.setattr(Folder, "rename", rename)
    monkeypatch.setattr(os, "link", link)
    new = source(fill(tmp_path / "new", {"d/b": "1", "c": "3"}))
    carry(survey(Area(root), describe), new, Target(Area(root), describe), "refuse")
    assert texts(root) == {"d/b": "1", "c": "3"}


def test_where_case_is_ignored_a_change_of_case_loses_nothing(tmp_path, monkeypatch):
    def any_case(folder, name):
        return next((other for other in folder.names() if other.lower() == name.lower()), name)

    root = fill(tmp_path / "root", {"a.txt": "1", "b.txt": "2", "d/c.txt": "3"})
    after = {"A.txt": "1", "B.txt": "edited", "D/c.txt": "3"}
    base, new = survey(Area(root), describe), source(fill(tmp_path / "new", after))
    monkeypatch.setattr(Folder, "_at", any_case)
    for on_conflict in ("refuse", "resume"):
        carry(base, new, Target(Area(root), describe), on_conflict)
        assert texts(root) == after


def test_a_file_that_is_saved_at_the_last_moment_is_not_replaced(tmp_path):
    root = fill(tmp_path / "root", {"a": "1", "b": "2"})
    base, new = survey(Area(root), describe), source(fill(tmp_path / "new", {"a": "3", "b": "4"}))
    with pytest.raises(ToolError, match="changed by someone else"):
        target = Target(Area(root), describe)
        carry(base, new, target, "refuse", first=lambda _: (root / "b").write_text("mine"))
    assert texts(root) == {"a": "1", "b": "mine"}


FILES = {"a": "1", "b": "2", "c": "3", "fixed": "4", "d/e": "5"}


@pytest.fixture
def workspace(tmp_path):
    root = fill(tmp_path / "root", FILES)
    return Workspace(root, read_only=["fixed"], own_folder=True, quota_bytes=100)


def test_files_are_swapped_moved_deleted_and_written_at_once(workspace):
    (workspace.root / "link").symlink_to("a")
    moves = {"a": "b", "b": "a", "c": "new/c d", "link": "other"}
    asyncio.run(workspace.rearrange(moves=moves, deletes=["d/e"], writes={"c": b"6"}))
    assert texts(workspace.root) == {"a": "2", "b": "1", "c": "6", "fixed": "4", "new/c d": "3"}
    assert (workspace.root / "other").readlink() == Path("a")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"moves": {"a": "x", "b": "X"}}, "two files would be named X"),
        ({"moves": {"a": "x", "b": "c"}}, "c is there already"),
        ({"moves": {"a": "x", "b": "d"}}, "d is there already"),
        ({"moves": {"a": "x", "b": "x/y"}}, "x would be a file and a folder"),
        ({"moves": {"a": "x", "b": "c/x"}}, "part of that path is a file"),
        ({"moves": {"a": "../x"}}, "outside"),
        ({"moves": {"a": ".git/x"}}, "protected"),
        ({"moves": {"a": "x\n"}}, "character"),
        ({"moves": {"a": "x", "b": "y" * 300}}, "too long"),
        ({"moves": {"a": "x", "gone": "y"}}, "does not exist"),
        ({"deletes": ["a", "fixed"]}, "read-only"),
        ({"deletes": ["a", "d"]}, "is a folder"),
        ({"writes": {"a": b"x", "b": b"x" * 200}}, "quota"),
    ],
)
def test_one_change_that_cannot_be_made_stops_them_all(workspace, changes, reason):
    start = picture(workspace.root)
    with pytest.raises(ToolError, match=f"^Nothing was changed: .*{reason}"):
        asyncio.run(workspace.rearrange(**changes))
    assert picture(workspace.root) == start


def test_a_cancellation_takes_back_what_was_moved(workspace, monkeypatch):
    async def cancelled_midway():
        def rename(*given):
            monkeypatch.undo()
            Folder.rename(*given)
            asyncio.run_coroutine_threadsafe(cancel(), loop).result()

        async def cancel():
            task.cancel()
            await asyncio.sleep(0.01)

        loop = asyncio.get_running_loop()
        monkeypatch.setattr(Folder, "rename", rename)
        task = asyncio.create_task(workspace.rearrange(moves={"a": "x/a", "b": "x/b"}))
        await task

    start = picture(workspace.root)
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancelled_midway())
    assert picture(workspace.root) == start
