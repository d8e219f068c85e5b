"""Compiling every kernel ahead of the first request."""

import sys
from pathlib import Path

import numba
import numpy as np
import pyarrow as pa

from likewise_engine.definition import Column, Definition, ExactOptions, FuzzyOptions
from likewise_engine.grouping.group import Groups, group
from likewise_engine.grouping.survivorship import clean_values
from likewise_engine.index import Index
from likewise_engine.lookup.compare_pairs import compare
from likewise_engine.lookup.correction import GENERAL, Correction
from likewise_engine.lookup.decided_lists import Answer, Decided, decided_lists
from likewise_engine.lookup.exact import exact_lookup
from likewise_engine.lookup.filters import Filter, Ranges, Sieve
from likewise_engine.lookup.fuzzy import Lookup, fuzzy_lookup
from likewise_engine.lookup.range_join import range_lookup
from likewise_engine.retrieval.search import Request, search
from likewise_engine.runtime.jit import INTERPRETED, cache_directory, source_stamp
from likewise_engine.tables.column_scans import warm_scans
from likewise_engine.tables.json_list import split_list
from likewise_engine.tables.table import Table


def _marker() -> Path:
    return cache_directory() / f"compiled-{source_stamp()}-{numba.__version__}-{sys.implementation.cache_tag}"


def is_compiled() -> bool:
    return _marker().exists()


def _warm_correction(index: Index) -> None:
    lookup, query = Lookup(index, None, ()), Table.from_rows([{"name": "Ada Byrom"}])
    list(decided_lists(index, [Decided(query, (), [Answer(-1, [], 0)])]))
    reader, none = lookup.reader(index.plan, query), np.empty(0, np.uint64)
    _, found = next(search(index.plan, lookup.forms, reader, Request(lookup.effort, lookup.profile.learnt), 0, 1))
    weights = np.zeros(GENERAL), np.zeros(found.evidence.shape[1:], np.float32), none, np.empty(0)
    Correction(*weights, np.ones((1, 2), np.bool_)).apply(
        found, np.zeros(len(found.items)), none, lookup.forms, reader, 0
    )


def warm_up() -> None:
    """Run each operation once, which compiles its kernels or loads them from the cache."""
    rows = Table.from_arrow(pa.table({"id": [1, 2], "name": ["Ada Byron", "Ada BÃ\xadron"]}))
    for scorer in ("jaro", "auto"):
        definition = Definition(key=("id",), columns=(Column(name="name", scorer=scorer),))
        index = Index.build(definition, rows).changed(rows.slice(0, 1))
        fuzzy_lookup(index, rows, FuzzyOptions(explain=True))
    exact_lookup(index, rows, ExactOptions())
    _warm_correction(index)
    sizes = [len(segment.table) for segment in index.segments]
    sieves = [Sieve(np.ones(size, np.bool_), Ranges.of(size, [(np.full(size, np.nan + 0j),) * 2])) for size in sizes]
    within = Filter(sieves, np.zeros((len(rows), len(sizes), 1), np.int32))
    fuzzy_lookup(index, rows, FuzzyOptions(), within=within)
    range_lookup(index, rows, ExactOptions(), within)
    # Each row of a chain is like its neighbours only, which takes grouping through all its rounds.
    chain = [" ".join(str(7919**n % 10**6) for n in range(at, at + 8)) for at in range(1, 60)]
    for least in (None, 0.7):
        group(Table.from_rows([{"name": text} for text in chain]), definition, least)
    both = np.arange(len(rows))
    clean_values(rows, {"name": "filled"}, Groups(both * 0, np.ones(len(both)), np.ones(len(both))), both)
    compare(rows, "auto")
    warm_scans()
    split_list(rows.cells.data, 1)
    if not INTERPRETED:
        _marker().touch()
