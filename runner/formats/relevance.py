"""What links tables to each other and to a request. It goes by values and knows no language."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping

from runner.formats.tables import Column, TableInfo, plain

Place = tuple[str, str]
"""A table, and a column of it."""

_MOST_MATCHES = 3
_LONGEST_VALUE = 80
_LONGEST_REQUEST = 4000
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]")  # A word may end anywhere.
_WORD = re.compile(r"[^\W_]+")


def _words(text: str) -> list[str]:
    """Without letter case, accents or punctuation."""
    if not text.isascii():
        bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
        text = unicodedata.normalize("NFC", bare)
    return _WORD.findall(text.casefold())


def _name_words(name: str) -> list[str]:
    return _words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def _shared_start(one: str, other: str) -> int:
    differences = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


def _alike(one: str, other: str) -> bool:
    """The same word but for its ending, as `country` and `countries` or `paper` and `paperid`."""
    return _shared_start(one, other) >= max(3, min(len(one), len(other)) - 1)


class RequestWords:
    def __init__(self, text: str) -> None:
        self._typed = set(_WORD.findall(text[:_LONGEST_REQUEST]))
        words = _words(text[:_LONGEST_REQUEST])
        self._text, self._words = f" {' '.join(words)} ", set(words)
        self._stems = {w[:-cut] for w in words for cut in (1, 2) if len(w) - cut > cut + 1}

    def names(self, name: str) -> float:
        """The share of the words in a table's or column's name that the request has."""
        words = _name_words(name)
        said = (
            any(_alike(word, own) for own in self._words)
            or (word in self._text and bool(_UNSPACED.search(word)))
            for word in words
        )
        return sum(said) / max(len(words), 1)

    def matches(self, tables: Mapping[str, TableInfo]) -> dict[Place, list[str]]:
        """The values that it spells out, or else those of which it has a telling part."""
        columns = {(name, c.name): c for name, info in tables.items() for c in info.columns}
        names = {word for place in columns for word in _name_words(" ".join(place))}
        return {place: self._matches(column, names) for place, column in columns.items()}

    def _matches(self, column: Column, names: set[str]) -> list[str]:
        whole: list[str] = []
        parts: dict[str, list[str]] = defaultdict(list)
        for value in column.values if column.type == "text" else ():
            words = _words(value) if len(value) <= _LONGEST_VALUE else []
            text = " ".join(words)
            is_inflected = text in self._stems and not value.isupper()
            if is_inflected or (_UNSPACED.search(text) and text[1:] and text in self._text):
                whole.append(value)
            elif self._words.isdisjoint(words):
                continue
            elif f" {text} " in self._text:
                # Two letters are a word in any sentence, so they must be typed alike.
                whole += [value] * (len(text) > 2 or value in self._typed)
            elif 3 * len(part := self._longest_part(words)) >= len(text) and len(part) > 3:
                parts[part].append(value)
        whole.sort(key=len, reverse=True)
        own = (part for part in parts if " " in part or not any(_alike(part, n) for n in names))
        telling = (v for part in sorted(own, key=len, reverse=True) for v in parts[part][:2])
        return (whole or list(telling)[:2])[:_MOST_MATCHES]

    def _longest_part(self, words: list[str]) -> str:
        starts = (at for at, word in enumerate(words) if word in self._words)
        runs = (" ".join(words[a : b + 1]) for a in starts for b in range(a, len(words)))
        return max((run for run in runs if f" {run} " in self._text), key=len)


def join_keys(tables: Mapping[str, TableInfo]) -> dict[Place, Place]:
    """For each column that holds another table's keys, the column of those keys."""
    keys = [(name, c, set(c.values)) for name, info in tables.items() for c in _keys(info)]
    found: dict[Place, Place] = {}
    for name, info in tables.items():
        for column in (one for one in info.columns if one.values):
            weights = {
                (other, key.name): _weight(column, key, held, other, tables[other])
                for other, key, held in keys
                if key.type == column.type
                and _headers(tables[other]) != _headers(info)
                and not _owns(name, info, column, other, key)
                and found.get((other, key.name)) != (name, column.name)
            }
            best = max(weights.values(), default=0)
            chosen = [place for place, weight in weights.items() if weight == best]
            if best and len(chosen) == 1:
                found[name, column.name] = chosen[0]
    return found


