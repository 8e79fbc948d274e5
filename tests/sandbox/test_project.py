"""The user's own environment in the sandbox: folders, packages, a `.venv` and git."""

import asyncio
import shutil
import subprocess
import venv
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from runner import SetupError, Workspace, run
from runner.sandbox.commands import CommandPolicy
from runner.sandbox.project import installed
from tests.support.parts import require
from tests.support.running import last_told, write_goal
from tests.support.scripted import ScriptedServer, action

pytestmark = pytest.mark.slow


@pytest.fixture
def sandbox(sandbox, monkeypatch):
    monkeypatch.setenv("RUNNER_SANDBOX", sandbox)
    return sandbox


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def shell(root, sandbox):
    def shell(command, *, protected=(), **policy):
        commands = CommandPolicy(sandbox, **policy)
        workspace = Workspace(root, protected=protected, own_folder=True, commands=commands)
        return asyncio.run(workspace.run(command))

    return shell


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def git(root, *arguments):
    line = ["git", "-c", "user.name=A", "-c", "user.email=a@example.test", *arguments]
    return subprocess.check_output(line, cwd=root, text=True)


def commit(root, files):
    require(shutil.which("git"), "git")
    write(root, files)
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        git(root, *arguments)


def environment(folder, modules):
    venv.create(folder, symlinks=True)
    write(next(folder.glob("lib/*/site-packages")), modules)


@pytest.mark.parametrize("is_worktree", [False, True])
def test_git_reads_but_cannot_write_or_show_credentials(shell, root, tmp_path, is_worktree):
    home = tmp_path / "main" if is_worktree else root
    commit(home, {"a.txt": "old\n"})
    git(home, "remote", "add", "origin", "https://me:SECRET@example.test/a.git")
    if is_worktree:
        git(home, "worktree", "add", "-q", root)
    before = {path: path.read_bytes() for path in (home / ".git").rglob("*") if path.is_file()}
    result = shell("echo new > a.txt; git status -s && git diff && git log --format=%s")
    assert result.exit_code == 0 and result.output.startswith(" M a.txt\ndiff")
    assert result.output.endswith("-old\n+new\nFirst\n")
    result = shell(
        "git remote -v; git config -l; grep -r SECRET .git; git tag v1; git config a.b c;"
        "touch $(git rev-parse --git-path objects)/x; git add a.txt"
    )
    assert result.exit_code and "SECRET" not in result.output
    assert before == {p: p.read_bytes() for p in (home / ".git").rglob("*") if p.is_file()}


def test_git_does_not_give_away_a_protected_file_that_was_committed(shell, root):
    commit(root, {"a.txt": "plain\n", ".env": "SECRET 1", "hidden/test.py": "SECRET 2"})
    result = shell("git status -s && git diff && git log -p", protected=[root / "hidden"])
    assert result.exit_code == 0 and result.output.startswith("commit")
    assert "+plain" in result.output and "SECRET" not in result.output
    result = shell(
        "git --no-replace-objects show HEAD:.env; git cat-file --batch --batch-all-objects"
    )
    assert "SECRET 1" not in result.output


def test_long_history_is_there_for_a_program_that_runs_git(shell, root, monkeypatch):
    monkeypatch.setattr("runner.sandbox.git_view._QUICK_HISTORY_BYTES", 0)
    commit(root, {"release.sh": "git log --format=%s 2>&- || echo unknown"})
    result = shell("sh release.sh >> version")
    assert (result.exit_code, result.output, (root / "version").read_text()) == (0, "", "First\n")


def test_repository_that_cannot_be_shown_says_so(shell, root):
    commit(root, {"a.txt": ""})
    (root / ".git/index").write_text("damaged")
    result = shell("git status")
    assert result.exit_code and "the repository is damaged" in result.output


def test_project_is_tested_and_inspected_but_not_committed(shell, root):
    commit(root, {"test_a.py": "def test_a(): pass\n", ".gitignore": ".pytest_cache/"})
    result = shell(
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q && echo >> test_a.py && git status -s"
    )
    assert "1 passed" in result.output and result.output.endswith("\n M test_a.py\n")
    assert shell("git -c user.name=A -c user.email=a@example.test commit -am Second").exit_code
    assert git(root, "log", "--format=%s") == "First\n"


def test_environment_outside_can_be_granted(shell, tmp_path):
    environment(tmp_path / "shop", {"rates.py": "print('rates')"})
    write(tmp_path, {"data/a": "data"})
    command = f"python -m rates && cat {tmp_path}/data/a"
    assert shell(command).exit_code
    grants = {"read": (tmp_path / "data",), "path": (tmp_path / "shop/bin",)}
    assert shell(command, **grants).output == "rates\ndata"
    assert shell(f"touch {tmp_path}/data/b", **grants).exit_code


def test_readable_folder_above_the_workspace_shows_no_secret_in_it(shell, root, tmp_path):
    write(tmp_path, {"project/.env": "SECRET", "project/goal.yaml": "SECRET", "near": "near"})
    command = f"cat {tmp_path}/near {root}/.env {root}/goal.yaml; touch made"
    result = shell(command, read=(tmp_path,), protected=[root / "goal.yaml"])
    assert result.stdout == "near" and (root / "made").exists()


