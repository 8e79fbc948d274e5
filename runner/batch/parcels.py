"""Files as they travel through the database: a ZIP archive, which can hold no link."""

import io
import shutil
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from runner.errors import SetupError

Files = Mapping[str, Path]
"""Files and folders, by their names in the parcel."""


def size_of(files: Files) -> int:
    return sum(path.stat().st_size for path in files.values() if path.is_file())


def pack(files: Files) -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(
        data, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    ) as archive:
        for name, path in files.items():
            archive.write(path, name.encode(errors="replace").decode())
    return data.getvalue()


def unpack(data: bytes, target: Path, limit: int) -> None:
    """Make the folder `target`, whole or not at all. Nothing lands outside it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = Path(tempfile.mkdtemp(prefix=".partial-", dir=target.parent))
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > limit:
                raise SetupError(f"The files of {target.name} are over {limit >> 20} MB.")
            for member in archive.infolist():
                # `extract` drops roots and "..", and stops at the declared size.
                path = Path(archive.extract(member, partial))
                if not member.is_dir() and (mode := member.external_attr >> 16 & 0o777):
                    path.chmod(mode | stat.S_IRUSR)
        partial.rename(target)
    except (OSError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError) as error:
        if not target.is_dir():  # Or another process was first.
            raise SetupError(f"Cannot unpack the files of {target.name}: {error}.") from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)