def _headers(info: TableInfo) -> list[str]:
    return [plain(column.name) for column in info.columns]


def _keys(info: TableInfo) -> Iterator[Column]:
    """Amounts are often unique by chance, so only the first such column of numbers counts."""
    unique = [column for column in info.columns if column.is_unique and column.values]
    yield from (column for column in unique if column.type == "text")
    if any(column.type != "integer" for column in info.columns):  # Or it only links others.
        yield from [column for column in unique if column.type == "integer"][:1]


def _is_named_for(column: Column, table: str) -> float:
    words, own = _name_words(table.rpartition("#")[2]), _name_words(column.name)
    return sum(any(_alike(word, one) for one in own) for word in words) / max(len(words), 1)


def _owns(table: str, info: TableInfo, column: Column, other: str, key: Column) -> bool:
    """Whether the column is its own table's key, and so no reference to the other's."""
    if not column.is_unique:
        return False
    here, there = _is_named_for(column, table), _is_named_for(column, other)
    is_first = column is info.columns[0] and plain(column.name) != plain(key.name)
    is_its_own = column.type == "integer" and (len(column.name) <= 2 or is_first)
    return here > there or (here == there and is_its_own)


def _weight(column: Column, key: Column, held: set[str], table: str, info: TableInfo) -> float:
    """How much speaks for the reference: nothing, unless the values fit."""
    own, theirs = plain(column.name), plain(key.name)
    ending = _shared_start(own[::-1], theirs[::-1])
    named_for = _is_named_for(column, table)
    is_named = ending >= 5 or (own == theirs and ending > 2) or (named_for >= 0.5)
    some = column.values[:200]
    share = sum(value in held for value in some) / len(some)
    if info.sampled or key.distinct > len(held):  # Only some of the keys are at hand.
        fits = is_named and ending >= 2
    elif is_named and ending >= 2:
        fits = share >= 0.5  # Real lists have orphans.
    elif column.type == "text":
        fits = share >= 0.9 and (is_named or column.distinct > 1)
    else:
        # Any small count lies among the numbers from 1 up, so those need a hint from the name.
        least, most = int(column.minimum or 0), int(column.maximum or 0)
        if share < 1:
            return 0
        density = sum(least <= int(value) <= most for value in held) / (most - least + 1)
        is_rare = column.distinct > 2 and (least > 100 or density ** len(some) < 0.001)
        words = _name_words(column.name)
        fits = is_rare or (named_for > 0 and len(words) == 1)
        if not fits:  # Such as `sender_id`, which counts only if one table alone has its values.
            return bool(words[1:]) and len(words[-1]) > 1 and theirs.endswith(words[-1])
    hints = 2 * named_for + (own == theirs) + is_named + _is_named_for(key, table) / 2
    return fits * (1 + share + hints)


def needs(
    request: RequestWords,
    tables: Mapping[str, TableInfo],
    matched: Mapping[Place, list[str]],
    joins: Mapping[Place, Place],
) -> dict[str, float]:
    """How likely the request is to need each table. One that joins needed tables gains by them."""
    own = {}
    for name, info in tables.items():
        columns = sorted(request.names(c.name) ** 2 for c in info.columns)
        has_value = any(matched.get((name, column.name)) for column in info.columns)
        own[name] = 3 * request.names(name) + sum(columns[-3:]) + 2 * has_value
    links = {(one[0], other[0]) for one, other in joins.items()}
    links |= {(other, one) for one, other in links}
    return {
        name: own[name] + sum(sorted(own[to] for start, to in links if start == name)[-2:]) / 4
        for name in tables
    }
