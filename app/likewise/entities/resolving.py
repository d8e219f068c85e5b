"""From an index's rows and its latest resolution to the next one. It is the grouping of a batch, with `previous`."""

import time
from collections.abc import Collection
from itertools import islice

import numpy as np

from likewise.catalog.entry import Entry
from likewise.catalog.resolution import Basis, Resolution, Summary
from likewise.limits.claims import need
from likewise.limits.estimates import RESOLVED_ROW
from likewise.matching.decided_rows import find_keys
from likewise.matching.decisions import Decision
from likewise.matching.grouping import find_groups
from likewise.matching.operations import about
from likewise.matching.survival import rules_for
from likewise.options import GroupOptions, ranking_columns
from likewise.state.entity_log import KINDS, EventKind, Events
from likewise_engine.grouping.constraints import Lists, latest_holding
from likewise_engine.grouping.lasting_ids import NO_ID, Carried, carry_ids, key_order
from likewise_engine.grouping.survivorship import surviving_rows
from likewise_engine.index import Index
from likewise_engine.runtime.arrays import Ints, Records
from likewise_engine.runtime.parallel import Progress
from likewise_engine.segments.crosswalk import Crosswalk
from likewise_engine.tables.keys import file_hashes, find_rows, hash_rows
from likewise_engine.tables.table import Table


def basis_of(entry: Entry, constraints: dict[int, Decision]) -> Basis:
    return Basis(entry.record.edited, len(constraints), next(reversed(constraints), 0))


def resolved(
    entry: Entry,
    constraints: dict[int, Decision],
    weights: Records | None,
    progress: Progress | None,
) -> tuple[Resolution, Events]:
    index, definition, (options, old) = entry.index, entry.record.definition, entry.resolving()
    began, key, rules = time.time(), definition.key_names, rules_for(options.survive, definition.names, index.names)
    stored = sum(segment.table.cells.data.nbytes + segment.table.cells.offsets.nbytes for segment in index.segments)
    need("work", 2 * stored + RESOLVED_ROW * len(index))
    live = np.flatnonzero(index.live)
    live = live[key_order(index.take(live, key), key)]
    # With the key first, it settles which of several equal rows represents them.
    compared = index.take(live, list(dict.fromkeys([*key, *definition.names])))
    fields = dict(definition) | dict(options)
    grouping = GroupOptions(**{name: fields[name] for name in GroupOptions.model_fields})
    groups = find_groups(compared, grouping, progress, weights, *_constraints(index, live, constraints.values()))

    previous = index.entities(live)
    carried = carry_ids(groups.representative, np.where(previous, previous, NO_ID), entry.record.next_entity)
    is_member = groups.representative != np.arange(len(live))
    order = np.argsort(2 * carried.entities + is_member, kind="stable")
    places, starts = np.empty(len(live), np.int64), np.flatnonzero(~is_member[order])
    places[order] = np.arange(len(live))

    chosen = [name for name, rule in rules.items() if rule != "representative"]
    values = index.take(live, list(dict.fromkeys([*chosen, *ranking_columns(rules)])))
    with about("In the index's rows, counted in the order of their keys"):
        found = surviving_rows(values, rules, groups, order[starts])
        survivors = {name: _narrowed(places[rows] - starts) for name, rows in found}
    events = _events(carried, entry.record.next_entity, old.ids[~np.isin(old.ids, previous)])
    logged = old.summary.events + len(events.kinds)
    summary = Summary(basis_of(entry, constraints), began, seconds=time.time() - began, events=logged)
    crosswalk = Crosswalk.of(compared.take(order, key), key, carried.entities[order])
    return Resolution(summary, crosswalk, groups.confidence[order], survivors, _merged(old.merged, carried)), events


def _narrowed(numbers: Ints) -> Records:
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def _constraints(index: Index, live: Ints, decisions: Collection[Decision]) -> tuple[Lists, Lists]:
    """`together` and `apart`, as positions in `live`. What follows through a row holds although it is deleted."""
    if not decisions:
        return (), ()
    key, named = index.definition.key, [key for each in decisions for key in each.keys]
    rows, keys = find_keys(index, named), Table.from_rows(named, key)
    firsts = find_rows(keys, file_hashes(hash_rows(keys, key)), np.ones(len(keys), np.bool_), keys, key)
    places = np.empty(index.bases[-1] + 1, np.int64)
    places[live] = np.arange(len(live))
    gone = -1 - np.where(firsts >= 0, firsts, np.arange(len(keys)))
    numbers = iter(np.where(rows >= 0, places[rows], gone).tolist())
    return latest_holding([(bool(each.together), list(islice(numbers, len(each.keys)))) for each in decisions])


def _events(carried: Carried, first_new: int, retired: Ints) -> Events:
    created = np.arange(first_new, carried.next_entity)
    pairs: dict[EventKind, Ints] = {
        "created": np.column_stack([created, 0 * created]),
        "split": carried.split,
        "merged": carried.merged,
        "retired": np.column_stack([retired, 0 * retired]),
    }
    kinds = np.repeat(np.arange(len(KINDS)), [len(pairs[kind]) for kind in KINDS])
    return Events(kinds, *np.concatenate([pairs[kind] for kind in KINDS]).T)


def _merged(old: Ints, carried: Carried) -> Ints:
    """An id leads straight to its last survivor, however often that was merged in turn."""
    if not len(carried.merged):
        return old
    new = carried.merged[np.argsort(carried.merged[:, 1]), ::-1]
    then = new[np.minimum(np.searchsorted(new[:, 0], old[:, 1]), len(new) - 1)]
    both = np.concatenate([np.column_stack([old[:, 0], np.where(then[:, 0] == old[:, 1], then[:, 1], old[:, 1])]), new])
    return both[np.argsort(both[:, 0])]
