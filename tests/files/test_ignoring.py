import random
import shutil
import subprocess

import pytest

from runner.files.ignoring import visible_entries
from runner.sandbox.workspace import Workspace
from tests.support.parts import require

RULES = [
    "*.log", "!keep.log", "build/", "/a", "a/b", "**/b/*.txt", "!a/", "b/*", "!b/c.txt", "*", "!*/",
    "!*.txt", "# note", "", "c.txt ", "[ab]", "build/**", "!build/a", "\\",
]  # fmt: skip


@pytest.mark.parametrize("seed", range(30))
def test_visible_files_are_those_that_git_sees(tmp_path, seed):
    require(shutil.which("git"), "git")
    (root := tmp_path / "project").mkdir()
    subprocess.run(["git", "init", "-q", root], check=True)
    chance = random.Random(seed)
    for folder in (".", "a", "a/b", "b", "build", "build/a"):
        (root / folder).mkdir(exist_ok=True)
        for name in ("c.txt", "x.log", "keep.log"):
            (root / folder / name).touch()
    for name in (".gitignore", "a/.gitignore", ".git/info/exclude"):
        (root / name).write_text("\r\n".join(chance.sample(RULES, 3)), encoding="utf-8-sig")
    line = ["git", "-c", "core.excludesFile=", "ls-files", "--others", "--exclude-standard"]
    expected = subprocess.check_output(line, cwd=root, text=True).split()
    entries = visible_entries(Workspace(root, own_folder=True))
    assert sorted(entry.path for entry in entries if entry.kind == "file") == sorted(expected)
