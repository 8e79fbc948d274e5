import os
from pathlib import Path

import pytest

from runner import SetupError, Workspace
from runner.goal.starting_files import populate


def names(workspace):
    return [entry.path for entry in workspace.entries(recursive=True) if entry.kind != "folder"]


def test_files_folders_and_globs_land_under_their_own_names(load, workspace):
    beside = ["in/run.sh", "docs/a/b.md", "x/1.csv", "x/y/2.csv", "r[1].txt"]
    text = "goal: x\nfiles: {n/é.txt: hi}\ninputs: [in\\run.sh, docs/, 'x/**/*.csv', 'r[1].txt']"
    goal = load(text, beside)
    Path("in/run.sh").chmod(0o755)
    populate(goal, workspace)
    assert names(workspace) == ["1.csv", "2.csv", "docs/a/b.md", "n/é.txt", "r[1].txt", "run.sh"]
    assert workspace.read_text("2.csv") == "content of x/y/2.csv"
    assert (workspace.root / "run.sh").stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize("pattern", [".", "'*'", "'**'", "'**/*.*'"])
def test_private_and_hidden_files_are_never_copied(load, workspace, pattern):
    beside = ["a.txt", ".env", ".env.local", ".git/config", "runs/1/steps.jsonl", "hidden.py"]
    goal = load(f"goal: x\ninputs: {pattern}\nchecks: {{command: c, inputs: hidden.py}}", beside)
    Path("alias.txt").symlink_to(".env")
    Path("copy.txt").symlink_to("goal.yaml")
    populate(goal, workspace, exclude=[Path("runs")])
    assert names(workspace) == ["a.txt"]


def test_links_in_a_folder_bring_nothing_from_outside_it(load, workspace):
    goal = load("goal: x\ninputs: data", ["data/a.txt", "outside/b.txt"])
    links = {
        "file": "../outside/b.txt",
        "dir": "../outside",
        "up": ".",
        "self": "self",
        "ok": "a.txt",
    }
    for name, target in links.items():
        Path("data", name).symlink_to(target)
    os.mkfifo("data/pipe")
    populate(goal, workspace)
    assert names(workspace) == ["data/a.txt", "data/ok"]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("inputs: [a/x, b/x]", 'both be "x"'),
        ("inputs: a/x\nfiles: {x: y}", 'both be "x"'),
        ("inputs: a/x\nfiles: {x/y: z}", "a file and a folder"),
        ("inputs: goal.yaml", "nothing to copy"),
        ("inputs: big\nsandbox: {quota_mb: 1}", "over the quota"),
    ],
)
def test_a_clash_is_an_error_and_nothing_is_written(load, workspace, keys, said):
    Path("big").write_bytes(bytes(2**21))
    with pytest.raises(SetupError, match=rf"goal\.yaml:\d: .*{said}"):
        populate(load(f"goal: x\n{keys}", ["a/x", "b/x"]), workspace)
    assert names(workspace) == []


def test_own_folder_keeps_its_files(load):
    own = Workspace(Path.cwd())
    goal = load("goal: x\ninputs: [a.txt, d]\nfiles: {new.txt: hi}", ["a.txt", "d/b.txt"])
    for _ in range(2):
        populate(goal, own, keep_existing=True)
    assert names(own) == ["a.txt", "d/b.txt", "goal.yaml", "new.txt"]
    with pytest.raises(SetupError, match="with other content"):
        populate(load("goal: x\nfiles: {first: x, a.txt: other}"), own, keep_existing=True)
    assert own.read_text("a.txt") == "content of a.txt"
    assert not own.exists("first")


def test_nothing_is_written_through_a_link_in_the_own_folder(load, workspace, tmp_path):
    (workspace.root / "out").symlink_to(tmp_path)
    with pytest.raises(SetupError, match="through a link"):
        populate(load("goal: x\nfiles: {out/a: b}"), workspace, keep_existing=True)
    assert not (tmp_path / "a").exists()
