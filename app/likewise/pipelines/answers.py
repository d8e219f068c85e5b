"""A run's result as JSON or as a flat table."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import pairwise, repeat
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import UNSET, Meta, Struct, UnsetType

from likewise.answers.flat import entity_column, input_columns, key_column, score_column, stored_columns, word_column
from likewise.answers.json import OBJECTS_AT_ONCE, Candidate, encode, lookup_results, spliced
from likewise.formats.chunking import spans
from likewise.formats.files import write_file
from likewise.formats.media import JSON, TYPED
from likewise.formats.types import key_type, with_type
from likewise.matching.output_columns import flat_header
from likewise.matching.results import Found, candidate_sizes, row_sizes, stored_sizes
from likewise.pipelines.plan import Plan, Planned
from likewise.pipelines.run_state import (
    DUPLICATE,
    INSERTED,
    INVALID,
    NEW,
    NOWHERE,
    OUTCOMES,
    REVIEW,
    Count,
    Reason,
    RunState,
    Written,
)
from likewise.pipelines.steps import Insert, Outcome, Run
from likewise.tables.column_names import fold
from likewise.tables.frame import STRING, Frame, Series
from likewise_engine.index import Index
from likewise_engine.runtime.arrays import Ints
from likewise_engine.tables.table import Table

_ADDED = ("_Outcome", "_Step", "_Key", "_DuplicateOf", "_Similarity", "_Confidence", "_Reasons", "_Checksum")


class RowResult(Struct, gc=False):
    outcome: Outcome
    step: Annotated[int | None, Meta(description="The step that settled the row, from 0; null if it is `new`.")]
    key: Annotated[Any, Meta(description="The key that was matched or inserted, or that its original ends with.")]
    duplicate_of: Annotated[int | None, Meta(description="Its original's position among the rows, from 0.")]
    candidates: Annotated[list[Candidate], Meta(description="Those of the lookup that settled it.")]
    reasons: Annotated[list[Reason], Meta(description="Every rule that it fails.")]
    checksum: str | None
    columns: Annotated[dict[str, Any], Meta(description="Those from `derive` and `attach`.")] | UnsetType = UNSET


class RunAnswer(Struct, gc=False):
    """One result for each input row, in order. A pipeline that has an `input` gives `rows` and `outcomes` instead."""

    stale: bool
    steps: list[Count]
    rows: int | UnsetType = UNSET
    outcomes: Annotated[dict[str, int], Meta(description="How many rows have each.")] | UnsetType = UNSET
    outputs: list[Written] | UnsetType = UNSET
    results: list[RowResult] | UnsetType = UNSET


def pipeline_answer(state: RunState, options: Run, form: str) -> Iterable[bytes]:
    if state.plan.pipeline.input:
        counts = dict[str, int](
            zip(OUTCOMES, np.bincount(state.outcomes, minlength=len(OUTCOMES)).tolist(), strict=True)
        )
        return [encode(RunAnswer(state.stale, state.counts(), len(state.rows), counts, state.written))]
    return _json(state) if form == JSON else write_file(_parts(state, options, form in TYPED), form, options.raw)


def _has_entities(plan: Plan) -> bool:
    return any(index.crosswalk for index in plan.indexes)


def added_names(plan: Plan) -> list[str]:
    cleaned, stored = (f"{name}_clean" for name in plan.cleaned), (f"match_{name}" for name in plan.stored)
    entity = ["_Entity"] * _has_entities(plan)
    return [*_ADDED, *plan.made, *cleaned, *stored, *entity]


def pipeline_header(state: RunState, options: Run) -> list[str]:
    return flat_header(state.rows.names, added_names(state.plan), options)


def check_fits_a_sheet(state: RunState, options: Run) -> None:
    """Before an insert, while its rows are still `new`."""
    from likewise.formats.xlsx_writer import check_fits

    wanted = {OUTCOMES.index(name) for name in options.only or OUTCOMES}
    wanted |= {NEW} if wanted & {INSERTED, INVALID, DUPLICATE, REVIEW} else set()
    check_fits(state.rows.take(np.flatnonzero(np.isin(state.outcomes, list(wanted)))))


def shown_keys(state: RunState, last: Planned | None) -> Iterator[Table]:
    """The stored keys that a file will have, and before an insert those that its rows bring."""
    for at, holder in enumerate(state.holders):
        yield holder.take(state.key_rows[state.key_holders == at], holder.definition.key)
    for name in (step.makes[0] for step in state.plan.steps if step.attached):
        yield Frame.of({name: state.columns[fold(name)]}, len(state.rows)).to_table()
    best = _best_rows(state)
    for at, consulted in enumerate(state.consulted):
        yield consulted.index.take(best[state.answered_by == at], consulted.index.definition.key)
    if last and isinstance(last.action, Insert):
        key = state.plan.entries[last.action.index].index.definition.key
        yield state.read({name: read for name, read in last.reads.items() if name in key}, state.pending()).to_table()


class _Reasons:
    """Each row's reasons, in the order of the steps and their rules."""

    def __init__(self, state: RunState) -> None:
        self.kinds = [reason for reason, _ in state.reasons]
        rows = np.concatenate([np.empty(0, np.int64), *(rows for _, rows in state.reasons)])
        kinds = np.repeat(np.arange(len(self.kinds)), [len(rows) for _, rows in state.reasons])
        self.chosen = kinds[np.argsort(rows, kind="stable")]
        self.offsets = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=len(state.rows)))])

    def lists(self, start: int, stop: int) -> list[list[Reason]]:
        offsets = self.offsets[start : stop + 1]
        reasons = [self.kinds[kind] for kind in self.chosen[offsets[0] : offsets[-1]].tolist()]
        return [reasons[first:last] for first, last in pairwise((offsets - offsets[0]).tolist())]

    def texts(self, rows: Ints) -> Series:
        lists = pa.LargeListArray.from_arrays(self.offsets, self.chosen).take(rows)
        texts = pa.array(map(_as_text, self.kinds), STRING).take(lists.values)
        joined = pc.binary_join(pa.LargeListArray.from_arrays(lists.offsets, texts), pa.scalar("; ", STRING))
        return Series.of(pc.if_else(pc.equal(joined, ""), None, joined))


