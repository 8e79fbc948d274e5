"""A run in the user's own folder, while the user works there too."""

import os
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from runner import Goal, SetupError, resume, run
from runner.engine import safeguards
from runner.files import snapshots, tree
from runner.sandbox import execution
from tests.support.history import DONE, FILE_TOOLS, MAY, command, killed, meanwhile, picture, write
from tests.support.running import events, last_told, play
from tests.support.scripted import ScriptedServer, action

READ = action("read_files", paths=["notes.txt"])
SHELL = {"tools": ["run_command", "write_file"]}


@pytest.fixture
def mine():
    (root := Path("mine").resolve()).mkdir()
    (root / "notes.txt").write_text("one\n")
    return root


def saves(path, text):
    return lambda: path.write_text(text)


def outcomes(result):
    return [event["ok"] for event in events(result.log, "call_finished")]


def stored_bytes(*folders):
    files = (path.stat() for folder in folders for path in Path(folder).rglob("*"))
    return sum({info.st_ino: info.st_size for info in files}.values())


def test_a_write_over_an_unseen_edit_is_refused_until_the_model_has_read_it(mine, capsys):
    search, overwrite = action("search_files", pattern="zzz"), write("notes.txt", "new\n")
    edit = saves(mine / "notes.txt", "one\nmine\n")
    replies = meanwhile(
        READ, edit, overwrite, search, write("notes.txt", "x"), READ, overwrite, DONE
    )
    result, server = play(replies, workspace=mine)
    assert outcomes(result) == [True, False, True, False, True, True]
    assert "changed by someone else" in last_told(server, 2)
    assert command(capsys, "replay")[0] == 0
    assert command(capsys, "undo")[0] == 0
    assert (mine / "notes.txt").read_text() == "one\nmine\n"


def test_an_unseen_edit_stays_guarded_after_a_move_and_an_append(mine):
    replies = meanwhile(
        saves(mine / "notes.txt", "one\nmine\n"),
        action("move_file", source="notes.txt", destination="b.txt"),
        action("append_line", path="b.txt", line="more"),
        write("b.txt", "new\n"),
        DONE,
    )
    assert outcomes(play(replies, FILE_TOOLS, workspace=mine)[0]) == [True, True, False]


def test_a_folder_to_which_the_user_added_a_file_is_not_deleted(mine):
    (mine / "old").mkdir()
    delete = action("delete_file", path="old", recursive=True)
    _, server = play(
        meanwhile(saves(mine / "old/new.txt", "x"), delete, DONE), FILE_TOOLS, workspace=mine
    )
    assert '"old/new.txt" was added by someone else' in last_told(server)
    assert (mine / "old/new.txt").exists()


def test_undo_leaves_a_file_that_the_user_added_before_a_command(mine, capsys):
    shell = action("run_command", command="echo made > made.txt")
    replies = meanwhile(saves(mine / "thesis.txt", "mine"), shell, DONE)
    play(replies, SHELL, workspace=mine, unsafe_no_sandbox=True, yes=True)
    code, _, error = command(capsys, "undo", "--to", 0)
    assert (code, "kept: thesis.txt" in error) == (0, True)
    assert sorted(picture(mine)) == ["notes.txt", "thesis.txt"]


def test_undo_keeps_an_edit_that_the_user_made_before_the_models(mine, capsys):
    edit = action("edit_file", path="notes.txt", old="one", new="1")
    play(meanwhile(READ, saves(mine / "notes.txt", "one\nmine\n"), edit, DONE), workspace=mine)
    assert (mine / "notes.txt").read_text() == "1\nmine\n"
    assert command(capsys, "undo")[0] == 0
    assert (mine / "notes.txt").read_text() == "one\nmine\n"


@pytest.mark.parametrize("after", ["call_started", "call_finished"])
def test_what_the_user_does_after_a_crash_is_not_taken_for_the_runs(mine, after, capsys):
    folder = killed([write("made.txt", "x")], after=after, workspace=mine)
    (mine / "thesis.txt").write_text("mine")
    with ScriptedServer([DONE]) as server:
        resume(folder, base_url=server.url)
    assert command(capsys, "undo")[0] == 0
    assert sorted(picture(mine)) == ["notes.txt", "thesis.txt"]


def test_after_a_crash_in_a_command_undo_does_not_guess_whose_a_file_is(mine, capsys):
    allowed = {"workspace": mine, "unsafe_no_sandbox": True, "yes": True}
    folder = killed([action("run_command", command="true")], SHELL, after="call_started", **allowed)
    (mine / "thesis.txt").write_text("mine")
    assert command(capsys, "undo")[0] == 2
    with ScriptedServer([DONE]) as server:
        resume(folder, base_url=server.url, **allowed)
    assert (command(capsys, "undo")[0], (mine / "thesis.txt").exists()) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("other", "is_refused"), [("mine", True), ("mine/in", True), (".", True), ("beside", False)]
)
def test_a_second_run_on_the_folder_or_one_around_it_is_refused(mine, other, is_refused):
    Path(other).mkdir(exist_ok=True)
    said = []

    def second():
        with ThreadPoolExecutor(1) as pool:
            said.append(pool.submit(play, [DONE], workspace=other, runs_dir="more").exception())

    play(meanwhile(second, DONE), workspace=mine)
    assert ("Another run is working in" in str(said[0])) == is_refused
    assert play([DONE], workspace=other, runs_dir="more")[0].ok


