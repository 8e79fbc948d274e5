"""Which files hold credentials, by their name or their content. Nothing here uses the network."""

import io
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING

from runner.errors import SetupError, ToolError
from runner.files.inputs import is_private
from runner.files.paths import Area, Protected, ancestors, cache_folder, quoted

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

_FOLDERS = (".aws", ".azure", ".gnupg", ".kube", ".ssh")
_DOCKER_LOGIN = [".docker", "config.json"]  # A project's `.docker` holds ordinary files too.
_FILES = re.compile(
    r"""(?ix)
      [._]netrc | \.(envrc|npmrc|pypirc|pgpass|my\.cnf|git-credentials|htpasswd|s3cfg|boto)
    | \.(dockercfg|vault-token|\w+_history|flaskenv|renviron|dev\.vars) | kubeconfig | rclone\.conf
    | (?!(example|sample|template)\.).*\.env(\.txt)? | \.env[-_](?!example|sample|template).*
    | env\.(local|prod|production) | kaggle\.json | cookies\.txt | wp-config\.php
    | \.?(credentials|secrets?)(\.(?!example|sample|template)\w+)?\.(json|ya?ml|toml|ini)
    | (client_secret|service.?account).*\.json | (master|secret)\.key
    | id_(rsa|dsa|ecdsa|ed25519)(_sk)? | .*\.(p12|pfx|ppk|jks|keystore|kdbx|tfstate)
    | .*accesskeys\.csv | (.*\ )?passwords\.(txt|csv|xlsx?|docx?)
    | credentials | (credentials|password|secrets?|token)\.txt | (.*[-_.])?api[-_]?keys?(\.txt)?
    """
)
# What marks a second copy of a file: `id_rsa.bak`, `.env copy`, `credentials (1).json`.
_SPARE = re.compile(r"(?i)(~|\.(bak|backup|old|orig|save))$|( \(\d+\)|( -)? copy( \d+)?)(?=\.|$)")
# Other people's code, whose sample keys are public.
_LIBRARIES = {"node_modules", "site-packages", "__pycache__"}
_DATA = re.compile(r"(?i)\.(csv|tsv|json|jsonl|ndjson|log|txt|md|eml|xml|html?|xlsx|ods|docx|pptx)")
_OFFICE_TEXT = re.compile(
    r"xl/sharedStrings\.xml|word/document\.xml|content\.xml|ppt/slides/\w+\.xml"
)

_NAMED = 20
_SEARCHED_BYTES = 100 * 1024**2
_FIRST_BYTES = 64 * 1024
_BLOCK_BYTES = 4 * 1024**2
_LONGEST_KEY = 16 * 1024

_WORD = re.compile(rb"[\w+-]{20,}")
_AS_WORDS = bytes(ord("x" if _WORD.match(bytes([byte]) * 20) else " ") for byte in range(256))
_MOST_WORDS = 2000
# Words and short numbers with marks between them, as in the names of files and variables.
_NAME_PART = rb"(?:[A-Za-z]{0,29}|[0-9a-z]{1,12})"
_NAME_LIKE = re.compile(rb"(?:%s[_+-])*+%s" % (_NAME_PART, _NAME_PART))
_HEXADECIMAL = re.compile(rb"[0-9a-fA-F-]+")
_URL_PASSWORD = re.compile(rb"://[^\s:/@]{0,100}:[^\s/@]{1,200}@")
_ASSIGNED_PASSWORD = re.compile(rb"""passw(or)?d["']?[ \t]{0,4}[:=][ \t]{0,4}\S{10}""")
# The header of what a browser or a password manager exports.
_LOGINS = re.compile(
    rb'(?i)(?=.*(user.?name|login))(\xef\xbb\xbf)?[\w "\t,;]*[,;\t]"?(login_)?password"?[,;\t\r\n]'
)


def has_credential_name(path: str) -> bool:
    """Whether the name of a file, or of a folder on the way to it, marks it as a credential."""
    names = path.split("/")
    if any(map(_is_closed_folder, names)) or names[-2:] == _DOCKER_LOGIN:
        return True
    return bool(_FILES.fullmatch(_SPARE.sub("", names[-1])))


def _is_closed_folder(name: str) -> bool:
    return is_private(name) or name.lower() in _FOLDERS


def is_credential(path: str | Path) -> bool:
    """Whether a file or a folder is one to keep from the model."""
    names = os.fspath(path).split(os.sep)  # noqa: PTH206 (several times faster, for each file)
    if has_credential_name(names[-1]) and (_is_closed_folder(names[-1]) or Path(path).is_file()):
        return True
    if names[-2:] == _DOCKER_LOGIN:
        return True
    with suppress(OSError):
        info = os.stat(path)
        if stat.S_ISREG(info.st_mode) and _LIBRARIES.isdisjoint(names):
            return _file_holds_key(os.fspath(path), (info.st_ino, info.st_size, info.st_ctime_ns))
    return False


@lru_cache(100_000)
def _file_holds_key(path: str, _version: object) -> bool:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return holds_key(file)


def holds_key(file: IO[bytes]) -> bool:
    """Whether a text, or the text of an office file, has a key, a token or a password in it."""
    start = file.read(_FIRST_BYTES)
    file.seek(0)
    if start.startswith(b"PK\x03\x04"):
        with (
            suppress(zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError),
            zipfile.ZipFile(file) as archive,
        ):
            parts = filter(_OFFICE_TEXT.fullmatch, archive.namelist())
            return any(_text_holds_key(archive.open(part)) for part in parts)
        return False
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        text = file.read(_SEARCHED_BYTES).decode("utf-16", errors="replace")
        return _text_holds_key(io.BytesIO(text.encode()))
    if b"\0" in start[:4096]:
        return False
    if _LOGINS.match(start[:300]):
        return True
    return _has_finding(start) if len(start) < _FIRST_BYTES else _text_holds_key(file)