def _as_text(reason: Reason) -> str:
    text = reason.rule if reason.message is UNSET else reason.message
    return f"{reason.column + ': ' if reason.column else ''}{text}{' (warn)' * (reason.severity == 'warn')}"


def _gathered(holders: Sequence[Index], which: Ints, rows: Ints, take: Callable[[Index, Ints], Table]) -> Table:
    """Rows from several indexes. Where `which` is negative, nulls."""
    if len(which) and (only := which.max()) >= 0 and not ((which >= 0) & (which != only)).any():
        return take(holders[only], np.where(which < 0, -1, rows))
    parts, order, size = [], np.full(len(rows), -1, np.int64), 0
    for at in np.unique(which[which >= 0]).tolist():
        own = np.flatnonzero(which == at)
        parts.append(take(holders[at], rows[own]))
        order[own], size = size + np.arange(len(own)), size + len(own)
    return Table.concat(parts).take(order)


def _keys(state: RunState, roots: Ints) -> Table:
    def take(index: Index, rows: Ints) -> Table:
        keys = index.take(rows, index.definition.key)
        if len(keys.names) == 1:
            return keys.renamed(["key"])
        return Frame(("key",), [key_column(Frame.from_table(keys).columns)], len(rows)).to_table()

    return _gathered(state.holders, state.key_holders[roots].astype(np.int64), state.key_rows[roots], take).select(
        ["key"]
    )


def row_keys(state: RunState, roots: Ints) -> Series:
    return Frame.from_table(_keys(state, roots)).columns[0]


def of_keyed_rows(state: RunState, roots: Ints, name: str) -> Series:
    """A column of the stored rows whose keys these rows have."""
    which, rows = state.key_holders[roots].astype(np.int64), state.key_rows[roots]
    found = _gathered(state.holders, which, rows, lambda index, own: index.take(own, [name]))
    return Frame.from_table(found.select([name])).columns[0]


def _entities(state: RunState, roots: Ints) -> Ints:
    """Of the stored rows whose keys these rows have; 0 for none."""
    found, which = np.zeros(len(roots), np.int64), state.key_holders[roots]
    for at, holder in enumerate(state.holders):
        if holder.crosswalk:
            found[which == at] = holder.entities(state.key_rows[roots[which == at]])
    return found


def _best_rows(state: RunState) -> Ints:
    best = np.full(len(state.rows), NOWHERE, np.int64)
    for at, consulted in enumerate(state.consulted):
        places = np.flatnonzero(state.answered_by[consulted.rows] == at)
        best[consulted.rows[places]] = consulted.matches.rows[consulted.matches.offsets[places]]
    return best


def _positions(values: Ints) -> pa.Array:
    return pa.array(values, pa.int64(), mask=values == NOWHERE)


def _sizes(state: RunState, roots: Ints) -> Ints:
    """At most so many bytes of stored rows go into each row's result."""
    sizes = np.zeros(len(state.rows), np.int64)
    for consulted in state.consulted:
        sizes[consulted.rows] += candidate_sizes(consulted.index, consulted.matches)
    for at, holder in enumerate(state.holders):
        own = (state.key_holders[roots] == at) & (state.key_rows[roots] >= 0) & (sizes == 0)
        sizes[own] = stored_sizes(holder, state.key_rows[roots][own])
    return sizes


