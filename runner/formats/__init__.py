"""Text, tables and documents: one reader of each."""

import os
from pathlib import Path

from runner.formats.documents import READERS

__all__ = ["is_document", "read_text"]


def is_document(path: str | os.PathLike[str]) -> bool:
    """Whether the name is that of a PDF, or of a Word, Excel or PowerPoint file."""
    return Path(path).suffix.lower() in READERS


def read_text(path: Path) -> str:
    r"""The whole text of a text file or a document, with "\n" line ends.

    Raises ToolError for a file that holds no readable text, and OSError as `open` does.
    """
    from runner.formats.textfile import text_blocks

    with Path(path).open("rb") as file:
        return "".join(text_blocks(file, str(path)))