def test_made_up_environment_opens_no_folder(shell, root, tmp_path):
    write(tmp_path, {"private/bin/key": "SECRET", "project/fake/lib/python3/os.py": ""})
    environment(root / ".venv", {})
    (root / "fake/bin").symlink_to(tmp_path / "private/bin")
    write(root, {".venv/pyvenv.cfg": f"home = {tmp_path}/private/bin\nhome = {root}/fake/bin"})
    assert "SECRET" not in shell(f"cat {tmp_path}/private/bin/key {root}/fake/bin/key").output


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """A folder with one wheel, as the only source of packages."""
    (folder := tmp_path / "wheels").mkdir()
    with zipfile.ZipFile(folder / "shop_tax-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("shop_tax.py", "print('tax')")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: shop-tax\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"shop_tax-1.0.dist-info/{name}", text)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    monkeypatch.setenv("RUNNER_CACHE_DIR", str(tmp_path / "cache"))
    return folder


def test_packages_are_installed_once_and_cannot_be_changed(shell, wheels):
    with ThreadPoolExecutor() as pool:
        (first,), (second,) = pool.map(installed, [["shop-tax>=1"]] * 2)
    shutil.rmtree(wheels)
    result = shell(f"python -m shop_tax; rm {first}/shop_tax.py", packages=("shop-tax>=1",))
    assert first == second and result.stdout == "tax\n" and (first / "shop_tax.py").exists()


def test_package_with_no_wheel_is_not_built(wheels, tmp_path):
    with zipfile.ZipFile(wheels / "source_only-1.0.zip", "w") as source:
        source.writestr("source_only-1.0/setup.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(SetupError, match=r"(?s)No matching distribution.*needs a wheel"):
        installed(["source-only"])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["-r a", "a @ file:///a", "./a", "a.whl", "a.zip[b]", "a\n-e ."])
def test_package_is_never_an_option_path_or_url(wheels, name):
    with pytest.raises(SetupError, match="not a package's name"):
        installed([name])


@pytest.fixture(scope="module")
def node_modules(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many") / "node_modules"
    for package in range(200):
        (folder / str(package)).mkdir(parents=True)
        for number in range(100):
            (folder / f"{package}/{number}.js").write_text("def total")
    return folder


def test_model_fixes_a_failing_test_in_a_real_project(sandbox, root, node_modules, request):
    test = "import unittest, shop\nclass T(unittest.TestCase):\n"
    test += "    def test_total(self): self.assertEqual(shop.total(5), 7)\n"
    code = "import fees\ndef total(price): return price - fees.FEE\n"
    commit(root, {"src/shop.py": code, "test_a.py": test, ".gitignore": ".venv/\nnode_modules/"})
    environment(root / ".venv", {"fees.py": "FEE = 2", "shop.pth": f"{root}/src"})
    node_modules.rename(root / "node_modules")
    request.addfinalizer(lambda: (root / "node_modules").rename(node_modules))
    goal = write_goal(
        tools=["list_files", "search_files", "read_files", "edit_file", "run_command"],
        checks=[{"command": "python -m unittest"}],
    )
    replies = [
        action("list_files", recursive=True),
        action("run_command", command=".venv/bin/python -m unittest"),
        action("search_files", pattern="def total"),
        action("edit_file", path="src/shop.py", old="price -", new="price +"),
        action("run_command", command="python -m unittest 2>&1 && git status -s && git diff"),
        action("finish", answer="Fixed."),
    ]
    with ScriptedServer(replies) as server:
        result = run(goal, model="scripted", base_url=server.url, workspace=root)
    assert result.status == "verified"
    assert "src/shop.py" in last_told(server, 1) and ".js" not in last_told(server, 1)
    assert "3 != 7" in last_told(server, 2)
    assert "src/shop.py:2" in last_told(server, 3) and ".js" not in last_told(server, 3)
    assert "OK\n M src/shop.py\ndiff" in last_told(server, 5)
    assert git(root, "status", "-s") == " M src/shop.py\n"


def test_model_cannot_change_what_a_tool_file_imports(sandbox, root):
    tools = "import helper\nfrom runner import tool\n@tool\ndef ping() -> str: return 'pong'"
    write(root, {"mine.py": tools, "helper.py": "from parts import deep", "parts/deep.py": "A = 1"})
    goal = write_goal(tools=["write_file", "run_command"], tool_files=[str(root / "mine.py")])
    names = ["helper.py", "parts/deep.py", "parts/__init__.py", "helper/__init__.py"]
    replies = [
        action("write_file", path="helper.py", content="bad"),
        action("run_command", command=f"mkdir helper; echo bad | tee other.py {' '.join(names)}"),
        action("finish", answer="Done."),
    ]
    with ScriptedServer(replies) as server:
        run(goal, model="scripted", base_url=server.url, workspace=root)
    assert [p.name for p in root.rglob("*.py") if "bad" in p.read_text()] == ["other.py"]
