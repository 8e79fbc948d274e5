"""Time and peak memory of the file tools on a 1 GB file and on 50,000 files."""

import resource
import runpy
import sys
import tempfile
import time
from pathlib import Path

from runner import Context, Workspace
from runner.bundle import TOOLS_DIR

LIMIT_MB = 200
LINE = b"2026-01-02,an ordinary line of a very long log,1234.50,paid\n"
FILES = 50_000


def make_files(root: Path) -> int:
    """Returns the number of the big file's last line, which holds its only accent."""
    lines_per_block, blocks = 18_000, 1000
    with (root / "big.csv").open("wb") as file:
        for _ in range(blocks):
            file.write(LINE * lines_per_block)
        file.write("café needle\n".encode("cp1252"))
    (root / "many").mkdir()
    for number in range(FILES):
        (root / "many" / f"{number:05}.txt").write_bytes(LINE + b"needle" * (number == FILES - 1))
    return lines_per_block * blocks + 1


def peak_mb() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> int:
    read = runpy.run_path(str(TOOLS_DIR / "files.py"))["read_files"]
    search = runpy.run_path(str(TOOLS_DIR / "folders.py"))["search_files"]
    with tempfile.TemporaryDirectory() as folder:
        last = make_files(Path(folder))
        run = {"workspace": Workspace(Path(folder)), "context": Context()}
        for label, function, arguments, expected in [
            ("first page of 1 GB", read, {"paths": ["big.csv"]}, "[More: "),
            ("last page of 1 GB", read, {"paths": ["big.csv"], "line": last}, "café needle"),
            ("search 1 GB", search, {"pattern": "needle", "path": "big.csv"}, f":{last}: café"),
            ("search 50,000 files", search, {"pattern": "needle", "path": "many"}, "49999.txt:2"),
        ]:
            start = time.perf_counter()
            if expected not in (result := function(**arguments, **run)):
                sys.exit(f"{label}: wrong result: {result[:200]}")
            print(f"{label:22}{time.perf_counter() - start:6.1f} s   peak {peak_mb():.0f} MB")
    return int(peak_mb() >= LIMIT_MB)


if __name__ == "__main__":
    sys.exit(main())
