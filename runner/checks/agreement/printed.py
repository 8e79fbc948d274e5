"""What a program printed or a JSON file holds, as rows."""

import ast
import csv
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from runner.checks.agreement.columns import ResultColumn, ResultGrid
from runner.checks.agreement.figures import figures_in, without_figures

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_PANDAS_FOOT = re.compile(r"(?:Name: .*|Freq: .*|Length: .*)?dtype: \S+|\[\d+ rows x \d+ columns\]")
_LABELLED = re.compile(r"(.*?[^\W_].*?)(?:: +| = | -+>? |\t)(.+)")
_MOST_WORDS = 6


def is_sentence(line: str) -> bool:
    words = re.findall(r"[^\W\d_]+", line)
    is_closed = re.search(r"[.!?][*_\"')]*$", line.strip()) and len(words) > 0
    return bool(is_closed or re.search("[。！？]", line) or len(words) > 2 * _MOST_WORDS)


def printed_rows(text: str) -> list[ResultGrid]:
    """Each way to read it as rows, the likeliest first. Prose has none."""
    text = re.sub(r"(?m)^\s*```.*\n?", "", text)
    if not (lines := [line for line in text.splitlines() if line.strip()]):
        return []
    with suppress(ValueError, TypeError, IndexError, SyntaxError, RecursionError, MemoryError):
        if isinstance(value := _literal(text.strip()), list | tuple | dict):
            parts = json_rows(value)
            if len(parts) > 1 and len({(len(g.columns), len(g)) for g in parts.values()}) == 1:
                lists = [
                    ResultColumn(key, c.cells) for key, grid in parts.items() for c in grid.columns
                ]
                return [ResultGrid(lists)] if len(lists) == len(parts) else []
            return list(parts.values()) if len(parts) == 1 else []
        lines = [_cell(value)] if re.match(r"""[\w.]+\(|['"]""", text.strip()) else lines
    readings = [grid for read in (_markdown, _aligned, _delimited) if (grid := read(lines))]
    lines = [re.sub(r"^(?:[-*•]|[0-9]{1,2}[.)]) +|\*\*", "", line.strip()) for line in lines]
    if readings or sum(map(is_sentence, lines)) * 2 <= len(lines):
        parted = list(map(_parted, lines))
        if not readings and all(parted):
            readings.append(ResultGrid.of([], parted))
        items = re.split("[,;] ", lines[0])
        if len(lines) == 1 and len(items) > 1 and not _is_figure(lines[0]):
            readings.append(_row_or_list(items))
        readings.append(ResultGrid.of([], [[line] for line in lines]))
    return readings


def _is_figure(text: str) -> bool:
    return [figure.text for figure in figures_in(text)] == [text]


def _row_or_list(items: list[str]) -> ResultGrid:
    """The line "Tern, 81.5" is one row, and "Tern, Auk" is two."""
    is_mixed = len(set(map(_is_figure, items))) > 1
    return ResultGrid.of([], [items] if is_mixed else [[item] for item in items])


def _parted(line: str) -> list[str]:
    """A label and its value, as in "North: 5" or "North 5"."""
    if found := _LABELLED.fullmatch(line):
        return list(found.groups())
    figures = figures_in(line)
    label = without_figures(line, figures).rstrip("# ")
    is_pair = figures and label and "#" not in label and len(label.split()) <= _MOST_WORDS
    return [label.rstrip(","), *(figure.text for figure in figures)] if is_pair else []


def _literal(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text, parse_float=str)
    if text[:1] == "[" and "," not in re.sub(_QUOTED, "", text):  # numpy parts its items by spaces.
        text = re.sub(rf"({_QUOTED}|[^\s\[\]]+|\])(?=\s+[^\s\]])", r"\1,", text)
    if not re.match(r"""[\[({'"]|[\w.]+\(""", text):
        raise ValueError
    return _value(ast.parse(text, mode="eval").body)


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.List(items) | ast.Set(items):
            return list(map(_value, items))
        case ast.Tuple(items):
            return tuple(map(_value, items))
        case ast.Dict(keys, values):
            return {_cell(_value(k)): _value(v) for k, v in zip(keys, values, strict=True)}
        case ast.Call(ast.Attribute(attr="date" | "datetime"), args):
            parts = [*map(_value, args), 0, 0, 0]
            return "{}-{:02}-{:02} {:02}:{:02}:{:02}".format(*parts).removesuffix(" 00:00:00")
        case ast.Call(_, [inner]):  # np.float64(1.5), Decimal("1.5"), array([1, 2])
            return _value(inner)
        case ast.Name("nan" | "NaT"):
            return None
    return ast.literal_eval(node or "")


