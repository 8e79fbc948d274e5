"""What batches keep in the runs folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from runner.errors import SetupError
from runner.steplog.folders import make_private_folder


class BatchFolder:
    def __init__(self, runs_dir: Path) -> None:
        self.runs_dir = runs_dir.resolve()
        self.home = self.runs_dir / ".batches"
        self.shipped_files = self.home / "files"
        try:
            make_private_folder(self.home)
            self.mark = self._mark()
            """The same for every process that reaches this folder, and for no other."""
        except OSError as error:
            raise SetupError(
                f"{runs_dir}: cannot keep runs here: {error.strerror}. Name another --runs-dir."
            ) from None

    def _mark(self) -> str:
        file = self.home / "mark"
        with FileLock(self.home / "mark.lock"):
            if not file.exists() or not file.stat().st_size:
                file.write_text(os.urandom(8).hex())
            return file.read_text()

    @contextmanager
    def sole_submitter(self, name: str) -> Iterator[None]:
        try:
            held = FileLock(self.home / f"{name}.lock").acquire(timeout=0)
        except Timeout:
            raise SetupError(
                "Another process is running this batch. Wait for it to end, or stop it."
            ) from None
        with held:
            yield
