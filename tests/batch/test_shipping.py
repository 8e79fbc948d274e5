import os
from pathlib import Path

import pytest

from runner.batch import shipping
from runner.batch.records import RowJob
from runner.batch.sheet import Manifest
from runner.batch.shipping import pack, unpack
from runner.errors import SetupError
from runner.goal.loader import load_template
from tests.batch.helpers import write_batch
from tests.support.running import play
from tests.support.scripted import action


def test_a_run_too_large_to_return_still_returns_its_log(monkeypatch):
    write = action("write_file", path="new.txt", content="small")
    result, _ = play([write, action("finish", answer="Done.")])
    (result.workspace / "new.txt").write_bytes(os.urandom(200_000))
    monkeypatch.setattr(shipping, "MAX_RETURN_BYTES", 100_000)
    data, left = shipping.pack_run(result.log.parent)
    unpack(data, Path("back"), 100_000)
    assert left == "files"
    assert Path("back/steps.jsonl").read_bytes() == result.log.read_bytes()
    assert not Path("back/files/new.txt").exists()


def test_an_input_too_large_to_send_spoils_only_its_row(monkeypatch):
    Path("small").write_text("x")
    Path("large").write_text("x" * 11)
    write_batch(["large", "small"], inputs=["${{ code }}"])
    monkeypatch.setattr(shipping, "MAX_ARCHIVE_BYTES", 10)
    manifest = Manifest(load_template("goal.yaml"), Path("rows.csv"), {}, exclude=[], travels=True)
    assert list(manifest.sheet.awaited().values()) == [2]
    assert '"large" is over' in next(manifest.sheet.rows).outcome.reason


def test_a_recipe_and_a_python_check_travel_with_what_they_import():
    Path("rules/lib").mkdir(parents=True)
    Path("rules/lib/limits.py").write_text("MOST = 3\n")
    Path("rules/unused.py").touch()
    Path("rules/mine.py").write_text("from lib import limits\ndef fits(workspace, answer): ...\n")
    Path("steps.recipe.yaml").write_text("calls: []\n")
    write_batch("a", recipe="steps.recipe.yaml", checks=[{"python": "rules/mine.py:fits"}])
    shipment = shipping.Shipper([]).ship(load_template("goal.yaml").resolve({"code": "a"}))
    job = RowJob("batch", "key", 1, "ticket", shipment.record, list(shipment.archives))
    goal = shipping.unship(job, Path("far").resolve(), lambda name: pack(shipment.archives[name]))
    assert (goal.folder / goal.recipe).read_text() == "calls: []\n"
    [check] = goal.check_files
    assert goal.checks[0].python.endswith("/mine.py:fits") and "far" in check.parts
    assert {file.name for file in check.parent.rglob("*.py")} == {"mine.py", "limits.py"}


def test_an_archive_lands_inside_its_folder_and_whole_or_not_at_all():
    Path("a").write_text("content")
    data = pack({"../out.txt": Path("a")})
    for damaged, limit in ((data[:-30], 100), (data, 3)):
        with pytest.raises(SetupError):
            unpack(damaged, Path("depot/archive"), limit)
    assert not list(Path("depot").iterdir())
    unpack(data, Path("depot/archive"), 100)
    assert list(Path("depot").rglob("out.txt")) == [Path("depot/archive/out.txt")]