def _cell(value: Any) -> str:
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
    return "" if value is None else str(value)


def json_rows(document: Any) -> dict[str, ResultGrid]:
    """Each list by its path. All that lies beside the lists is one table of paths and values."""
    grids, loose = {}, []
    for path, value in _leaves(document):
        if isinstance(value, tuple) and _is_flat(value):
            grids[path] = ResultGrid.of([], [list(map(_cell, value))])
        elif isinstance(value, list | tuple):
            records = [dict(_leaves(_record(item))) for item in value]
            keys = list(dict.fromkeys(key for record in records for key in record))
            names = keys if all(isinstance(item, dict) for item in value) else []
            grids[path] = ResultGrid.of(
                names, [[_cell(r.get(key)) for key in keys] for r in records]
            )
        else:
            loose.append([path, _cell(value)])
    return grids | ({"(top level)": ResultGrid.of([], loose)} if loose else {})


def _is_flat(items: list[Any] | tuple[Any, ...]) -> bool:
    return not any(isinstance(item, list | tuple | dict) for item in items)


def _record(item: Any) -> Any:
    return dict(enumerate(item)) if isinstance(item, list | tuple) else item


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from _leaves(inner, f"{path}.{key}" if path else str(key))
    else:
        yield path, value


def _markdown(lines: list[str]) -> ResultGrid | None:
    if len(lines) < 2 or not all(line.strip().startswith("|") for line in lines):
        return None
    kept = [line.strip()[1:].removesuffix("|") for line in lines if line.strip(" |:-")]
    rows = [[cell.strip(" *") for cell in line.split("|")] for line in kept]
    return ResultGrid.of(rows[0], rows[1:]) if rows else None


def _delimited(lines: list[str]) -> ResultGrid | None:
    top = without_figures(lines[0], figures_in(lines[0]))
    for mark in (mark for mark in ",\t;" if mark in top and f"{mark} " not in top):
        with suppress(csv.Error):
            rows = list(csv.reader(lines, delimiter=mark))
            is_even = len(set(map(len, rows))) == 1 and len(rows[0]) > 1
            if is_even:
                if len(rows) == 1:
                    return _row_or_list(rows[0])
                has_header = not any(map(_is_figure, rows[0]))
                return ResultGrid.of(rows[0] if has_header else [], rows[has_header:])
    return None


def _aligned(lines: list[str]) -> ResultGrid | None:
    """A Series or a frame of pandas, whose columns are parted by spaces in every line."""
    is_series = "dtype" in lines[-1] and bool(_PANDAS_FOOT.fullmatch(lines[-1]))
    lines = [line.rstrip() for line in lines if not _PANDAS_FOOT.fullmatch(line)]
    if len(lines) < (1 if is_series else 2) or len(lines[-1]) > 2000:
        return None
    width, index = len(lines[-1]), ""
    # The name of the index has a line to itself, above a Series and below a frame's header.
    if len(lines) > (at := int(not is_series)) + 1 and len(lines[at]) < width:
        index = lines.pop(at)
    if not is_series and len(lines[0]) < width:  # An answer is stripped of its first spaces.
        lines[0] = lines[0].rjust(width)
    if any(len(line) != width for line in lines):
        return None
    shape = "".join(" x"[any(line[at] != " " for line in lines)] for at in range(width))
    is_tight = not is_series and _is_figure(lines[-1].split()[-1]) and lines[0][0] != " "
    is_tight = is_tight and not _is_figure(lines[0].split()[-1])
    spans = [m.span() for m in re.finditer("x+" if is_tight else "x+(?: x+)*", shape)]
    rows = [[line[start:end].strip() for start, end in spans] for line in lines]
    if len(spans) < 2:
        return None
    for above, row in zip(rows[not is_series :], rows[1 + (not is_series) :], strict=False):
        row[0] = row[0] or above[0]  # An index of several levels leaves out what repeats.
    if is_series:
        is_numbered = not index and all(row[0].isdigit() for row in rows)
        return ResultGrid.of([], [row[is_numbered:] for row in rows])
    if any(map(_is_figure, rows[0])) and rows[0][0]:
        return ResultGrid.of([], rows)
    if len(spans) == 2 and not (rows[0][0] or index or rows[1][0].isdigit()):
        return ResultGrid.of([], rows[1:])  # The one name may be that of either column.
    return ResultGrid.of([rows[0][0] or index.strip(), *rows[0][1:]], rows[1:])
