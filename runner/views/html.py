"""Self-contained pages, on which text from users, models and tools stays text."""

import base64
import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from runner.errors import SetupError
from runner.views.terminal import duration, safe
from runner.wording import counted

if TYPE_CHECKING:
    from jinja2 import Environment


def render(template_name: str, /, **values: object) -> str:
    """Markup in the values is escaped, and control and reordering characters are written out."""
    return safe(_environment().get_template(template_name).render(values))


def write_page(path: Path, html: str) -> None:
    """Write the whole page or, on any failure, leave the file as it was."""
    try:
        if path.is_dir():
            raise SetupError(f"{path} is a folder. Name a file, such as {path / 'page.html'}.")
        if path.exists() and not path.is_file():
            # A pipe or a device, such as /dev/stdout, must not be replaced.
            path.write_text(html, encoding="utf-8")
        else:
            _replace(Path(os.path.realpath(path)), html)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SetupError(
            f"{path}: cannot write the page: {error.strerror}. Name another file."
        ) from error


def _replace(path: Path, html: str) -> None:
    if not path.parent.exists():
        path.parent.mkdir(parents=True)
    draft = path.with_name(f".page-{os.urandom(4).hex()}")
    try:
        draft.write_bytes(html.encode())
        with suppress(FileNotFoundError):
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        counted=counted, duration=duration, thousands="{:,}".format, script_hash=_script_hash
    )
    return environment


def _script_hash(script: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