def _text_holds_key(file: IO[bytes]) -> bool:
    block = b""
    for _ in range(_SEARCHED_BYTES // _BLOCK_BYTES):
        if not (more := file.read(_BLOCK_BYTES)):
            break
        block = block[-_LONGEST_KEY:] + more
        if _has_finding(block):
            return True
    return False


def _has_finding(text: bytes) -> bool:
    findings = _scanner().scan(text) if _is_worth_scanning(text) else []
    return any(finding.visible and finding.confidence != "low" for finding in findings)


def _is_worth_scanning(text: bytes) -> bool:
    """The detector takes half a second to load, and most folders have no word that needs it."""
    if b"@" in text and _URL_PASSWORD.search(text):
        return True
    lower = text.lower()
    if _ASSIGNED_PASSWORD.search(lower):
        return True
    if b"x" * 20 not in text.translate(_AS_WORDS):
        return False
    speaks_of_keys = any(word in lower for word in (b"key", b"token", b"secret", b"passw"))
    words = [found[0] for found in islice(_WORD.finditer(text), _MOST_WORDS)]
    return len(words) == _MOST_WORDS or any(
        speaks_of_keys if _HEXADECIMAL.fullmatch(word) else not _NAME_LIKE.fullmatch(word)
        for word in words
    )


@cache
def _scanner() -> "Scanner":
    from kingfisher_sdk import Rules, Scanner

    own_rules = Path(__file__).with_name("credential_rules.yaml")
    return Scanner(Rules([own_rules], cache_dir=cache_folder() / "credential-rules"), base64=False)


def withhold_credentials(area: Area, own: Callable[[], Collection[str]] = tuple) -> None:
    """Protect the credentials that a user's own folder now holds.

    What a run wrote itself, its `own` files, stays in its reach and in reach of `undo`.
    """
    if area.own_folder:
        _withhold(area, _entries(area), own)


def refuse_credential(area: Area, path: str, own: Callable[[], Collection[str]]) -> None:
    """For a file tool, which needs no search of the whole folder to see what has come since."""
    if area.own_folder:
        _withhold(area, [*ancestors(path), path], own)
        if area.hides(path):
            raise Protected(f"{quoted(path)} is protected and cannot be used. Leave it alone.")


def _withhold(area: Area, paths: Iterable[str], own: Callable[[], Collection[str]]) -> None:
    found = {p for p in paths if not area.is_named(p) and is_credential(f"{area.root}{os.sep}{p}")}
    if found := found.difference(area.credentials):
        found = found.difference(own())
        area.credentials = sorted({*area.credentials, *found})
        # What a link leads to is protected with it, which must not take a whole project away.
        places = (area.root / path for path in found)
        area.protect(place for place in places if place.is_file() or not place.is_symlink())


def _entries(area: Area, folder: str = ".") -> Iterator[str]:
    for path, _, name, info in area.walk(folder, recursive=False, protected=True):
        is_left_out = area.protects(path, name) and not is_private(name)
        if is_left_out or name.lower() == ".git" or name in _LIBRARIES:
            continue
        # A link is judged by its name. What it leads to is judged where that lies.
        if not stat.S_ISLNK(info.st_mode) or has_credential_name(name):
            yield path
        if stat.S_ISDIR(info.st_mode) and not _is_closed_folder(name):
            with suppress(OSError, ToolError):
                yield from _entries(area, path)


def withheld_notice(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - _NAMED:,} more" if len(paths) > _NAMED else ""
    return f"Withheld, as credentials: {', '.join(map(quoted, paths[:_NAMED]))}{more}."


def require_unneeded(withheld: Sequence[Path], others: Iterable[Path], request: str) -> None:
    """A result made from all but one file of a set would be wrong, and nobody could tell."""
    doubtful = [p for p in withheld if not p.name.startswith(".")]
    shown = list(others) if doubtful else []
    for path in doubtful:
        if _may_be_needed(path, shown, request):
            raise SetupError(
                f"{quoted(os.path.relpath(path))} seems to hold a credential, and the result may "
                "be wrong without that file. To let the model see it, name it as an input of its "
                "own. Or take the credential out, or move the file away."
            )


def _may_be_needed(path: Path, shown: Sequence[Path], request: str) -> bool:
    def is_mentioned(name: str) -> bool:
        return bool(name and re.search(rf"(?i)(?<![\w.]){re.escape(name)}(?!\w)", request))

    is_data = bool(_DATA.fullmatch(path.suffix))
    is_about_others = any(other.name in request and is_mentioned(other.name) for other in shown)
    if has_credential_name(f"{path.parent.name}/{path.name}"):
        return is_data and is_mentioned(path.name) and not is_about_others
    alike = [other for other in shown if other.suffix.lower() == path.suffix.lower()]
    if is_mentioned(path.stem if is_data else path.name) or not shown:
        return True
    if any(_are_of_a_series(path, other) for other in alike):
        return True
    if not is_data or (is_about_others and not is_mentioned(path.parent.name)):
        return False
    # Whether it is of the kind that its folder mostly holds.
    beside = [other for other in shown if other.parent == path.parent]
    return 2 * (1 + sum(other.parent == path.parent for other in alike)) > 1 + len(beside)


def _are_of_a_series(one: Path, other: Path) -> bool:
    """Whether their paths differ only in numbers, or they are tables with the same header."""
    if re.sub(r"\d+", "0", str(one)) == re.sub(r"\d+", "0", str(other)):
        return True
    if one.suffix.lower() in (".csv", ".tsv"):
        with suppress(OSError), one.open("rb") as first, other.open("rb") as second:
            return first.readline(4096).strip() == second.readline(4096).strip()
    return False
