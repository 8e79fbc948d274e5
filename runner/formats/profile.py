"""Describe a workspace for the first prompt, at one length whatever its size."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from itertools import islice
from pathlib import PurePosixPath

from runner.errors import ToolError
from runner.files.confined import Entry
from runner.files.globs import matching
from runner.files.ignoring import visible_entries
from runner.formats import is_document
from runner.formats.relevance import RequestWords, join_keys, needs
from runner.formats.sketches import ColumnSketch, Profile, TableSketch, TextSketch
from runner.formats.tables import Column, TableInfo, Tables, TextRows, has_rows, is_log, short_names
from runner.formats.tables.listings import SAMPLED_FILES, listing
from runner.formats.tables.names import DATABASES, spelled
from runner.formats.tables.notes import remarks
from runner.formats.tables.readings import Habits
from runner.formats.tables.results import type_name
from runner.formats.tables.sqlite import foreign_keys, table_titles
from runner.formats.tables.type_inference import reading_of
from runner.formats.textfile import TextFile
from runner.sandbox.workspace import Workspace
from runner.wording import counted, one_line

_SURVEYED_FILES = 20_000
_LISTED_FILES = 12
_MOST_TABLES = 40
_LIKELY = 4
_SECONDS = 10
"""After so long, no further file is looked into."""
_SAMPLE_NAMES = 4
SHOWN_WHOLE = 300
_SAMPLED_LINES = 400
_SHORTEST_PART = 200
_FEW_VALUES = 8
_SHORT_LIST = 80
_ABOUT_FILES = re.compile(
    r"(?i)\bname[ds]?\b|file ?name|source|(which|each|per|every|by) (\w+ )?file|came from"
)
_EXPLAINED = {"size": "in bytes", "text": "all that the file says"}
Sketch = list[TableSketch | TextSketch]
"""What is said of one file, or of a folder's like files."""


