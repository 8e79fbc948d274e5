import json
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


@pytest.mark.slow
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


def script(code):
    return action("run_python", code=f"{code}\nopen('total.txt', 'w').write('3')")


def query(sql):
    return action("query_tables", sql=sql, save_as="total.csv")


BY_NAME = query("SELECT sum(n) AS n FROM 'd/jan.csv'")
BY_GLOB = query("SELECT sum(n) AS n FROM 'd/*.csv'")
BY_BUILT_NAME = script("[open(f'd/{m}.csv') for m in ['j' + 'an']]; open('rates.json')")
TIDYING = move("d/jan.csv", "d/old/")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "changed", "is_outdated"),
    [
        (BY_NAME, "d/jan.csv", True),
        (BY_NAME, "d/feb.csv", False),
        (BY_NAME, "d/mar.csv", False),
        (BY_GLOB, "d/feb.csv", True),
        (BY_GLOB, "d/mar.csv", True),
        (BY_GLOB, "d/~$mar.csv", False),
        (BY_GLOB, "d/cron.log", False),
        (BY_BUILT_NAME, "d/jan.csv", True),
        (BY_BUILT_NAME, "d/cron.log", False),
        (script("import os; os.listdir('d')"), "d/mar.csv", True),
        (script("import glob; glob.glob('*.json')"), "more.json", True),
        (write("total.txt", "3"), "rates.json", True),
        (TIDYING, "d/feb.csv", False),
        (TIDYING, "d/mar.csv", False),
    ],
)
def test_a_result_from_old_data_is_applied_only_by_force(empty, call, changed, is_outdated, capsys):
    data = {"d/jan.csv": b"n\n1\n", "d/feb.csv": b"n\n2\n", "d/cron.log": b"", "rates.json": b"{}"}
    fill(empty, data)
    keys = {"tools": ["query_tables", "run_python", "write_file", "move_file"]}
    assert play([call, DONE], keys | {"inputs": [f"{empty}/d", f"{empty}/*.json"]})[0].ok
    before = picture(fill(empty, {changed: b"n\n70\n"}))
    code, _, error = command(capsys, "apply")
    if is_outdated:
        assert (code, changed in error, picture(empty)) == (2, True, before)
        code = command(capsys, "apply", "--force")[0]
    assert (code, picture(empty) != before) == (0, True)
    assert "already applied" in command(capsys, "apply")[1]


@pytest.mark.slow
def test_a_fork_is_as_old_as_its_parents_files(empty, capsys):
    play([BY_GLOB, DONE], {"inputs": [str(fill(empty, {"d/jan.csv": b"n\n1\n"}) / "d")]})
    fill(empty, {"d/feb.csv": b"n\n2\n"})
    with ScriptedServer([DONE]) as server:
        assert command(capsys, "fork", "--hint", "Look again.", "--base-url", server.url)[0] == 0
    code, _, error = command(capsys, "apply")
    assert (code, "d/feb.csv" in error) == (2, True)


def test_a_result_from_an_input_that_has_gone_is_not_applied(home, capsys):
    work(home, [action("read_files", paths=["list.txt"]), write("report.txt", "1 line"), DONE])
    (home / "papers/list.txt").unlink()
    assert (command(capsys, "apply")[0], (home / "report.txt").exists()) == (2, False)


def fill(root, texts):
    for path, text in texts.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(text)
    return root


def delete(path):
    return action("delete_file", path=path)


@pytest.fixture
def empty():
    (root := Path("empty").resolve()).mkdir()
    return root


def test_a_moved_file_is_the_same_file_and_an_edited_one_keeps_its_owner(home, capsys):
    photo, listed = home / "inbox/photo.jpg", home / "papers/list.txt"
    os.link(photo, "also.jpg")
    os.link(listed, home / "papers/twin.txt")
    owner = (1234, 4321) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    for path in (photo, listed):
        os.chown(path, *owner)
    work(home, [write("twin.txt", "more\n", append=True), *TIDY])
    for name, place in (("apply", home / "inbox/photos/photo.jpg"), ("undo", photo)):
        assert command(capsys, name)[0] == 0
        assert place.samefile("also.jpg")
        assert listed.samefile(home / "papers/twin.txt")
        assert {(path.stat().st_uid, path.stat().st_gid) for path in (place, listed)} == {owner}


