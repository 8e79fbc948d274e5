import os
import random
import shutil
from contextlib import suppress

import pytest

from runner.files.copies import Copy, Merge
from runner.files.paths import Area


def meddle(root, seed, tag):
    """Random work in a folder. Returns the texts that it wrote."""
    chance, written = random.Random(seed), []
    for step in range(12):
        one, two = (root.joinpath(*chance.choices("abc", k=chance.randint(1, 2))) for _ in "12")
        with suppress(OSError):
            match chance.choice(["write", "write", "mkdir", "remove", "move", "mode"]):
                case "write":
                    one.write_text(f"{tag}{step:02}")
                    os.utime(one, (7, 7))  # Alike in size and time, as if from an archive.
                    written.append(f"{tag}{step:02}")
                case "mkdir":
                    one.mkdir(parents=True)
                case "remove":
                    shutil.rmtree(one) if one.is_dir() else one.unlink()
                case "move":
                    one.rename(two)
                case "mode":
                    one.chmod(0o700)
    return written


def state(root):
    return {
        str(path.relative_to(root)): (path.is_file() and path.read_text(), path.stat().st_mode)
        for path in root.rglob("*")
    }


def texts(root):
    return {text for text, _ in state(root).values() if text}


@pytest.mark.slow
@pytest.mark.parametrize("user_works_too", [False, True])
def test_merge_repeats_the_work_and_loses_nothing_of_either_side(tmp_path, user_works_too):
    for seed in range(60):
        (root := tmp_path / f"root{seed}").mkdir()
        meddle(root, f"start{seed}", "s")
        copy = Copy(Area(root), tmp_path / f"copy{seed}", mounts=False)
        merge = Merge(copy, lambda _: False)
        written = meddle(copy.area.root, f"command{seed}", "c")
        written += meddle(root, f"user{seed}", "u") if user_works_too else []
        must_survive = (texts(root) | texts(copy.area.root)) & set(written)
        merge.compare()
        merge.apply()
        assert must_survive <= texts(root), seed
        assert user_works_too or state(root) == state(copy.area.root), seed