def _made(state: RunState) -> Frame:
    return Frame.of({name: state.columns[fold(name)] for name in state.plan.made}, len(state.rows))


class AddedColumns:
    """What a flat answer has beyond the input. With `typed`, every column has its type."""

    def __init__(self, state: RunState, typed: bool) -> None:
        self._state, self._typed, self.names = state, typed, added_names(state.plan)
        self._roots, self._best, self._reasons = state.roots(), _best_rows(state), _Reasons(state)
        cleaned = {f"{name}_clean": state.clean[state.names[name]] for name in state.plan.cleaned}
        self._whole = Frame.of(input_columns(_made(state), typed).by_name() | cleaned, len(state.rows))

    def sizes(self) -> Ints:
        return row_sizes(self._whole) + _sizes(self._state, self._roots)

    def take(self, rows: Ints, wanted: Collection[str]) -> dict[str, Series]:
        """These rows, which must be in order, of the `wanted` columns."""
        state, typed = self._state, self._typed

        def keys() -> Series:
            found = row_keys(state, self._roots[rows])
            return with_type(found, key_type([*state.plan.indexes, *state.holders])) if typed else found

        makers: list[Callable[[], Series]] = [
            lambda: word_column(OUTCOMES, state.outcomes[rows]),
            lambda: Series.of_numbers(_positions(state.steps[rows].astype(np.int64))),
            keys,
            lambda: Series.of_numbers(_positions(state.originals[rows])),
            lambda: score_column(state.similarity[rows]),
            lambda: score_column(state.confidence[rows]),
            lambda: self._reasons.texts(rows),
            lambda: state.checksums.take(rows),
        ]
        columns = {name: make() for name, make in zip(_ADDED, makers, strict=True) if name in wanted}
        columns |= self._whole.select([name for name in self._whole.names if name in wanted]).take(rows).by_name()
        if stored := [name for name in state.plan.stored if f"match_{name}" in wanted]:
            indexes, which = (
                [consulted.index for consulted in state.consulted],
                state.answered_by[rows].astype(np.int64),
            )
            found = _gathered(indexes, which, self._best[rows], Index.take).select(stored)
            matched = stored_columns(found, [*state.plan.indexes, *indexes], typed)
            columns |= {f"match_{name}": column for name, column in zip(stored, matched, strict=True)}
        if "_Entity" in wanted and _has_entities(state.plan):
            columns["_Entity"] = entity_column(_entities(state, self._roots[rows]))
        return columns


def _parts(state: RunState, options: Run, typed: bool) -> Iterator[Frame]:
    names, given = tuple(pipeline_header(state, options)), input_columns(state.rows, typed)
    added = AddedColumns(state, typed)
    kept = np.flatnonzero(np.isin(state.outcomes, [OUTCOMES.index(name) for name in options.only or OUTCOMES]))
    for span in spans((row_sizes(given) + added.sizes())[kept], names):
        rows = kept[span]
        yield Frame(names, [*given.take(rows).columns, *added.take(rows, set(added.names)).values()], len(rows))


def _json(state: RunState) -> Iterator[bytes]:
    roots, reasons, made = state.roots(), _Reasons(state), _made(state)

    def part(span: slice) -> bytes:
        start, stop = span.start, span.stop
        results = map(
            RowResult,
            [OUTCOMES[outcome] for outcome in state.outcomes[start:stop].tolist()],
            [None if step == NOWHERE else step for step in state.steps[start:stop].tolist()],
            _keys(state, roots[start:stop]).values(),
            [None if row == NOWHERE else row for row in state.originals[start:stop].tolist()],
            _candidates(state, start, stop),
            reasons.lists(start, stop),
            state.checksums.text[start:stop].to_pylist(),
            made.slice(start, stop).to_table().to_rows() if made.names else repeat(UNSET),
        )
        return encode(list(results))[1:-1]

    parts = spans(_sizes(state, roots) + row_sizes(made), made.names, OBJECTS_AT_ONCE) if len(state.rows) else ()
    return spliced(RunAnswer(state.stale, state.counts(), outputs=state.written or UNSET, results=[]), map(part, parts))


def _candidates(state: RunState, start: int, stop: int) -> list[list[Candidate]]:
    candidates: list[list[Candidate]] = [[]] * (stop - start)
    for at, consulted in enumerate(state.consulted):
        first, last = np.searchsorted(consulted.rows, [start, stop]).tolist()
        rows = consulted.rows[first:last]
        results = lookup_results(Found(state.rows, consulted.index, consulted.matches), first, last)
        for place in np.flatnonzero(state.answered_by[rows] == at).tolist():
            candidates[rows[place] - start] = results[place].candidates
    return candidates
