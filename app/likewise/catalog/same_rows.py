"""Recognising rows by their values, where their keys do not tell."""

from collections.abc import Sequence

import numpy as np

from likewise_engine.runtime.arrays import Hashes, Ints
from likewise_engine.tables.keys import hash_rows
from likewise_engine.tables.table import Table

_ODD = np.uint64(0x9E3779B97F4A7C15)
"""2**64 over the golden ratio, as in Fibonacci hashing."""


def _hashes(rows: Table, names: Sequence[str]) -> Hashes:
    """Unlike in a key, a blank is a value here."""
    hashes = np.zeros(len(rows), np.uint64)
    for name in names:
        hashes = ((hashes ^ (hashes >> np.uint64(32))) + hash_rows(rows, [name])) * _ODD
    return hashes


def same_rows(rows: Table, others: Table, ignored: Sequence[str] = (), once: bool = True) -> tuple[Ints, Ints]:
    """For each row, one of the others that is equal in all columns that both have, or -1; and how many such there are.

    With `once`, equal rows are paired in their order, and none twice.
    """
    names = [name for name in rows.names if name in others.names and name not in ignored]
    own, theirs = _hashes(rows, names), _hashes(others, names)
    own_order, their_order = np.argsort(own, kind="stable"), np.argsort(theirs, kind="stable")
    own, theirs = own[own_order], theirs[their_order]
    first, stop = np.searchsorted(theirs, own), np.searchsorted(theirs, own, "right")
    places = first + once * (np.arange(len(own)) - np.searchsorted(own, own))
    paired = (places < stop) & bool(names)
    found, counts = np.full(len(rows), -1, np.int64), np.empty(len(rows), np.int64)
    found[own_order[paired]], counts[own_order] = their_order[places[paired]], stop - first
    return found, counts