@dataclass
class _Part:
    forms: list[Sketch]
    """The ways to say it, from the shortest to the fullest."""
    info: TableInfo | None = None
    """Of a table, whose forms are made once the other tables are known."""
    sketch: TableSketch | None = None
    is_named: bool = False
    need: float = 0
    keys: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The references that a database declares, by column."""


def profile(
    workspace: Workspace, task: str, room: int, *, contents: bool = True, lists: bool = False
) -> Profile:
    """The files' names and, with `contents`, what they hold, in about `room` characters.

    With `lists`, a folder of other files than tables is described as the table that lists them.
    """
    ignored: list[Entry] = []
    entries = visible_entries(workspace, on_ignored=ignored.append)
    every = (entry.path for entry in entries if entry.kind != "folder")
    files = list(islice(every, _SURVEYED_FILES))
    folders: dict[str, list[str]] = defaultdict(list)
    for path in files:
        folders[path.partition("/")[0] if "/" in path else "."].append(path)
    sizes = (entry.size for entry in map(workspace.stat, files) if entry)
    are_short = len(files) <= _LISTED_FILES and all(size <= SHOWN_WHOLE for size in sizes)
    # A model that is shown every name of a series writes them all out, where it needs a pattern.
    crowded = {
        name: paths
        for name, paths in folders.items()
        if len(paths) > (_LISTED_FILES if name == "." or are_short else _SAMPLE_NAMES)
    }
    listed = [path for name, paths in folders.items() if name not in crowded for path in paths]
    if len(listed) > 3 * _LISTED_FILES:
        listed, crowded = [], {".": files}
    names = [*listed, *(f"{name}/" for name in crowded if name != ".")]
    lines = [f"Files: {', '.join(names) or ('see below' if files else 'none yet')}"]
    lines += [_folder(name, paths) for name, paths in islice(crowded.items(), _LISTED_FILES)]
    if ignored:
        hidden = ", ".join(entry.path for entry in ignored[:_LISTED_FILES])
        lines.append(f"Not described, as .gitignore hides them: {one_line(hidden, 200)}")
    if len(files) == _SURVEYED_FILES:
        lines.append(f"Only the first {_SURVEYED_FILES:,} files were counted.")
    found = Profile("\n".join(lines)[: max(room, _SHORTEST_PART)])
    # A hidden file is more often a setting, or a secret of a kind that no rule knows, than data.
    quotable = [path for path in files if "/." not in f"/{path}"]
    parts = _parts(workspace, quotable, task, are_short, lists) if contents else []
    _sketch_tables(parts, task)
    dated = replace(found, today=date.today().isoformat())
    found = replace(dated, parts=_within(parts, room - len(dated.text)))
    has_dates = any(column.type in ("date", "timestamp") for column in found.columns)
    return found if has_dates else replace(found, today="")


def _within(parts: list[_Part], room: int) -> Sketch:
    """The likeliest parts get their names and types, then the rest. Samples get what is left."""
    ranked = sorted(parts, key=lambda part: (not part.is_named, -part.need))
    chosen: list[Sketch] = [[] for _ in ranked]
    first = range(min(len(ranked), _LIKELY))
    rest = range(len(first), len(ranked))
    turns = [(first, 0), (first, 1), (rest, 0), (first, 2), (rest, 1), (rest, 2)]
    for some, level in [*turns, (first, 3), (rest, 3)]:
        for at in some:
            forms, left = ranked[at].forms, room + _size(chosen[at])
            form = forms[min(level, len(forms) - 1)]
            if some is first and not level and left >= _SHORTEST_PART:
                form = [_fitted(one, left) if isinstance(one, TableSketch) else one for one in form]
            if _size(form) <= left:
                chosen[at], room = form, left - _size(form)
    return [sketch for form in chosen for sketch in form]


def _size(form: Sketch) -> int:
    return sum(len(sketch.text) + 1 for sketch in form)


def _folder(name: str, paths: list[str]) -> str:
    types = Counter(PurePosixPath(path).suffix or "other" for path in paths)
    kinds = ", ".join(f"{count} {suffix}" for suffix, count in types.most_common(8))
    inner = [path.removeprefix(f"{name}/") for path in paths]
    below = Counter(str(PurePosixPath(path).parent) for path in inner if "/" in path)
    text = f"{name}/ has {counted(len(paths), 'file')} ({kinds}{', ...' * (len(types) > 8)})"
    if below:
        some = ", ".join(islice(below, 3)) + ", ..." * (len(below) > 3)
        text += f", {below.total():,} of them in subfolders ({some})"
    return f"{text}, like: {', '.join(one_line(p, 80) for p in _varied(inner, _SAMPLE_NAMES))}"


def _parts(
    workspace: Workspace, files: list[str], task: str, are_short: bool, lists: bool
) -> list[_Part]:
    """One for each file, or for each folder's files of one type. What the task names is first."""
    groups: dict[str, list[str]] = defaultdict(list)
    for name in files:
        path = PurePosixPath(name)
        stands_alone = "/" not in name or path.name in task or are_short
        stands_alone |= path.suffix.lower() in DATABASES
        groups[name if stands_alone else f"{path.parts[0]}/*{path.suffix}"].append(name)
    tables = short_names([path for path in files if has_rows(path)])
    # A model that is told of the file's name selects it, wanted or not.
    by_file = bool(_ABOUT_FILES.search(task))
    parts: dict[str, Callable[[], _Part]] = {}
    for pattern, paths in sorted(groups.items(), key=lambda group: -len(group[1])):
        folder, _, suffix = pattern.partition("/*")
        is_main_type = 2 * len(paths) >= sum(path.startswith(f"{folder}/") for path in files)
        if not (is_main_type or suffix.lstrip(".").lower() in re.findall(r"\w+", task.lower())):
            continue
        if len(paths) > 1 and any(path.count("/") > 1 for path in paths):
            pattern = pattern.replace("/*", "/**/*")
        if inside := _titles(workspace, paths[0]):
            for title in inside:
                tables[name := f"{paths[0]}#{title}"] = title
                parts[name] = partial(_database_table, workspace, paths[0], title, inside)
        elif len(paths) > 1 and has_rows(paths[0]):
            parts[pattern] = partial(_table, workspace, files, pattern, None, by_file)
        elif has_rows(paths[0]):
            parts[pattern] = partial(_table, workspace, files, paths[0], tables[paths[0]], by_file)
        elif len(paths) > _SAMPLE_NAMES and is_main_type and lists:
            parts[pattern] = partial(_listing, workspace, files, folder, paths[0], task)
        else:
            parts[pattern] = partial(_text, workspace, paths[0], len(paths) > 1)
    named = [name for name in parts if re.split(r"/\*", name)[0].rpartition("/")[2] in task]
    request = RequestWords(task)
    others = sorted(parts, key=lambda name: -request.names(tables.get(name, "")))
    found: list[_Part] = []
    deadline = time.monotonic() + _SECONDS
    for name in islice(dict.fromkeys([*named, *others]), _MOST_TABLES):
        if len(found) >= _LIKELY and time.monotonic() > deadline:
            break
        if len(found) < _LISTED_FILES or has_rows(name) or name in tables:
            with suppress(ToolError):  # The model hears of a damaged file when it reads it.
                found.append(replace(parts[name](), is_named=name in named))
    return found


