"""Self-contained pages, on which text from users, models and tools stays text."""

import base64
import hashlib
import os
from contextlib import suppress
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from runner.atomic import replacing
from runner.errors import SetupError
from runner.views.terminal import LONGEST_HIGHLIGHTED, duration, safe
from runner.wording import counted

if TYPE_CHECKING:
    from jinja2 import Environment


_HIGHLIGHTED_CHARACTERS = 300_000
_TOKEN_KINDS = {
    "Comment": "comment",
    "Keyword": "keyword",
    "Operator.Word": "keyword",
    "Literal.String": "string",
    "Literal.Number": "figure",
    "Name.Builtin": "builtin",
    "Name.Function": "builtin",
}


class Highlighter:
    """Splits programs into runs of one kind of token. Lexing is slow, so a page has a budget."""

    def __init__(self) -> None:
        self._left = _HIGHLIGHTED_CHARACTERS

    def __call__(self, code: str, language: str | None) -> list[tuple[str, str]]:
        from pygments.lexers import get_lexer_by_name
        from pygments.util import ClassNotFound

        if language and len(code) <= min(LONGEST_HIGHLIGHTED, self._left):
            self._left -= len(code)
            with suppress(ClassNotFound):
                tokens = get_lexer_by_name(language).get_tokens_unprocessed(code)
                runs = groupby(tokens, key=lambda token: _token_kind(str(token[1])))
                return [(kind, "".join(text for _, _, text in run)) for kind, run in runs]
        return [("", code)]


@cache
def _token_kind(token: str) -> str:
    return next((k for name, k in _TOKEN_KINDS.items() if token.startswith(f"Token.{name}")), "")


def render(template_name: str, /, **values: object) -> str:
    """Markup in the values is escaped, and control and reordering characters are written out."""
    return safe(_environment().get_template(template_name).render(values))


def write_page(path: Path, html: str) -> None:
    """Write the whole page or, on any failure, leave the file as it was. It is private."""
    try:
        if path.is_dir():
            raise SetupError(f"{path} is a folder. Name a file, such as {path / 'page.html'}.")
        if path.exists() and not path.is_file():
            # A pipe or a device, such as /dev/stdout, must not be replaced.
            path.write_text(html, encoding="utf-8")
        else:
            target = Path(os.path.realpath(path))
            if not target.parent.exists():
                target.parent.mkdir(parents=True)
            with replacing(target, mode=0o600, durable=False) as file:
                file.write(html.encode())
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SetupError(
            f"{path}: cannot write the page: {error.strerror}. Name another file."
        ) from error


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
