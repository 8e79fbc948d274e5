import os
import shutil
from pathlib import Path

import pytest

from runner import SetupError
from runner.history import applying
from tests.support.history import DONE, FILE_TOOLS, MAY, Killed, command, cut_off, picture, write
from tests.support.running import play
from tests.support.scripted import ScriptedServer, action


def move(source, destination):
    return action("move_file", source=source, destination=destination)


TIDY = [
    move("inbox/photo.jpg", "inbox/photos/"),
    action("delete_file", path="inbox/old", recursive=True),
    write("list.txt", "more\n", append=True),
    write("report.txt", "done"),
    DONE,
]


@pytest.fixture
def home():
    (root := Path("home").resolve()).mkdir()
    for name in ("inbox/photo.jpg", "inbox/old/junk.txt", "papers/list.txt"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{name}\n")
        (root / name).chmod(0o640)
        os.utime(root / name, (MAY, MAY))
    return root


def work(home, replies=TIDY, inputs=("inbox", "papers/*.txt"), **keywords):
    keys = FILE_TOOLS | {"inputs": [str(home / name) for name in inputs]}
    return play(replies, keys, **keywords)[0]


def files(root):
    return {path: found[1] for path, found in picture(root).items() if found[1] is not False}


def test_changes_go_back_where_they_came_from_and_undo_takes_them_back(home, capsys):
    start = picture(home)
    os.setxattr(home / "inbox/photo.jpg", "user.tag", b"red")
    work(home)
    assert picture(home) == start
    code, out, _ = command(capsys, "apply")
    assert (code, f"{home}/inbox/photo.jpg -> {home}/inbox/photos/photo.jpg" in out) == (0, True)
    assert files(home) == {
        "inbox/photos/photo.jpg": b"inbox/photo.jpg\n",
        "papers/list.txt": b"papers/list.txt\nmore\n",
        "report.txt": b"done",
    }
    photo, applied = (home / "inbox/photos/photo.jpg").stat(), picture(home)
    assert (photo.st_mtime, photo.st_mode & 0o777) == (MAY, 0o640)
    assert os.getxattr(home / "inbox/photos/photo.jpg", "user.tag") == b"red"
    assert "already applied" in command(capsys, "apply")[1]
    assert (command(capsys, "undo")[0], picture(home)) == (0, start)
    assert {(home / path).stat().st_mtime for path in files(home)} == {MAY}
    assert "already been taken back" in command(capsys, "undo")[1]
    assert (command(capsys, "apply")[0], picture(home)) == (0, applied)


@pytest.mark.parametrize(
    "name",
    ["papers/list.txt", "inbox/photo.jpg", "inbox/old/new.txt", "report.txt", "inbox/photos"],
)
def test_nothing_is_applied_over_what_the_user_changed(home, name, capsys):
    work(home)
    (home / name).write_text("mine")
    before = picture(home)
    code, _, error = command(capsys, "apply", "--force")
    assert (code, name in error, picture(home)) == (2, True, before)


def test_undo_of_an_apply_keeps_what_the_user_did_since(home, capsys):
    work(home)
    command(capsys, "apply")
    (home / "inbox/photos/new.jpg").write_text("new")
    (home / "report.txt").write_text("mine")
    before = picture(home)
    assert (command(capsys, "undo")[0], picture(home)) == (2, before)
    _, _, error = command(capsys, "undo", "--force")
    assert Path(error.split("is kept in ")[1].strip()).read_text() == "mine"
    assert {"inbox/photos/new.jpg", "inbox/photo.jpg"} < files(home).keys()


def test_a_run_that_did_not_succeed_needs_force(home, capsys):
    work(home, limits={"steps": 1})
    code, _, error = command(capsys, "apply")
    assert (code, "--force" in error) == (2, True)
    assert command(capsys, "apply", "--force")[0] == 0
    assert (home / "inbox/photos/photo.jpg").exists()


def test_a_renamed_input_stays_in_its_own_folder(home, capsys):
    work(home, [move("list.txt", "names.txt"), DONE])
    command(capsys, "apply")
    assert [path.name for path in (home / "papers").iterdir()] == ["names.txt"]


def test_without_inputs_only_what_the_run_made_goes_beside_the_goal(capsys):
    play([write("a/b.txt", "new"), DONE], {"files": {"given.txt": "x"}})
    command(capsys, "apply")
    assert (Path("a/b.txt").read_text(), Path("given.txt").exists()) == ("new", False)


def test_protected_files_are_never_written(capsys):
    Path(".git/hooks").mkdir(parents=True)
    barred = [".git/hooks/pre-commit", ".env", "workspace/fake/steps.jsonl"]
    play([*(write(path, "new") for path in (*barred, "a.txt")), DONE])
    assert "protected" in command(capsys, "apply")[2]
    assert [Path(path).exists() for path in (*barred, "a.txt")] == [False, False, False, True]


def test_an_input_that_is_a_link_stays_one(home, capsys):
    (home / "latest.txt").symlink_to("papers/list.txt")
    (home / "box").symlink_to("inbox")
    replies = [write("latest.txt", "new"), write("box/a/b.txt", "b"), DONE]
    work(home, replies, inputs=["latest.txt", "box"])
    assert command(capsys, "apply")[0] == 0
    assert (files(home)["papers/list.txt"], files(home)["inbox/a/b.txt"]) == (b"new", b"b")
    assert (home / "latest.txt").is_symlink()


@pytest.mark.parametrize("parent", ["applied first", "applied later", "pruned", "not applied"])
def test_a_fork_can_be_applied_whatever_became_of_its_parent(home, parent, capsys):
    folder = work(home).log.parent
    if parent in ("applied first", "pruned"):
        command(capsys, "apply", folder)
    more = [action("delete_file", path="report.txt"), write("list.txt", "last\n"), DONE]
    with ScriptedServer(more) as server:
        command(capsys, "fork", "--hint", "More.", "--base-url", server.url)
    if parent == "applied later":
        command(capsys, "apply", folder)
    if parent == "pruned":
        shutil.rmtree(folder)
    before = picture(home)
    assert command(capsys, "apply")[0] == 0
    assert files(home) == {
        "inbox/photos/photo.jpg": b"inbox/photo.jpg\n",
        "papers/list.txt": b"last\n",
    }
    assert (command(capsys, "undo")[0], picture(home)) == (0, before)


@pytest.mark.parametrize("fault", [Killed, OSError(28, "No space left on device")])
def test_it_is_all_or_nothing_wherever_it_is_cut_off(home, fault):
    start, folder = picture(home), work(home).log.parent
    applying.apply(folder)
    applied = picture(home)
    for at in range(9):
        applying.take_back(folder)
        if at == 4 and fault is not Killed:
            continue  # A hard link that cannot be made is made up for by a copy.
        with cut_off(at, fault), pytest.raises((Killed, SetupError)):
            applying.apply(folder)
        notes = applying.finish_interrupted(folder.parent)
        assert picture(home) == (applied if notes else start)
        assert bool(notes) == (fault is Killed)


def test_an_input_that_changed_after_the_run_read_it_is_named(home, capsys):
    work(home, [write("report.txt", "done"), DONE])
    (home / "papers/list.txt").write_text("newer")
    code, _, error = command(capsys, "apply")
    assert (code, error.strip().endswith(f"earlier version of: {home}/papers/list.txt")) == (
        0,
        True,
    )