def _titles(workspace: Workspace, path: str) -> list[str]:
    """The tables and views of a database. Any other file has none."""
    with suppress(ToolError, OSError):
        if path.lower().endswith(DATABASES) and _is_regular(workspace, path):
            return table_titles(workspace.root / path, path)
    return []


def _database_table(workspace: Workspace, path: str, title: str, titles: list[str]) -> _Part:
    with Tables(workspace.root, [path], settings=workspace.tables) as tables:
        info = tables.describe(name := f"{path}#{title}")
    foot = remarks(info.notes)
    if title == titles[0] and len(titles) > _LISTED_FILES:  # Some may find no room.
        foot.append(f"All tables of {path}: {one_line(', '.join(titles), 1000)}")
    keys = foreign_keys(workspace.root / path, path, title)
    return _Part([], info, TableSketch("", name, [], "file", info.rows, foot), keys=keys)


def _table(
    workspace: Workspace, files: list[str], name: str, short: str | None, by_file: bool
) -> _Part:
    entry = workspace.stat(name) if short else None
    is_short = entry is not None and entry.size <= SHOWN_WHOLE
    # An edit must see it as it is saved.
    is_quoted = is_short and name.endswith((".csv", ".tsv", ".json"))
    regular = [p for p in files if has_rows(p) and _is_regular(workspace, p)]
    try:
        with Tables(workspace.root, regular, settings=workspace.tables) as tables:
            info, in_sql = tables.describe(name), tables.short_name(name)
    except ToolError:
        if is_quoted:
            return _text(workspace, name, False)
        raise
    is_setting = is_quoted and name.endswith(".json") and info.rows < 2
    if is_setting or (is_log(name) and (len(info.columns) < 3 or is_short)):
        return _text(workspace, matching(name, regular)[0] if not short else name, not short)
    foot = [f"Its sheets: {', '.join(info.sheets)}"] * (len(info.sheets) > 1) + remarks(info.notes)
    source = []
    if not short and by_file:
        stem = PurePosixPath(matching(name, regular)[0]).stem
        source = [
            ColumnSketch("file_stem", "text", like=[stem], meaning="the name of the row's file")
        ]
    table = TableSketch(
        short or in_sql or "", name, source, "file" if short else "files", info.rows, foot
    )
    return _Part(_text(workspace, name, False).forms if is_quoted else [], info, table)


def _sketch_tables(parts: list[_Part], task: str) -> None:
    request = RequestWords(task)
    tables = {p.sketch.table or p.sketch.path: p.info for p in parts if p.sketch and p.info}
    matched = request.matches(tables)
    joins = join_keys(tables)
    for part in parts:
        if part.info:
            joins |= {(part.info.name, c): to for c, to in part.keys.items() if to[0] in tables}
    need = needs(request, tables, matched, joins)
    for part in parts:
        if not (table := part.sketch):
            continue
        name = table.table or table.path
        full = [
            _column(one, matched[name, one.name], joins.get((name, one.name)))
            for one in tables[name].columns
        ]
        kinds = [replace(c, like=[], span=None, has_blanks=False) for c in full]
        bare = [replace(column, values=[]) for column in kinds]
        typed, listed, whole = (
            replace(table, columns=[*columns, *table.columns]) for columns in (bare, kinds, full)
        )
        if part.forms:  # The file is quoted, so samples would say it all twice.
            part.forms = [[typed], [typed, *part.forms[-1]]]
        else:
            part.forms = [[typed], [listed], [whole]]
        part.forms.insert(0, [replace(typed, names_only=True)])
        part.need = need[name]


