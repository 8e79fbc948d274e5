"""Match the lines of two texts in bounded time. `difflib` alone can take hours on a long file."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher

_MOST_COMPARISONS = 2_000_000


class LineMatcher(SequenceMatcher[str]):
    """Anchors on lines that occur once in each text, and leaves only short gaps to `difflib`.

    A gap that is too long counts as replaced whole: the diff is then longer, but still right.
    """

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__()
        self._old, self._new = old, new
        self._allowance = _MOST_COMPARISONS

    def get_matching_blocks(self) -> list[Match]:
        ends = (len(self._old), len(self._new))
        pairs: list[tuple[int, int]] = []
        i = j = 0
        for anchor in [*_anchors(self._old, self._new), ends]:
            pairs += [*self._pairs_between(i, j, *anchor), anchor]
            i, j = anchor[0] + 1, anchor[1] + 1
        blocks: list[list[int]] = []
        for i, j in pairs[:-1]:
            if blocks and i - blocks[-1][0] == j - blocks[-1][1] == blocks[-1][2]:
                blocks[-1][2] += 1
            else:
                blocks.append([i, j, 1])
        return [*(Match(*block) for block in blocks), Match(*ends, 0)]

    def _pairs_between(self, i: int, j: int, i_end: int, j_end: int) -> Iterator[tuple[int, int]]:
        old, new, tail = self._old, self._new, 0
        while i < i_end and j < j_end and old[i] == new[j]:
            yield i, j
            i, j = i + 1, j + 1
        while i < i_end and j < j_end and old[i_end - 1] == new[j_end - 1]:
            i_end, j_end, tail = i_end - 1, j_end - 1, tail + 1
        if i < i_end and j < j_end and self._affords(old[i:i_end], new[j:j_end]):
            matcher = SequenceMatcher(None, old[i:i_end], new[j:j_end], autojunk=False)
            for a, b, size in matcher.get_matching_blocks():
                yield from ((i + a + k, j + b + k) for k in range(size))
        yield from ((i_end + k, j_end + k) for k in range(tail))

    def _affords(self, old: Sequence[str], new: Sequence[str]) -> bool:
        """At worst, `difflib` visits every pair of equal lines once for each block it finds."""
        counts = Counter(new)
        equal_pairs = sum(counts[line] for line in old)
        cost = (equal_pairs + len(old)) * min(len(old), len(new), equal_pairs) // 4
        if cost > self._allowance:
            return False
        self._allowance -= cost
        return True


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The longest run of lines that occur once in each text, and in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: j for j, line in enumerate(new) if in_new[line] == 1 == in_old[line]}
    pairs = [(i, places[line]) for i, line in enumerate(old) if line in places]
    tops: list[int] = []
    previous: list[int] = []
    for index, (_, j) in enumerate(pairs):
        pile = bisect_left(tops, j, key=lambda top: pairs[top][1])
        previous.append(tops[pile - 1] if pile else -1)
        tops[pile : pile + 1] = [index]
    chain, index = [], tops[-1] if tops else -1
    while index >= 0:
        chain.append(pairs[index])
        index = previous[index]
    return chain[::-1]
