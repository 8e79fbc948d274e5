"""File tools for smolagents, with the names and arguments of ours, in the current folder."""

import re
from pathlib import Path

from smolagents import tool


def _inside(path: str) -> Path:
    found = Path(path).resolve()
    if not found.is_relative_to(Path.cwd()):
        raise ValueError(f"{path} is outside the working folder. Use a relative path.")
    return found.relative_to(Path.cwd())


def _read(path: str) -> str:
    return _inside(path).read_text("utf-8", errors="replace")


def _files(folder: Path) -> list[str]:
    return sorted(path.as_posix() for path in folder.rglob("*") if path.is_file())


@tool
def list_files(path: str = ".") -> str:
    """List the files in a folder and the folders within it, one a line.

    Args:
        path: The folder; the working folder by default.
    """
    if not _inside(path).is_dir():
        raise ValueError(f"{path} is not a folder.")
    return "\n".join(_files(_inside(path))) or "The folder is empty."


@tool
def read_files(paths: list[str]) -> str:
    """Read the text of files.

    Args:
        paths: The files to read.
    """
    if isinstance(paths, str):
        paths = [paths]
    if len(paths) == 1:  # With no heading, so that code can use the text as it is.
        return _read(paths[0])
    return "\n".join(f"--- {path} ---\n{_read(path)}" for path in paths)


@tool
def write_file(path: str, content: str, append: bool = False) -> str:
    """Write a file, or add to its end with append.

    Args:
        path: The file to write.
        content: The text.
        append: Add to the end instead of replacing.
    """
    target = _inside(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    kept = _read(path) if append and target.exists() else ""
    if kept and not kept.endswith("\n") and not content.startswith("\n"):
        kept += "\n"
    target.write_text(kept + content, "utf-8")
    return f"Added to {path}." if append else f"Wrote {path}."


@tool
def append_line(path: str, line: str) -> str:
    """Add a line to the end of a file.

    Args:
        path: The file to add to.
        line: The text of the line.
    """
    return str(write_file(path, line.strip("\n") + "\n", append=True))


@tool
def edit_file(path: str, old: str, new: str) -> str:
    """Replace the text old with new in a file.

    Args:
        path: The file to edit.
        old: The text to replace, which must occur once.
        new: The text to put in its place.
    """
    text = _read(path)
    if text.count(old) != 1:
        raise ValueError(f"old occurs {text.count(old)} times in {path}; it must occur once.")
    _inside(path).write_text(text.replace(old, new), "utf-8")
    return f"Edited {path}."


@tool
def search_files(pattern: str) -> str:
    """Find the lines and file names that match a text or regex.

    Args:
        pattern: The text or regex.
    """
    try:
        search = re.compile(f"{re.escape(pattern)}|{pattern}", re.IGNORECASE).search
    except re.error:
        search = re.compile(re.escape(pattern), re.IGNORECASE).search
    found = []
    for path in _files(Path()):
        found += [path] if search(path) else []
        lines = enumerate(_read(path).splitlines(), 1)
        found += [f"{path}:{number}: {line}" for number, line in lines if search(line)]
    return "\n".join(found) or "No match."


@tool
def move_file(source: str, destination: str) -> str:
    """Move or rename a file.

    Args:
        source: The file to move.
        destination: Its new path, or a folder.
    """
    target = _inside(destination)
    if destination.endswith("/") or target.is_dir():
        target /= _inside(source).name
    target.parent.mkdir(parents=True, exist_ok=True)
    _inside(source).rename(target)
    return f"Moved {source} to {target}."


@tool
def delete_file(path: str) -> str:
    """Delete a file.

    Args:
        path: The file to delete.
    """
    _inside(path).unlink()
    return f"Deleted {path}."


TOOLS = {
    each.name: each
    for each in (
        list_files,
        read_files,
        write_file,
        edit_file,
        append_line,
        search_files,
        move_file,
        delete_file,
    )
}
