"""Whether two works did the same: which files are compared with which, and in what way."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from runner.checks.agreement.columns import ResultGrid
from runner.checks.agreement.figures import figures_in, same_figure, ungrounded
from runner.checks.agreement.printed import is_sentence
from runner.checks.agreement.prose import phrase
from runner.checks.agreement.rows import Difference, Terms, rows_difference, side_by_side
from runner.checks.agreement.texts import edit_difference, is_value, text_difference
from runner.checks.agreement.work import Work
from runner.formats.tables import is_table
from runner.formats.tables.names import JSON, suffix
from runner.wording import counted, one_line

_PROSE = ("", ".txt", ".md", ".markdown", ".rst", ".html", ".htm", ".eml", ".docx", ".pptx", ".pdf")
_RECORDS = (".xml", ".yaml", ".yml", ".ics", ".vcf", ".log", ".dat", ".zip")
_PICTURES = (".png", ".jpg", ".jpeg", ".svg", ".gif", ".webp")
_DATA_LEXERS = (
    *("asc", "bibtex", "configs", "data", "diff", "dns", "email", "html", "installers", "json5"),
    *("ldap", "markup", "rdf", "special", "templates", "textfmts", "xorg"),
)
"""The modules of pygments whose file types are settings, data or prose, and not programs."""
_SAMPLE_FILES, _SAMPLE_CHARS = 20, 20_000
_COUNTER = re.compile(r"(.+?)([ _.-]+[0-9]{1,3}|[ _]?\([0-9]{1,3}\))")


def difference(first: Work, second: Work, task: str = "") -> Difference | None:
    """The first way in which their facts differ. That two agree with a third proves nothing."""
    terms = Terms(task, first.input_columns)
    if not (first.changes or second.changes):
        return _answer_difference(first, second, replace(terms, is_answer=True))
    if not (first.changes and second.changes):
        return Difference(f"the {'second' if first.changes else 'first'} changed no file")
    return next(filter(None, _file_differences(first, second, terms)), None) or _other_figure(
        first, second, task
    )


def file_difference(first: Work, second: Work, path: str) -> Difference | None:
    """For two runs of one program, which may differ in rounding and in the order of rows alone."""
    if bool(first.digest(path)) != bool(second.digest(path)):
        return _only_in(path, bool(first.digest(path)))
    return _content_difference(first, second, path, path, Terms(exact=True), is_replay=True)


def _answer_difference(first: Work, second: Work, terms: Terms) -> Difference | None:
    if not (is_value(first, terms.task) or is_value(second, terms.task)):
        return Difference("neither changed a file or gave a value")
    found = text_difference(first, second, first.answer, second.answer, terms)
    if not found:
        return None
    if "\n" in first.answer.strip() + second.answer.strip():
        return replace(found, text=f"the answer {found.text}")
    one, other = one_line(first.answer, 80), one_line(second.answer, 80)
    return Difference(f'the answer is "{one}" against "{other}"', side_by_side([one], [other]))


def _other_figure(first: Work, second: Work, task: str) -> Difference | None:
    """Beside the same files, each answer may give one figure, which no file accounts for."""
    one, other = figures_in(first.answer), figures_in(second.answer)
    if len(one) != 1 or len(other) != 1 or same_figure(one[0], other[0]):
        return None
    for work in (first, second):
        paths = [*work.arrived, *work.changes.modified]
        sizes = [
            len(paths),
            *(len(grid) for p in paths[:_SAMPLE_FILES] for grid in work.tables(p).values()),
        ]
        if not ungrounded(work.answer, [task, *map(str, sizes)]):
            return None
    shown = side_by_side([first.answer], [second.answer])
    return Difference(f"the answer has {one[0].text} against {other[0].text}", shown)


def _only_in(path: str, is_first: bool) -> Difference:
    shown = (path, "") if is_first else ("", path)
    return Difference(f"{path} is only in the {'first' if is_first else 'second'}", [shown])


def _file_differences(first: Work, second: Work, terms: Terms) -> Iterator[Difference | None]:
    ours, theirs = _unlike_arrivals(first, second, terms)
    if len(ours) == len(theirs) == 1 and _is_named_freely(
        first, second, min(ours), min(theirs), terms
    ):
        pairs = [(min(ours), min(theirs))]
    elif lone := ours ^ theirs:
        shown = side_by_side(sorted(ours - theirs), sorted(theirs - ours))
        yield replace(_only_in(min(lone), min(lone) in ours), rows=shown)
        return
    else:
        pairs = [(path, path) for path in sorted(ours)]
    for path in sorted(first.gone ^ second.gone):
        yield _only_in(path, path in second.gone)
    for path in sorted({*first.changes.modified} ^ {*second.changes.modified}):
        side = "first" if path in first.changes.modified else "second"
        yield Difference(f"{path} was changed only by the {side}")
    for path in sorted(first.changes.modified):
        yield _content_difference(first, second, path, path, replace(terms, exact=True))
    for one, other in pairs:
        is_carried = first.arrived[one] or second.arrived[other]
        if is_carried or first.is_copy(one) or second.is_copy(other):
            if first.digest(one) != second.digest(other):
                yield Difference(f"{one} has other content")
        else:
            yield _content_difference(first, second, one, other, terms)


def _unlike_arrivals(first: Work, second: Work, terms: Terms) -> list[set[str]]:
    """The new paths, but for those whose content the other has under the same name or its like."""
    groups: list[dict[str, list[str]]] = [defaultdict(list), defaultdict(list)]
    for work, group in zip((first, second), groups, strict=True):
        for path in work.arrived:
            group[_wanted_name(work, path, terms)].append(path)
    left: list[set[str]] = [set(), set()]
    for name in groups[0].keys() | groups[1].keys():
        one, other = groups[0][name], groups[1][name]
        if sorted(map(first.digest, one)) != sorted(map(second.digest, other)):
            left[0].update(one)
            left[1].update(other)
    return left


def _wanted_name(work: Work, path: str, terms: Terms) -> str:
    """The path without the suffix that it was given because the name was taken."""
    new, old = PurePosixPath(path), PurePosixPath(work.arrived[path] or path)
    counter = _COUNTER.fullmatch(new.stem)
    for stem in (old.stem if work.arrived[path] else "", counter[1] if counter else ""):
        added, taken = new.stem.removeprefix(stem), str(new.parent / f"{stem}{new.suffix}")
        is_suffix = stem and added and added != new.stem
        if is_suffix and added.strip() not in terms.task and work.files.exists(taken):
            return taken
    return path


def _is_named_freely(first: Work, second: Work, one: str, other: str, terms: Terms) -> bool:
    """Whether these are one output, under two names of which the task gives neither."""
    paths = PurePosixPath(one), PurePosixPath(other)
    is_copied = first.is_copy(one) or second.is_copy(other)
    if first.arrived[one] or second.arrived[other] or is_copied:
        return False
    kinds = {path.suffix.lower() for path in paths}
    folders = {*paths[0].parent.parts} ^ {*paths[1].parent.parts}
    names = [*(path.name for path in paths if one != other), *folders]
    return (len(kinds) == 1 or kinds == {".txt", ".md"}) and not any(map(terms.names, names))


def _content_difference(
    first: Work, second: Work, one: str, other: str, terms: Terms, *, is_replay: bool = False
) -> Difference | None:
    if first.digest(one) == second.digest(other):
        return None
    if suffix(one) in _PICTURES and not terms.exact and first.digest(one) and second.digest(other):
        return None  # No two drawings are alike, and their facts cannot be read.
    found: Difference | None = Difference("has other content")
    if first.tables(one) and second.tables(other):
        found = _tables_difference(first.tables(one), second.tables(other), one, terms, first)
        counts = first.formulas(one), second.formulas(other)
        if not found and counts[0] != counts[1] and (terms.exact or not all(counts)):
            found = Difference(f"has {counted(counts[0], 'formula')} against {counts[1]:,}")
    elif (a := first.text(one)) is not None and (b := second.text(other)) is not None:
        is_prose = suffix(one) in _PROSE and not is_replay
        if is_prose and not terms.exact:
            found = text_difference(first, second, _visible(one, a), _visible(other, b), terms)
        else:
            found = edit_difference(first, a, b, terms, may_reword=is_prose)
    return found and replace(found, text=f"{one} {found.text}")


def _visible(path: str, text: str) -> str:
    if suffix(path) not in (".html", ".htm"):
        return text
    from markdownify import markdownify

    return markdownify(text, heading_style="ATX", escape_underscores=False, escape_asterisks=False)


def _tables_difference(
    first: dict[str, ResultGrid], second: dict[str, ResultGrid], path: str, terms: Terms, work: Work
) -> Difference | None:
    noun = "part" if suffix(path) in JSON else "sheet"
    own = [title for title in second if title not in first]
    # An edit may add one sheet, and name it freely.
    is_renamed = terms.exact and len(own) > (noun == "sheet" and len(first) > 1)
    # With a part for each region, the titles are data.
    is_renamed = is_renamed or (len(own) > 1 and noun == "part")
    is_renamed = is_renamed or any(phrase(t) in work.known for t in first.keys() ^ second.keys())
    if len(first) != len(second) or is_renamed:
        one, other = (", ".join(title or "(list)" for title in side) for side in (first, second))
        return Difference(f"has the {noun}s {one} against {other}", side_by_side([one], [other]))
    for title, grid in first.items():
        if found := rows_difference(grid, second[title if title in second else own.pop(0)], terms):
            where = f", in the {noun} {title}" if len(first) > 1 else ""
            return replace(found, text=found.text + where)
    return None


def without_source(work: Work) -> Work:
    """As if it had written no program source, of which no two right versions are alike."""
    created = [path for path in work.changes.created if not is_source(path) or work.is_copy(path)]
    modified = [path for path in work.changes.modified if not is_source(path)]
    # The answer tells of the code, in figures of its own choosing.
    return Work(work.files, replace(work.changes, created=created, modified=modified), "")


def is_source(path: str) -> bool:
    if is_table(path) or (suffix(path) and suffix(path) in _PROSE + _RECORDS):
        return False
    from pygments.lexers import find_lexer_class_for_filename

    lexer = find_lexer_class_for_filename(PurePosixPath(path).name)
    is_code = lexer and lexer.__module__.rpartition(".")[2] not in _DATA_LEXERS
    return bool(is_code) or suffix(path) == ".vue"


def holds_data(work: Work, task: str, sources: Iterable[str], typed: str | None = None) -> bool:
    """False for prose with no figure from the inputs. `sources` are what the model was shown.

    `typed` is all that it wrote. A figure that is not in there was computed, though never shown.
    """
    changes, sources = work.changes, list(sources)
    if changes.moved or changes.modified or changes.deleted:
        return True

    def has_figure(text: str) -> bool:
        text = text[:_SAMPLE_CHARS]
        new, invented = set(ungrounded(text, [task])), set(ungrounded(text, sources))
        computed = set() if typed is None else set(ungrounded(text, [typed]))
        return bool(new - (invented - computed))

    if any(is_table(p) or suffix(p) in _RECORDS or work.is_copy(p) for p in changes.created):
        return True
    shown = f" {phrase(' '.join(sources).replace(task, ''))} "
    # No two programs or drawings are alike, so of other new files only text counts.
    for path in [path for path in changes.created if suffix(path) in _PROSE][:_SAMPLE_FILES]:
        text = work.text(path) or ""
        lines = list(filter(str.strip, text[:_SAMPLE_CHARS].splitlines()))[:3]
        is_list = not any(map(is_sentence, lines)) and all(
            f" {phrase(line)} " in shown or phrase(line) in work.known for line in lines
        )
        is_figure = len(text.split()) <= 8 and ungrounded(text, [task])
        if (lines and is_list) or is_figure or has_figure(text):
            return True
    is_short = not changes and (len(work.answer.split()) <= 25 or bool(work.answer_rows))
    return (is_short and is_value(work, task)) or has_figure(work.answer)


def fullness(work: Work, task: str = "") -> tuple[int, ...]:
    """A sort key. Among works that agree, the greatest is the one to keep."""
    terms, paths = Terms(task), [*work.changes.created, *work.changes.modified][:_SAMPLE_FILES]
    grids = [grid for path in paths for grid in work.tables(path).values()]
    grids = grids if work.changes else work.answer_rows[:1]
    columns = [column for grid in grids for column in grid.columns]
    in_order = [column for column in columns if column.direction() and not column.is_counter]
    return (
        sum(terms.names(column.name) for column in columns),
        # A grouping sorts by its key unasked, so an order by figures is the likelier to be meant.
        max((1 + terms.names(c.name) + 2 * bool(c.numbers) for c in in_order), default=0),
        -sum(grid.has_index for grid in grids),
        sum(bool(re.fullmatch(r"[\w %/-]+", column.name)) for column in columns) - len(columns),
        len(columns),
    )