def _fitted(table: TableSketch, room: int) -> TableSketch:
    while len(table.columns) > 1 and len(table.text) >= room:
        table = replace(table, columns=table.columns[: len(table.columns) * 9 // 10])
    return table


def sampled_listing(workspace: Workspace, paths: list[str]) -> TextRows:
    """The table that lists some of these files."""
    some = [p for p in paths[:: len(paths) // SAMPLED_FILES + 1] if _is_regular(workspace, p)]
    return listing({path: workspace.root / path for path in some}, lambda _: False, glimpse=True)


def _listing(workspace: Workspace, files: list[str], folder: str, sample: str, task: str) -> _Part:
    """Only a few of the files are read, so the columns have no range."""
    table = sampled_listing(workspace, [path for path in files if path.startswith(f"{folder}/")])
    columns = dict(zip(table.columns, zip(*(r.cells for r in table), strict=True), strict=False))
    is_flat = set(columns.get("folder", ())) == {folder}
    sketch = TableSketch(folder, folder, [], "listing")
    for name, cells in columns.items():
        example = one_line(next(filter(None, cells), ""), 50)
        if example and not (is_flat and name in ("path", "folder")):
            is_text = name in table.verbatim
            kind = "text" if is_text else type_name(reading_of(name, cells, Habits()).type)
            meaning = _EXPLAINED.get(name, "")
            like = [example] if kind == "text" and not meaning else []
            sketch.columns.append(ColumnSketch(name, kind, like=like, meaning=meaning))
    forms: list[Sketch] = [[replace(sketch, names_only=True)], [sketch]]
    # Where the labels that are asked for are columns, a sample would say it all twice.
    labels = columns.keys() - {*table.verbatim, "size", "modified", "date"}
    if not any(map(RequestWords(task).names, labels)):
        with suppress(ToolError):
            forms += [[sketch, *form] for form in _text(workspace, sample, True).forms]
    return _Part(forms)


def _is_regular(workspace: Workspace, path: str) -> bool:
    entry = workspace.stat(path)
    return entry is not None and entry.kind == "file" and entry.path == path


def _column(column: Column, matches: list[str], key: tuple[str, str] | None) -> ColumnSketch:
    name, has_blanks = one_line(column.name, 100), bool(column.nulls)
    sketch = ColumnSketch(name, column.type, has_blanks=has_blanks, matches=matches, references=key)
    if column.type.startswith("struct") and column.type.endswith("[]"):
        return replace(sketch, meaning=f"a row for each: JOIN unnest({spelled(name)}) u(x) ON true")
    if key or not column.examples:  # The other table shows what the keys are like.
        return sketch
    is_kind = column.type in ("text", "boolean") or (
        column.type == "integer" and not column.is_unique
    )
    is_short = not column.is_unique or len("".join(column.examples)) < _SHORT_LIST
    if column.distinct <= (_FEW_VALUES if is_kind and is_short else 2):
        return replace(sketch, values=column.examples)
    if column.type != "text" and column.minimum and column.maximum:
        return replace(sketch, span=(column.minimum, column.maximum))
    shown = _varied(column.examples, 2)
    return replace(sketch, like=shown if max(map(len, shown)) < 50 else shown[:1])


def _text(workspace: Workspace, path: str, is_sample: bool) -> _Part:
    pieces = "".join(islice(TextFile(workspace, path).blocks(), 20))[:100_000]
    sketch = TextSketch(path, [], is_sample=is_sample, is_document=is_document(path))
    return _Part([_quoted(sketch, pieces, room) for room in (_SHORTEST_PART, 2 * SHOWN_WHOLE)])


def _quoted(sketch: TextSketch, pieces: str, room: int) -> Sketch:
    if len(pieces) <= min(room, SHOWN_WHOLE):
        lines = pieces.rstrip().split("\n") if pieces.strip() else []
        return [replace(sketch, lines=lines, is_whole=True)]
    lines = [line for line in pieces.splitlines()[:_SAMPLED_LINES] if line.strip()]
    shown: list[str] = []
    room -= len(sketch.path)
    for line in _varied(lines, 8):
        if (room := room - min(len(line), 160) - 1) < 0 and shown:
            break
        shown.append(line[:160] + "…" * (len(line) > 160))
    return [replace(sketch, lines=shown)]


def _varied(texts: Iterable[str], count: int) -> list[str]:
    """One text of each of the commonest shapes, in their own order."""
    by_shape: dict[str, list[str]] = defaultdict(list)
    for text in texts:
        by_shape[_shape(text)].append(text)
    commonest = sorted(by_shape, key=lambda shape: -len(by_shape[shape]))[:count]
    chosen = [like[0] for shape, like in by_shape.items() if shape in commonest]
    return list(islice(dict.fromkeys([*chosen, *_seconds(by_shape)]), max(len(chosen), 2)))


def _seconds(by_shape: dict[str, list[str]]) -> Iterator[str]:
    return (like[-1] for like in by_shape.values())


def _shape(text: str) -> str:
    """The punctuation and the words in capitals, which mark a line's kind."""
    words = re.sub(r"\b(?![A-Z]{3,}\b)[^\W\d_]+", "a", text[:200])
    return re.sub(r"a(?:[ ,./-]*a)+", "a", re.sub(r"\d+", "0", words))
