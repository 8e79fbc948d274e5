"""Which lines, or rows, of one version are those of another."""

from collections.abc import Hashable, Iterator, Sequence
from difflib import Match, SequenceMatcher

_MOST_MOVES = 5000


class LineMatcher(SequenceMatcher[Hashable]):
    """`difflib`'s matcher with rapidfuzz's alignment, since its own can take hours on a long file.

    Lines that were thoroughly shuffled count as replaced: the diff is then longer, but still right.
    """

    def __init__(self, old: Sequence[Hashable], new: Sequence[Hashable]) -> None:
        super().__init__(None, (), ())
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[list[int]] = []
        for i, j in self._pairs():
            if blocks and i - blocks[-1][0] == j - blocks[-1][1] == blocks[-1][2]:
                blocks[-1][2] += 1
            else:
                blocks.append([i, j, 1])
        return [*(Match(*block) for block in blocks), Match(len(self._old), len(self._new), 0)]

    def _pairs(self) -> Iterator[tuple[int, int]]:
        from rapidfuzz.distance import Levenshtein

        # A line that only one side has can match nothing, and would only slow the search.
        shared = set(self._new)
        numbers = {line: at for at, line in enumerate(self._old) if line in shared}
        old_at = [at for at, line in enumerate(self._old) if line in numbers]
        new_at = [at for at, line in enumerate(self._new) if line in numbers]
        old, new = [numbers[self._old[i]] for i in old_at], [numbers[self._new[j]] for j in new_at]
        most = _MOST_MOVES + abs(len(old) - len(new))
        if (distance := Levenshtein.distance(old, new, score_cutoff=most)) <= most:
            for block in Levenshtein.editops(old, new, score_hint=distance).as_matching_blocks():
                yield from ((old_at[block.a + k], new_at[block.b + k]) for k in range(block.size))