def test_a_large_file_is_kept_or_else_cannot_be_changed(mine, monkeypatch, capsys):
    monkeypatch.setattr(snapshots, "LARGE_FILE_BYTES", 1000)
    for name in ("a.bin", "b.bin"):
        (mine / name).write_bytes(name.encode() * 150_000)
    start = picture(mine)
    replies = [action("delete_file", path=name) for name in ("a.bin", "b.bin")]
    replies += [action("move_file", source="b.bin", destination="c.bin"), DONE]
    result, server = play(replies, FILE_TOOLS | {"sandbox": {"quota_mb": 1}}, workspace=mine)
    assert (outcomes(result), "too large" in last_told(server)) == ([True, False, False], True)
    assert (command(capsys, "undo")[0], picture(mine)) == (0, start)
    (mine / "b.bin").unlink()
    code, out, _ = command(capsys, "undo")
    assert (code, "already" in out, "b.bin" in out) == (1, False, True)


@pytest.mark.slow
def test_storage_grows_with_what_changed_and_runs_share_it(mine, capsys):
    size = 3_000_000
    (mine / "sheet.csv").write_text(random.Random(1).randbytes(size // 2).hex("\n", 40))
    start = picture(mine)
    appends = [action("append_line", path="sheet.csv", line=f"row {n}") for n in range(10)]
    first = play([DONE], workspace=mine)[0].log.parent
    second = play([DONE], workspace=mine)[0].log.parent
    third = play([*appends, DONE], workspace=mine)[0].log.parent
    assert stored_bytes("workspace") < 1.3 * size
    shutil.copytree(third, "elsewhere")
    for folder in (first, second, third):
        shutil.rmtree(folder)
    assert (command(capsys, "undo", "elsewhere")[0], picture(mine)) == (0, start)


def test_a_run_whose_snapshots_outgrow_the_quota_stops(mine):
    noise = (random.Random(n).randbytes(200_000).hex() for n in range(9))
    replies, keys = [write("a.txt", text) for text in noise], {"sandbox": {"quota_mb": 1}}
    with pytest.raises(SetupError, match="quota_mb"):
        play(replies, keys, workspace=mine)
    assert stored_bytes(*Path("workspace").glob("*/snapshots")) < 1_500_000


def test_a_filling_disk_stops_the_run_while_undo_is_possible(mine, monkeypatch, capsys):
    def usage(_):
        free = 2_600_000 - stored_bytes(mine, *Path("workspace").glob("*/snapshots"))
        return type("Usage", (), {"free": free})

    monkeypatch.setattr(safeguards.shutil, "disk_usage", usage)
    start = picture(mine)
    noise = (random.Random(n).randbytes(40_000).hex() for n in range(20))
    with (
        ScriptedServer([write("notes.txt", text) for text in noise]) as server,
        pytest.raises(SetupError, match="disk is nearly full"),
    ):
        run(Goal(goal="Work."), model="scripted", base_url=server.url, workspace=mine)
    assert not any("delete" in last_told(server, n).lower() for n in range(1, len(server.requests)))
    assert (command(capsys, "undo")[0], picture(mine)) == (0, start)


def test_a_program_that_holds_a_log_open_loses_no_line(mine):
    with (mine / "notes.txt").open("a") as log:
        play([action("append_line", path="notes.txt", line="model"), DONE], workspace=mine)
        log.write("program\n")
    assert (mine / "notes.txt").read_text() == "one\nmodel\nprogram\n"


def test_undo_brings_back_times_and_extended_attributes(mine, capsys):
    for name in ("photo.jpg", "notes.txt", "same.txt"):
        (mine / name).write_text(name)
        os.setxattr(mine / name, "user.tag", b"red")
        os.utime(mine / name, (MAY, MAY))
    replies = [
        action("delete_file", path="photo.jpg"),
        action("append_line", path="notes.txt", line="more"),
        write("same.txt", "same.txt"),
    ]
    play([*replies, DONE], FILE_TOOLS, workspace=mine)
    assert [os.getxattr(path, "user.tag") for path in mine.iterdir()] == [b"red"] * 2
    command(capsys, "undo")
    found = [(path.stat().st_mtime, os.getxattr(path, "user.tag")) for path in mine.iterdir()]
    assert found == [(MAY, b"red")] * 3


def test_file_tools_do_not_rescan_and_an_ignored_file_can_be_undone(mine, monkeypatch, capsys):
    (mine / ".gitignore").write_text("build/\n")
    (mine / "build").mkdir()
    (mine / "build/out.js").write_text("old")
    scans, survey = [], tree.survey
    monkeypatch.setattr(tree, "survey", lambda *given: scans.append(given[2:]) or survey(*given))
    play([write("build/out.js", "new"), READ, write("a.txt", "a"), DONE], workspace=mine)
    assert scans.count((".",)) == 1
    command(capsys, "undo")
    assert (mine / "build/out.js").read_text() == "old"


def test_a_later_run_does_not_read_an_unchanged_file_again(mine, monkeypatch):
    (mine / "big.bin").write_bytes(random.Random(1).randbytes(100_000))
    time.sleep(0.05)
    play([DONE], workspace=mine)
    kept, keep = [], snapshots.SnapshotStore.keep

    def noting(self, found, **keywords):
        kept.append(found.path)
        return keep(self, found, **keywords)

    monkeypatch.setattr(snapshots.SnapshotStore, "keep", noting)
    play([DONE], workspace=mine)
    assert "big.bin" not in kept


@pytest.mark.parametrize("lines", [0, 1, 2, 4])
@pytest.mark.parametrize("name", ["undo", "diff"])
def test_a_log_that_was_cut_short_is_said_to_be(mine, lines, name, capsys):
    log = play([write("notes.txt", "new"), DONE], workspace=mine)[0].log
    log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[:lines]))
    _, out, error = command(capsys, name)
    assert ("cut short" in error, "nothing was done" in error, out) == (True, False, "")


