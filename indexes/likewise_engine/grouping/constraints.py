"""What a person has said of a batch's rows, which holds whatever the scores are."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from likewise_engine.errors import InvalidInput
from likewise_engine.grouping.cluster import Links
from likewise_engine.runtime.arrays import Ints

Lists = Sequence[Sequence[int]]


class Contradiction(InvalidInput):
    def __init__(self, one: int, other: int) -> None:
        super().__init__(
            f"Rows {one + 1} and {other + 1} are to be both `together` and `apart`. Remove one of the two."
        )
        self.rows = one, other


class _Sets:
    """Disjoint sets of rows, of which none has two rows of one `apart` list."""

    def __init__(self, apart: Lists) -> None:
        self._parents: dict[int, int] = {}
        self._listed: dict[int, dict[int, int]] = defaultdict(dict)
        for at, rows in enumerate(apart):
            self.keep_apart(at, rows)

    def keep_apart(self, number: int, rows: Sequence[int]) -> None:
        for row in rows:
            self._listed[self.find(row)][number] = row

    def find(self, row: int) -> int:
        while (parent := self._parents.get(row, row)) != row:
            self._parents[row] = self._parents.get(parent, parent)
            row = parent
        return row

    def join(self, one: int, other: int) -> tuple[int, int] | None:
        """Unless two rows forbid it, which it then gives."""
        small, large = sorted((self.find(one), self.find(other)), key=lambda row: len(self._listed.get(row, ())))
        if small != large:
            for at, row in self._listed.get(small, {}).items():
                if at in self._listed[large]:
                    return row, self._listed[large][at]
            self._parents[small] = large
            self._listed[large] |= self._listed.pop(small, {})
        return None


def _bound(together: Lists, apart: Lists) -> _Sets:
    sets = _Sets(apart)
    for rows in together:
        for row in rows:
            if forbidding := sets.join(rows[0], row):
                raise Contradiction(*sorted(forbidding))
    return sets


def check_constraints(together: Lists, apart: Lists) -> None:
    _bound(together, apart)


def latest_holding(said: Sequence[tuple[bool, Sequence[int]]]) -> tuple[Lists, Lists]:
    """`together` (True) and `apart` lists from the oldest on, without what a later one contradicts.

    A negative row is not in the batch. It is left out, but what follows through it for other rows is kept.
    """
    sets, apart = _Sets(()), []
    for is_together, rows in reversed(said):
        if is_together:
            joined: list[int] = []
            for row in rows:
                if all(sets.join(other, row) for other in joined):
                    joined.append(row)
        else:
            apart.append(list(dict.fromkeys(map(sets.find, rows))))
            sets.keep_apart(len(apart), apart[-1])
    members: dict[int, list[int]] = defaultdict(list)
    for row in dict.fromkeys(row for _, rows in said for row in rows if row >= 0):
        members[sets.find(row)].append(row)
    apart = [[row for named in rows for row in members[sets.find(named)][:1]] for rows in apart]
    return [rows for rows in members.values() if len(rows) > 1], [rows for rows in apart if len(rows) > 1]


def constrained(labels: Ints, links: Links, together: Lists, apart: Lists) -> Ints:
    """Build the groups that have a named row anew from their rows' `links`, the strongest first."""
    sets = _bound(together, apart)
    touched = np.isin(labels, labels[[row for rows in (*together, *apart) for row in rows]])
    own = np.flatnonzero(touched[links.left])
    own = own[np.argsort(-links.confidence[own], kind="stable")]
    for one, other in zip(links.left[own].tolist(), links.right[own].tolist(), strict=True):
        sets.join(one, other)
    labels = labels.copy()
    labels[touched] = list(map(sets.find, np.flatnonzero(touched).tolist()))
    return labels
