"""`--out`."""

import os
from pathlib import Path

import pytest
import yaml

from runner import SetupError, Workspace, resume, run
from tests.support.history import MAY, command
from tests.support.running import model_flags, play, write_goal
from tests.support.scripted import ScriptedServer, action

FINISH = action("finish", answer="ok")


def writing(*paths):
    return [*(action("write_file", path=path, content="new") for path in paths), FINISH]


def delivered(folder="out"):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_all_that_changed_is_delivered_and_the_inputs_stay_as_they_were():
    for name in ("edited.txt", "same.txt"):
        Path(name).write_text("old")
    play(writing("edited.txt", "a/b.txt"), {"inputs": ["*.txt"]}, out="out/deep")
    assert delivered() == {"deep/edited.txt": "new", "deep/a/b.txt": "new"}
    assert Path("edited.txt").read_text() == "old"


def test_outputs_choose_by_name_folder_and_glob():
    keys = {"outputs": ["kept.txt", "docs", "*.csv", "never.md"], "files": {"kept.txt": "old"}}
    play(writing("docs/a.md", "b.csv", "scratch.txt"), keys, out="out")
    assert delivered() == {"kept.txt": "old", "docs/a.md": "new", "b.csv": "new"}


def test_a_run_that_is_not_done_delivers_nothing_until_it_is():
    stopped, _ = play(writing("a.txt"), out="out", limits={"steps": 1})
    assert (stopped.status, Path("out").exists()) == ("limit", False)
    with ScriptedServer([FINISH]) as server:
        resume(stopped, base_url=server.url, limits={"steps": 2})
    assert delivered() == {"a.txt": "new"}


def test_a_link_is_not_delivered_and_a_script_keeps_its_mode():
    def build(workspace: Workspace) -> None:
        """Make a script and a link."""
        workspace.write_text("go.sh", "true")
        (workspace.root / "go.sh").chmod(0o755)
        (workspace.root / "link").symlink_to(Path("outside.txt").resolve())

    Path("outside.txt").write_text("private")
    play([action("build"), FINISH], tools=[build], out="out")
    assert delivered() == {"go.sh": "true"}
    assert Path("out/go.sh").stat().st_mode & 0o777 == 0o755


def test_delivery_beside_the_goal_replaces_nothing_that_is_protected():
    Path(".git/hooks").mkdir(parents=True)
    Path(".env").write_text("mine")
    Path("hooks").symlink_to(".git/hooks")
    goal = write_goal()
    before = goal.read_text()
    barred = [".git/hooks/pre-commit", "hooks/pre-push", "workspace/fake/steps.jsonl"]
    with ScriptedServer(writing(*barred, ".env", "goal.yaml", "a.txt")) as server:
        assert run(goal, model="scripted", base_url=server.url, out=".").ok
    assert (goal.read_text(), Path(".env").read_text()) == (before, "mine")
    assert not any(Path(path).exists() for path in barred)
    assert Path("a.txt").read_text() == "new"


def test_a_new_env_file_is_delivered_when_the_goal_names_it():
    play(writing(".env"), {"outputs": [".env"]}, out="workspace/results")
    assert delivered("workspace/results") == {".env": "new"}


@pytest.mark.parametrize("out", ["a.txt", "a.txt/below", "loop"])
def test_an_unfit_place_is_refused_before_any_model_call(out):
    Path("a.txt").touch()
    Path("loop").symlink_to("loop")
    with ScriptedServer([FINISH]) as server, pytest.raises(SetupError, match="--out"):
        run(write_goal(), model="scripted", base_url=server.url, out=out)
    assert server.requests == []


def test_a_link_in_the_destination_is_not_written_through():
    for name in ("out", "elsewhere"):
        Path(name).mkdir()
    Path("out/a").symlink_to("../elsewhere")
    with pytest.raises(SetupError, match="The results are safe in"):
        play(writing("a/b.txt"), out="out")
    assert delivered("elsewhere") == {}
    assert next(Path("workspace").glob("*/files/a/b.txt")).read_text() == "new"


def test_what_is_replaced_is_named_and_kept_and_times_travel(capsys):
    Path("out").mkdir()
    Path("out/a.txt").write_text("mine")
    Path("photo.jpg").write_text("photo")
    os.utime("photo.jpg", (MAY, MAY))
    goal = write_goal(inputs=["photo.jpg"], outputs=["a.txt", "photo.jpg"])
    with ScriptedServer(writing("a.txt")) as server:
        _, *shown = command(capsys, "run", goal, "--out", "out", *model_flags(server))
    (kept,) = Path("workspace").glob("*/replaced/*/a.txt")
    assert (kept.read_text(), "Replaced" in "".join(shown)) == ("mine", True)
    assert Path("out/photo.jpg").stat().st_mtime == MAY


@pytest.fixture
def chore():
    """A recipe that copies each line of `names.txt` to a file of that name, and counts them."""
    code = (
        "import os; names = open('names.txt').read().split(); os.mkdir('by')\n"
        "for name in names: open(f'by/{name}.txt', 'w').write(name)\n"
        "open('count.txt', 'w').write(str(len(names) // bool(names)))"
    )
    recipe = {"outputs": ["count.txt"], "steps": [{"tool": "run_python", "args": {"code": code}}]}
    Path("recipe.yaml").write_text(yaml.safe_dump(recipe))
    goal = write_goal(inputs=["names.txt"], recipe="recipe.yaml")

    def rerun(capsys, names, *flags):
        Path("names.txt").unlink(missing_ok=True)
        if names is not None:
            Path("names.txt").write_text(names)
        return command(capsys, "run", goal, "--no-model", *flags)[0]

    return rerun


@pytest.mark.parametrize("names", ["", None])
def test_a_recipe_that_fails_leaves_no_result_that_looks_new(chore, names, capsys):
    assert chore(capsys, "ann", "--out", "out") == 0
    assert chore(capsys, names, "--out", "out") != 0
    assert delivered() == {"count.txt.stale": "1", "by/ann.txt": "ann"}
    assert chore(capsys, "ann bob", "--out", "out") == 0
    assert delivered() == {"count.txt": "2", "by/ann.txt": "ann", "by/bob.txt": "bob"}
    assert [path.read_text() for path in Path("workspace").glob("*/replaced/*/*.stale")] == ["1"]


def test_a_result_that_does_not_come_back_is_marked_unless_its_name_dates_it(chore, capsys):
    chore(capsys, "ann bob 2026-03", "--out", "out")
    chore(capsys, "ann", "--out", "out")
    assert sorted(delivered("out/by")) == ["2026-03.txt", "ann.txt", "bob.txt.stale"]


@pytest.mark.slow
@pytest.mark.parametrize("first", [["--apply"], ["--out", "."]])
def test_apply_replaces_a_recipes_own_result_unless_the_user_has_edited_it(chore, first, capsys):
    chore(capsys, "ann", *first)
    for record in Path("workspace").glob("*/results.json"):  # Earlier releases kept none.
        record.unlink()
    assert (chore(capsys, "ann bob", "--apply"), Path("count.txt").read_text()) == (0, "2")
    assert (command(capsys, "undo")[0], Path("count.txt").read_text()) == (0, "1")
    Path("count.txt").write_text("mine")
    assert (chore(capsys, "ann bob", "--apply"), Path("count.txt").read_text()) == (2, "mine")
