import os
from pathlib import Path

import pytest

from runner.batch import returning, shipping
from runner.batch.manifest import Manifest
from runner.batch.parcels import pack, unpack
from runner.errors import SetupError
from runner.goal.loader import load_template
from tests.batch.helpers import write_batch
from tests.support.running import play
from tests.support.scripted import action


def test_a_run_too_large_to_return_still_returns_its_log(monkeypatch):
    write = action("write_file", path="new.txt", content="small")
    result, _ = play([write, action("finish", answer="Done.")])
    (result.workspace / "new.txt").write_bytes(os.urandom(200_000))
    monkeypatch.setattr(returning, "MAX_RETURN_BYTES", 100_000)
    data, left = returning.pack_run(result.log.parent)
    unpack(data, Path("back"), 100_000)
    assert left == "files"
    assert Path("back/steps.jsonl").read_bytes() == result.log.read_bytes()
    assert not Path("back/files/new.txt").exists()


def test_an_input_too_large_to_send_spoils_only_its_row(monkeypatch):
    Path("small").write_text("x")
    Path("large").write_text("x" * 11)
    write_batch(["large", "small"], inputs=["${{ code }}"])
    monkeypatch.setattr(shipping, "MAX_PARCEL_BYTES", 10)
    manifest = Manifest(load_template("goal.yaml"), Path("rows.csv"), {}, exclude=[], travels=True)
    assert list(manifest.rows.values()) == [1]
    assert '"large" is over' in manifest.invalid[0].reason


def test_a_parcel_lands_inside_its_folder_and_whole_or_not_at_all():
    Path("a").write_text("content")
    data = pack({"../out.txt": Path("a")})
    for damaged, limit in ((data[:-30], 100), (data, 3)):
        with pytest.raises(SetupError):
            unpack(damaged, Path("depot/parcel"), limit)
    assert not list(Path("depot").iterdir())
    unpack(data, Path("depot/parcel"), 100)
    assert list(Path("depot").rglob("out.txt")) == [Path("depot/parcel/out.txt")]