def test_what_an_earlier_release_left_half_applied_is_finished_and_undone(home, capsys):
    """It deleted all that was to move before it wrote anything, and had one home for each name."""
    start, folder = picture(home), work(home).log.parent
    with cut_off(0), pytest.raises(Killed):
        applying.apply(folder)
    plan = json.loads((folder / "applying.json").read_text())
    plan["transaction"]["homes"] = {"inbox": str(home), "list.txt": str(home / "papers")}
    (folder / "applying.json").write_text(json.dumps(plan))
    (home / "inbox/photo.jpg").unlink()
    shutil.rmtree(home / "inbox/old")
    assert "Finished applying" in command(capsys, "apply")[2]
    assert files(home)["inbox/photos/photo.jpg"] == b"inbox/photo.jpg\n"
    assert (command(capsys, "undo")[0], picture(home)) == (0, start)


@pytest.mark.parametrize("fate", ["deleted", "edited", "made a link"])
def test_a_copy_is_not_deleted_once_it_is_the_only_one(empty, fate, capsys):
    fill(empty, {"d/a.txt": b"same", "d/b.txt": b"same"})
    work(empty, [delete("d/b.txt"), DONE], ["d"])
    (empty / "d/a.txt").unlink()
    if fate == "edited":
        (empty / "d/a.txt").write_text("other")
    elif fate == "made a link":
        (empty / "d/a.txt").symlink_to("b.txt")
    code, _, error = command(capsys, "apply")
    if fate == "made a link":
        assert (code, files(empty)) == (0, {"d/a.txt": b"same"})
    else:
        assert (code, "d/a.txt" in error, files(empty)["d/b.txt"]) == (2, True, b"same")


@pytest.mark.parametrize("inputs", [["d"], ["d/*"]])
@pytest.mark.parametrize(("deleted", "kept"), [("file", "link"), ("link", "file")])
def test_deleting_a_link_or_its_file_leaves_the_content(empty, inputs, deleted, kept, capsys):
    (fill(empty, {"d/file": b"only"}) / "d/link").symlink_to("file")
    start = picture(empty)
    work(empty, [delete(f"d/{deleted}" if inputs == ["d"] else deleted), DONE], inputs)
    assert (command(capsys, "apply")[0], files(empty)) == (0, {f"d/{kept}": b"only"})
    assert (command(capsys, "undo")[0], picture(empty)) == (0, start)


@pytest.mark.parametrize(("twice", "path"), [("d/a.txt", "a.txt"), ("alias", "alias/a.txt")])
def test_a_file_that_is_an_input_twice_is_no_copy_of_itself(empty, twice, path, capsys):
    (fill(empty, {"d/a.txt": b"only"}) / "alias").symlink_to("d")
    work(empty, [delete(path), DONE], ["d", twice])
    code, _, error = command(capsys, "apply")
    assert (code, "only copy" in error, (empty / "d/a.txt").exists()) == (2, True, True)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([write("inv/b", "!", append=True)], {"2025/inv/a": b"a", "2026/inv/b": b"b!"}),
        ([move("inv/b", "inv/c"), delete("inv/a")], {"2026/inv/c": b"b"}),
        (
            [move("inv/a", "inv/paid/"), move("inv/b", "inv/paid/")],
            {"2025/inv/paid/a": b"a", "2026/inv/paid/b": b"b"},
        ),
        ([move("inv", "bills")], {"2025/bills/a": b"a", "2026/bills/b": b"b"}),
        (
            [move("inv/b", "inv/c"), write("inv/c", "!", append=True), write("inv/d", "d")],
            {"2025/inv/a": b"a", "2025/inv/d": b"d", "2026/inv/c": b"b!"},
        ),
    ],
)
def test_folders_of_one_name_each_get_their_own_files_back(empty, steps, expected, capsys):
    start = picture(fill(empty, {"2025/inv/a": b"a", "2026/inv/b": b"b"}))
    work(empty, [*steps, DONE], ["2025/inv", "2026/inv"])
    assert (command(capsys, "apply")[0], files(empty)) == (0, expected)
    assert (command(capsys, "undo")[0], picture(empty)) == (0, start)


@pytest.mark.parametrize("other", [b"b", b"a"])
@pytest.mark.parametrize(
    ("steps", "names"),
    [
        ([move("b", "x"), move("a", "y")], ("p/y", "q/x")),
        ([move("b", "c"), move("a", "b")], ("p/b", "q/c")),
        ([move("a", "t"), move("b", "a"), move("t", "b")], ("p/b", "q/a")),
        ([move("a", "both/"), move("b", "both/")], ("p/both/a", "p/both/b")),
    ],
)
def test_renamed_inputs_each_stay_in_their_own_folder(empty, other, steps, names, capsys):
    work(fill(empty, {"p/a": b"a", "q/b": other}), [*steps, DONE], ["p/a", "q/b"])
    expected = dict(zip(names, (b"a", other), strict=True))
    assert (command(capsys, "apply")[0], files(empty)) == (0, expected)


