"""Keep a run as a fixture of the log format: python -m tests.support.recording RUN_FOLDER NAME"""

import argparse
import json
import re
import shutil
import sys
from pathlib import Path

from runner.steplog.events import FORMAT

RECORDED = Path(__file__).parents[1] / "history/recorded"
_LOCAL_PATH = re.compile(
    rb"(?<![\w./-])/(?:home|Users|root|tmp|var|opt|usr|mnt|work\w*)/[^\s\"\\]*"
)


def local_paths(folder):
    """Whatever in a run's log and snapshots looks like a path on somebody's machine."""
    files = [folder / "steps.jsonl", *folder.glob("snapshots/*")]
    texts = (file.read_bytes().replace(b"\\n", b"\n") for file in files)
    return sorted({found for text in texts for found in _LOCAL_PATH.findall(text)})


def keep(run, target):
    """Copies the log and the snapshots. Only the places that the first line names are changed."""
    first, rest = (run / "steps.jsonl").read_bytes().split(b"\n", 1)
    started = json.loads(first)
    if started["workspace"] or b'"out": "' in rest:
        sys.exit("Record the run without --workspace, and resume it without --out.")
    source = started["goal"]["source"]
    started["goal"] |= {"source": source and Path(source).name, "folder": "."}
    started |= {"out": None, "mcp_config": None}
    if target.exists():
        sys.exit(f"{target} exists. Choose another name.")
    private = shutil.ignore_patterns("origins.json", "applied.json")
    shutil.copytree(run / "snapshots", target / "snapshots", ignore=private)
    (target / "steps.jsonl").write_bytes(json.dumps(started).encode() + b"\n" + rest)
    if found := local_paths(target):
        shutil.rmtree(target)
        sys.exit(f"Not kept: the run names {found[0].decode(errors='replace')}. Record another.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("name")
    arguments = parser.parse_args()
    keep(arguments.run, RECORDED / f"format-{FORMAT}" / arguments.name)