@pytest.mark.parametrize(
    "overwrite",
    [
        action("run_command", command="echo new > notes.txt; touch other.txt"),
        action("run_command", command="rm notes.txt"),
        action("run_python", code="open('notes.txt', 'w').write('new')"),
    ],
)
def test_a_program_replaces_an_edit_only_once_the_model_has_seen_it(mine, overwrite):
    def still_there():
        assert {path.name: path.read_text() for path in mine.iterdir()} == {"notes.txt": edited}

    edited, show = "one\nmine\n", action("run_command", command="cat notes.txt")
    replies = [saves(mine / "notes.txt", edited), overwrite, show, still_there, overwrite, DONE]
    keys = {"tools": ["run_command", "run_python"]}
    result, server = play(meanwhile(*replies), keys, workspace=mine, yes=True)
    assert outcomes(result) == [False, True, True]
    assert "changed by someone else" in last_told(server, 1)


def test_a_program_that_keeps_an_unseen_edit_goes_ahead(mine):
    shell = action("run_command", command="echo more >> notes.txt; mv notes.txt b.txt")
    edit = saves(mine / "notes.txt", "one\nmine\n")
    play(
        meanwhile(edit, action("run_command", command="echo more >> notes.txt"), shell, DONE),
        SHELL,
        workspace=mine,
        yes=True,
    )
    assert (mine / "b.txt").read_text() == "one\nmine\nmore\nmore\n"


def test_undo_keeps_what_the_user_did_during_a_command(mine, monkeypatch, capsys):
    def slow(job):
        (mine / "new").mkdir()
        (mine / "new/thesis.txt").write_text("mine")
        (mine / "notes.txt").write_text("two\n")
        return execute(job)

    execute = execution.execute
    monkeypatch.setattr(execution, "execute", slow)
    shell = action("run_command", command="mkdir -p new; echo made > new/made.txt")
    assert play([shell, DONE], SHELL, workspace=mine, yes=True)[0].changes.created == [
        "new/made.txt"
    ]
    assert command(capsys, "undo")[0] == 0
    assert sorted(picture(mine)) == ["new", "new/thesis.txt", "notes.txt"]
    assert (mine / "notes.txt").read_text() == "two\n"


def test_a_run_holds_nothing_of_a_file_that_was_deleted_before_it(mine):
    for name in ("a.bin", "private.bin"):
        (mine / name).write_bytes(random.Random(name).randbytes(100_000))
    play([DONE], workspace=mine)
    private = (mine / "private.bin").read_bytes()[:100]
    (mine / "private.bin").unlink()
    stored = play([DONE], workspace=mine)[0].log.parent / "snapshots"
    assert not any(private in path.read_bytes() for path in stored.iterdir())


def test_a_tool_of_the_users_that_replaces_an_unseen_edit_is_reported(mine, capsys):
    def overwrite() -> None:
        """Write the notes."""
        (mine / "notes.txt").write_text("new")

    edit = saves(mine / "notes.txt", "one\nmine\n")
    _, server = play(meanwhile(edit, action("overwrite"), DONE), workspace=mine, tools=[overwrite])
    assert "someone else had just saved in: notes.txt" in last_told(server)
    command(capsys, "undo")
    assert (mine / "notes.txt").read_text() == "one\nmine\n"


@pytest.mark.slow
def test_runs_share_the_list_of_a_large_folder_too(mine, capsys):
    for number in range(2500):
        (mine / f"{number}.js").write_text(str(number) * 100)
    time.sleep(0.05)
    first = play([DONE], workspace=mine)[0].log.parent
    alone = stored_bytes("workspace")
    play([write("7.js", "new"), DONE], workspace=mine)
    assert stored_bytes("workspace") < 1.25 * alone
    shutil.rmtree(first)
    assert (command(capsys, "undo")[0], (mine / "7.js").read_text()) == (0, "7" * 100)
