"""The command works once installed, away from the checkout, and beside a user's own code."""

import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from tests.support.parts import require
from tests.support.running import ROOT, cli, events, model_flags, write_goal
from tests.support.scripted import ScriptedServer, action

pytestmark = [pytest.mark.timeout(600), pytest.mark.slow]

SOLUTION = [
    "```sql save_as=totals.csv\nSELECT region, sum(amount) AS total FROM sales GROUP BY 1\n```",
    "```python\nwrite_table(read_table('totals.csv'), 'totals.xlsx')\n```",
    action("finish", answer="Done."),
]


def call(*command, expect=0, **options):
    away = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, capture_output=True, text=True, env=away, **options)
    assert done.returncode == expect, done.stdout + done.stderr
    return done


def pip(*arguments):
    call(sys.executable, "-m", "pip", "--disable-pip-version-check", "-q", *arguments)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the working tree, so that what is not yet committed is tested too."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("runner", "tools", "goals", "tests", "benchmarks", "docs"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", "--no-deps", "--wheel-dir", folder, source)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def python(wheel, tmp_path_factory):
    """An environment with the newest versions that the project allows, as a new user gets."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    python = folder / "bin" / "python"
    pip("--python", python, "install", "--no-compile", f"{wheel}[documents]", "pytest")
    return python


@pytest.fixture
def git_url(source):
    require(shutil.which("git"), "needs git")
    settings = ["user.name=Test", "user.email=test@example.org", "commit.gpgsign=false"]
    git = ["git", *(word for setting in settings for word in ("-c", setting))]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        call(*git, *arguments, cwd=source)
    return f"git+{source.as_uri()}"


def test_wheel_has_one_top_level_package_and_every_file_of_the_product(wheel, source):
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    homes = {"runner": "", "tools": "runner/bundled/", "goals": "runner/bundled/"}
    assert packed == {
        home + path.relative_to(source).as_posix()
        for folder, home in homes.items()
        for path in (source / folder).rglob("*")
        if path.is_file()
    }


@pytest.mark.parametrize("origin", ["wheel", "git_url"])
def test_installed_command_runs_a_bundled_example(origin, python, request):
    target, runner = request.getfixturevalue(origin), python.with_name("runner")
    pip("--python", python, "uninstall", "--yes", "goal-runner")
    assert not runner.exists()
    pip("--python", python, "install", "--no-compile", target)
    # A user's own `tools` folder must not be taken for ours.
    Path("tools").mkdir()
    Path("tools/files.py").write_text("raise SystemExit('the wrong tools')")

    with ScriptedServer(SOLUTION) as server:
        done = call(
            runner,
            "run",
            "starter",
            "--no-cross-check",
            "--json",
            "--out",
            "out",
            *model_flags(server),
        )

    assert json.loads(done.stdout)["status"] == "verified"
    assert "North,16.75" in Path("out/totals.csv").read_text()
    assert json.loads(done.stdout)["changes"]["created"] == ["totals.csv", "totals.xlsx"]
    home = call(python, "-c", "import runner; print(runner.__file__)").stdout.strip()
    assert Path(home).is_relative_to(python.parents[1])
    assert "[local]" in call(runner, "run", "starter", expect=2).stderr


def test_each_promised_format_works_on_the_newest_versions(python, source):
    tests = "tests/formats/test_promised_formats.py"
    call(python, "-m", "pytest", "-q", "--noconftest", tests, cwd=source)


TOOL_THAT_LISTS_IMPORTS = '''
import sys

from runner import tool


@tool
def imported() -> list:
    """Lists the heavy libraries that are loaded."""
    return [name for name in ("duckdb", "mcp", "pandas") if name in sys.modules]
'''


def test_a_goal_with_no_table_imports_no_heavy_library():
    Path("mine.py").write_text(TOOL_THAT_LISTS_IMPORTS)
    goal = write_goal(tool_files=["mine.py"], files={"notes.txt": "A line.\n" * 100})
    with ScriptedServer([action("imported"), action("finish", answer="Done.")]) as server:
        done = cli("run", goal, "--json", *model_flags(server))

    (result,) = events(json.loads(done.stdout)["log"], "call_finished")
    assert result["output"] == "[]"
