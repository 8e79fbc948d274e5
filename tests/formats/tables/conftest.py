from contextlib import ExitStack
from pathlib import Path

import pytest

from runner.formats.tables import Tables


@pytest.fixture
def tables(tmp_path):
    """Writes the files that it is given, and opens them as tables."""
    with ExitStack() as stack:

        def opened(files, **options):
            for name, content in files.items():
                path = tmp_path / name
                path.parent.mkdir(parents=True, exist_ok=True)
                if isinstance(content, Path):
                    content = content.read_bytes()
                if content is not None:
                    path.write_bytes(content if isinstance(content, bytes) else content.encode())
            return stack.enter_context(Tables(tmp_path, list(files), **options))

        yield opened
