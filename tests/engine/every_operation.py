"""Runs each operation in a new process, and prints the kernels that were not used as the warm-up expects."""

import json
import random
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa

from likewise_engine import index_file
from likewise_engine.definition import Comparison, ExactOptions, FuzzyOptions
from likewise_engine.grouping.group import Groups
from likewise_engine.grouping.self_join import Batch
from likewise_engine.grouping.sketches import alike_pairs
from likewise_engine.grouping.survivorship import surviving_rows
from likewise_engine.lookup.compare_pairs import compare
from likewise_engine.lookup.correction import GENERAL, Correction
from likewise_engine.lookup.decided_lists import Answer, Decided, decided_lists
from likewise_engine.lookup.filters import Filter, Ranges, Sieve
from likewise_engine.lookup.fuzzy import Lookup, fuzzy_lookup
from likewise_engine.lookup.hash_inputs import hash_inputs
from likewise_engine.lookup.range_join import range_lookup
from likewise_engine.retrieval.search import Request, search
from likewise_engine.runtime.jit import KERNELS
from likewise_engine.runtime.signatures import argument_types
from likewise_engine.tables import column_scans, delimited
from likewise_engine.tables.json_list import split_list
from likewise_engine.tables.table import Table
from likewise_engine.warm_up import kernels_for

from .samples import build, dirty, exact, fuzzy, grouped, people

rng = random.Random(1)


def called():
    return {name for name, kernel in KERNELS.items() if kernel.signatures}


def on_sizes_and_columns(path):
    for size in (0, 1, 400):
        rows = people(rng, size)
        rows += [dirty(rng, row) | {"id": -1 - row["id"]} for row in rows]
        for columns in (
            ["name"],
            [{"name": "name", "scorer": "token_set"}, "street", {"name": "city", "match": "exact"}],
        ):
            for entity in (None, "street"):
                index_file.save(build(rows, columns, entity=entity), path, {})
                loaded = index_file.load(path)[0]
                changed = loaded.changed(Table.from_rows(people(rng, 9)), Table.from_rows([{"id": 20}]))
                for index in (loaded, changed, build(rows, columns)):
                    for asked in ([], rows[:9]):
                        (
                            fuzzy(index, asked),
                            fuzzy(index, asked, limit=3, exhaustive=True, on=["name"], min_similarity=1),
                        )
                        exact(index, asked), exact(index, asked, ignore_case=True, limit=3)
                    table = index.rows()
                    index.find(table), Table.from_arrow(table.to_arrow(), table.kinds)
            for least in (None, 0.0, 0.3, 0.7, 1.0):
                grouped(rows, columns, least)
        for scorer in ("auto", "jaro"):
            compare(Table.from_rows(rows, ["name", "street"]), scorer)
    Table.from_arrow(pa.table({"a": ["", None], "b": [None, None]})).take(np.zeros(1, np.int32))


def correct(index):
    lookup, query = Lookup(index, None, ()), Table.from_rows([{"name": "Ada Byrom"}])
    list(decided_lists(index, [Decided(query, (), [Answer(-1, [], 0)])]))
    reader, none = lookup.reader(index.plan, query), np.empty(0, np.uint64)
    _, found = next(search(index.plan, lookup.forms, reader, Request(lookup.effort, lookup.profile.learnt), 0, 1))
    weights = np.zeros(GENERAL), np.zeros(found.evidence.shape[1:], np.float32), none, np.empty(0)
    correction = Correction(*weights, np.ones((1, 2), np.bool_))
    correction.apply(found, np.zeros(len(found.items)), none, lookup.forms, reader, 0)


def the_rest():
    given = [{"id": 1, "name": "Ada Byron"}, {"id": 2, "name": "Ada BÃ\xadron"}]
    rows, index = Table.from_rows(given), build(given, ["name"])
    fuzzy_lookup(index, rows, FuzzyOptions(explain=True))
    fuzzy(build(given, [{"name": "name", "scorer": "jaro_winkler"}]), given)
    correct(index)
    sizes = [len(segment.table) for segment in index.segments]
    sieves = [Sieve(np.ones(size, np.bool_), Ranges.of(size, [(np.full(size, np.nan + 0j),) * 2])) for size in sizes]
    within = Filter(sieves, np.zeros((len(rows), len(sizes), 1), np.int32))
    fuzzy_lookup(index, rows, FuzzyOptions(), within=within)
    range_lookup(index, rows, ExactOptions(), within)
    # Each row of a chain is like its neighbours only, which takes grouping through all its rounds.
    chain = [{"id": at, "name": " ".join(str(7919**n % 10**6) for n in range(at, at + 8))} for at in range(1, 60)]
    grouped(chain, ["name"]), grouped(chain, ["name"], 0.7)
    batch = Batch(Table.from_rows(people(rng, 400)), Comparison(columns=["name", "street"]))
    alike_pairs(batch.forms, 2, batch.outline.familiar)
    both = np.arange(len(rows))
    dict(surviving_rows(rows, {"name": "filled"}, Groups(both * 0, np.ones(len(both)), np.ones(len(both))), both))
    data, starts = np.frombuffer(b" 1", np.uint8), np.frombuffer(np.array([0, 2], np.int64).tobytes(), np.int64)
    column_scans.trim(data, starts), column_scans.read_numbers(data, starts)
    column_scans.extend_checksums(data, starts, np.full(1, column_scans.FNV_START))
    split_list(data, 1)
    delimited.write_lines(data, starts, delimited.mark_cells(data, starts, *np.zeros((2, 256), np.uint8)), 1, ord(","))
    hash_inputs([(index.plan, np.zeros(len(index.plan.names), np.uint64))], index.rows())


rows = people(rng, 400)
fuzzy(build(rows), [dirty(rng, row) for row in rows])
left_out = called() - {*kernels_for("lookup")}
before = called()
grouped(rows + [dirty(rng, row) | {"id": -1 - row["id"]} for row in rows], ["name", "street"])
left_out |= called() - before - {*kernels_for("group")}
on_sizes_and_columns(Path(sys.argv[1]))
the_rest()
others = [
    f"{name}{types}"
    for name, kernel in KERNELS.items()
    for types in kernel.signatures
    if types != argument_types(kernel.py_func)
]
print(json.dumps({"left out": [*left_out], "never called": [*KERNELS.keys() - called()], "with other types": others}))