def test_an_input_that_a_script_renames_and_edits_stays_in_its_own_folder(empty, capsys):
    fill(empty, {"p/jan.txt": b"a", "q/feb.txt": b"b"})
    code = "import os; open('feb_clean.txt', 'w').write('c'); os.remove('feb.txt')"
    play([action("run_python", code=code), DONE], {"inputs": [f"{empty}/*/*.txt"]})
    command(capsys, "apply")
    assert files(empty) == {"p/jan.txt": b"a", "q/feb_clean.txt": b"c"}


@pytest.mark.slow
@pytest.mark.parametrize("inputs", ["*/inv", "*/inv/*"])
@pytest.mark.parametrize(("ending", "stays"), [(".md", True), (".md", False), ("_new.md", False)])
def test_a_file_made_from_another_goes_to_that_ones_folder(empty, inputs, ending, stays, capsys):
    fill(empty, {"2025/inv/a.txt": b"a", "2026/inv/b.txt": b"b"})
    code = "import glob, os\nfor name in glob.glob('**/*.txt', recursive=True):\n"
    code += (
        f"    open(name[:-4] + '{ending}', 'w').write(name)\n    if not {stays}: os.remove(name)"
    )
    play([action("run_python", code=code), DONE], {"inputs": [f"{empty}/{inputs}"]})
    command(capsys, "apply")
    made = [path for path in sorted(files(empty)) if path.endswith(".md")]
    assert made == [f"2025/inv/a{ending}", f"2026/inv/b{ending}"]


def follow_up(capsys, *replies, flags=()):
    with ScriptedServer([*replies, DONE]) as server:
        return command(capsys, "continue", "More.", "--base-url", server.url, *flags)


@pytest.mark.slow
@pytest.mark.parametrize("parent", ["applied", "not applied", "in place"])
def test_a_follow_up_works_on_the_files_as_they_are_now(empty, parent, capsys):
    fill(empty, {"d/sales": b"1\n", "d/old": b"old"})
    if parent == "in place":
        play([write("d/total", "1"), DONE], FILE_TOOLS, workspace=empty)
    else:
        work(empty, [write("d/total", "1"), DONE], ["d"])
    if parent == "applied":
        command(capsys, "apply")
    (empty / "d/old").unlink()
    fill(empty, {"d/sales": b"1\n2\n", "d/new": b"new", "d/.env": b"KEY=1"})
    steps = [write("d/sales", "3\n", append=True), move("d/new", "d/newer")]
    assert follow_up(capsys, *steps)[0] == 0
    mine = max(Path("workspace").glob("*/files"), key=os.path.getmtime)
    expected = {"d/sales": b"1\n2\n3\n", "d/newer": b"new", "d/total": b"1"}
    assert files(mine) == expected
    fill(empty, {"d/later": b"later"})
    assert follow_up(capsys, delete("d/later"), flags=["--apply"])[0] == 0
    assert files(empty) == expected | {"d/.env": b"KEY=1"}


def test_a_follow_up_in_the_users_folder_goes_on_from_their_edit(empty, capsys):
    play([write("a", "1"), DONE], FILE_TOOLS, workspace=empty)
    fill(empty, {"a": b"12"})
    assert follow_up(capsys, write("a", "3", append=True), flags=["--workspace", empty])[0] == 0
    assert files(empty) == {"a": b"123"}


@pytest.mark.slow
def test_in_a_follow_up_a_script_may_change_the_users_new_row_but_memory_may_not(empty, capsys):
    steps = [action("run_python", code="open('a', 'a').write('b\\n')"), DONE]
    play(steps, {"inputs": [str(fill(empty, {"a": b"a\n"}) / "a")]})
    command(capsys, "apply")
    fill(empty, {"a": b"a\nb\nc\n"})
    upper = action("run_python", code="t = open('a').read(); open('a', 'w').write(t.upper())")
    assert follow_up(capsys, write("a", "A\nB\n"), upper, flags=["--apply"])[0] == 0
    assert files(empty) == {"a": b"A\nB\nC\n"}


def test_a_follow_up_does_not_choose_between_the_users_edit_and_one_not_applied(home, capsys):
    work(home)
    (home / "papers/list.txt").write_text("mine")
    code, _, error = follow_up(capsys)
    assert (code, "You have changed list.txt" in error) == (2, True)
