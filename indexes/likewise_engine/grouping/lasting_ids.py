"""The one rule by which groups keep the ids of an earlier grouping.

An id goes to the group that has most of its former members. Of several such groups it goes to the one with fewest rows
of other ids, and then to the one with its first member. A group that gets several ids keeps the one of which it has
most members, and of those the lowest. The other groups get new ids, in the order of their first rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from likewise_engine.runtime.arrays import Flags, Ints
from likewise_engine.segments.build import collapse
from likewise_engine.tables.table import Table

NO_ID = -1


class Carried(NamedTuple):
    entities: Ints
    """Each row's id."""
    next_entity: int
    merged: Ints
    """Pairs: an id, and one that it has absorbed."""
    split: Ints
    """Pairs: an id, and another that some of its members have now, although it was not merged into that."""


def key_order(rows: Table, key: Sequence[str]) -> Ints:
    """With the rows in this order, no id depends on the order in which they came."""
    return collapse(np.zeros(len(rows), np.uint64), rows, key)[0].astype(np.int64)


def carry_ids(groups: Ints, previous: Ints, next_entity: int) -> Carried:
    """Each row's group is named by a number below the count of rows. `previous` has `NO_ID` for new rows."""
    size, old = len(groups), np.flatnonzero(previous != NO_ID)
    ids, dense = np.unique(previous[old], return_inverse=True)
    # A share is the members of one id that are in one group.
    shares, firsts, counts = np.unique(dense * size + groups[old], return_index=True, return_counts=True)
    share_id, share_group = ids[shares // max(size, 1)], shares % max(size, 1)
    strangers = np.bincount(groups[old], minlength=size)[share_group] - counts
    heirs = _first_of_each(share_id, firsts, strangers, -counts)
    kept = heirs[_first_of_each(share_group[heirs], share_id[heirs], -counts[heirs])]
    of_group = np.full(size, NO_ID, np.int64)
    of_group[share_group[kept]] = share_id[kept]
    rows = np.flatnonzero(of_group[groups] == NO_ID)
    new = groups[rows[np.sort(np.unique(groups[rows], return_index=True)[1])]]
    of_group[new] = next_entity + np.arange(len(new))
    is_heir: Flags = np.zeros(len(shares), np.bool_)
    is_heir[heirs] = True
    moves = np.column_stack([share_id, of_group[share_group]])
    merged = moves[is_heir & (moves[:, 0] != moves[:, 1]), ::-1]
    return Carried(of_group[groups], next_entity + len(new), _sorted(merged), _sorted(moves[~is_heir]))


def _first_of_each(labels: Ints, *ranks: Ints) -> Ints:
    """For each label, the position with the least of the last rank, and then of those before it."""
    order = np.lexsort((*ranks, labels))
    firsts: Ints = order[np.diff(labels[order], prepend=NO_ID) != 0]
    return firsts


def _sorted(pairs: Ints) -> Ints:
    return pairs[np.lexsort(pairs.T[::-1])]
