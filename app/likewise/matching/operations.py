"""Lookup, matching and comparing, as routes and commands both call them.

With `flat`, the answer will be a file, whose column names are then checked before the work and not after it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar, cast

import numpy as np

from likewise.errors import ServiceError
from likewise.formats.upload import Upload
from likewise.limits.caps import Limits
from likewise.limits.claims import expect_answer, need, still_wanted
from likewise.limits.estimates import for_candidate
from likewise.matching.apply_decisions import apply
from likewise.matching.decisions import Verdicts
from likewise.matching.filters import check_filters, check_points, point_name
from likewise.matching.output_columns import lookup_header
from likewise.matching.reference import building, check_compared, expected_names, stored_rows, with_keys
from likewise.matching.results import FEW_CANDIDATES, Found, is_light, stored_sizes
from likewise.matching.search import compared_names, search, spread_of
from likewise.options import GENERATED_KEY, Compare, ExactLookup, FuzzyLookup, Queueing, Reference
from likewise.tables.column_names import find_name, known_name, locate, pick
from likewise_engine.definition import Column, ExactOptions, FuzzyOptions
from likewise_engine.errors import InvalidInput
from likewise_engine.index import Index
from likewise_engine.lookup.compare_pairs import compare
from likewise_engine.lookup.correction import Correction
from likewise_engine.lookup.matches import Matches
from likewise_engine.runtime.arrays import Doubles, Ints, Records
from likewise_engine.runtime.parallel import Progress
from likewise_engine.tables.table import Table

Asked = TypeVar("Asked", bound=ExactOptions | FuzzyOptions)

_BYTES_AT_ONCE = 64 << 20


def look_up(
    index: Index,
    upload: Upload,
    options: ExactLookup | FuzzyLookup,
    limits: Limits,
    flat: bool,
    progress: Progress | None = None,
    verdicts: Verdicts | None = None,
) -> Found:
    options, compared = resolve_on(index, options, limits)
    if options.map:
        spread_of(index, options.map, compared)
    expected = [*compared, *(options.map or ()), *(options.between or ())]
    former = upload.optional = verdicts.former if verdicts else ()
    rows = upload.read_frame(expected) if flat else upload.read(expected)
    known = tuple(dict.fromkeys([*index.names, *former])) if former else index.names
    ranged = {name: find_name(name, rows.names) for name in options.between or ()}
    lacking = [name for name, column in ranged.items() if not column]
    known = (*known, *(column or name for name, column in ranged.items()))
    found = locate(rows, [*compared, *lacking], known, options.map, upload.has_header)
    points = {point_name(name): (column,) if column else found.get(name) for name, column in ranged.items()}
    if flat:
        lookup_header(rows.names, compared, index, options)
        found = {name: column for name, column in found.items() if name in compared or name in former}
    queries = pick(rows, {**found, **{name: columns for name, columns in points.items() if columns}})
    matches = find_matches(index, verdicts, queries, options, limits, progress)
    kept = queries if isinstance(options, Queueing) and options.queue else None
    return Found(rows, index, matches, is_light=is_light(index, matches), queries=kept)


def resolve_on(index: Index, options: Asked, limits: Limits) -> tuple[Asked, tuple[str, ...]]:
    """The options with `on` as the index spells it, and the compared columns."""
    limits.check("candidates", options.limit)
    compared = compared_names(index, options)
    check_filters(index, options)
    if options.on:
        allowed = index.plan.names if isinstance(options, FuzzyOptions) else index.names
        given = dict.fromkeys(options.on)
        limits.check("stored_columns", len(given))
        compared = tuple(dict.fromkeys(known_name(name, allowed) for name in given))
        limits.check("compared_columns", len(compared))
        if compared != options.on:
            return cast(Asked, options.model_copy(update={"on": compared})), compared
    return options, compared


def find_matches(
    index: Index,
    verdicts: Verdicts | None,
    queries: Table,
    options: ExactOptions | FuzzyOptions,
    limits: Limits,
    progress: Progress | None = None,
    positions: Ints | None = None,
) -> Matches:
    """For a stored index, `verdicts` are `catalog.decisions.verdicts(entry.record, entry.index)`.

    `positions` say where the queries are in the input, if they are only some of it.
    """
    most, on = len(queries) * min(options.limit, len(index)), compared_names(index, options)
    limits.check("answer_candidates", most)
    if isinstance(options, FuzzyOptions):
        check_compared(queries, [column for column in index.definition.columns if column.name in on], limits)
        if options.exhaustive:
            limits.check("exhaustive_pairs", len(queries) * len(index))
    check_points(index, queries, options, positions)
    find = search if most <= FEW_CANDIDATES else _search_in_parts
    matches = find(index, queries, options, progress, verdicts.correction if verdicts else None)
    if verdicts:
        matches = apply(verdicts, index, queries, options, matches)
    if len(matches.rows) > FEW_CANDIDATES:
        # An answer repeats a stored row each time that it is found.
        size = int(stored_sizes(index, matches.rows).sum())
        limits.check_answer(size)
        expect_answer(size)
    return matches


def _search_in_parts(
    index: Index,
    queries: Table,
    options: ExactOptions | FuzzyOptions,
    progress: Progress | None,
    correction: Correction | None,
) -> Matches:
    """Rows often have far fewer candidates than `limit`, so the parts that are done say what all will need."""
    each = for_candidate(len(options.on or index.plan.names), isinstance(options, FuzzyOptions) and options.explain)
    size, limit, found, parts = len(queries), min(options.limit, len(index)), 0, list[Matches]()
    step = max(_BYTES_AT_ONCE // (each * limit), 1)

    def told(done: int, total: int) -> None:
        if progress:
            progress(len(parts) * step + len(part) * done // max(total, 1), size)

    for start in range(0, size, step):
        part = queries.slice(start, start + step)
        need("search", each * max(found * size // max(start, 1), found + len(part) * limit))
        parts.append(search(index, part, options, told, correction))
        found += len(parts[-1].rows)
    need("search", 0)
    need("work", each * found, more=True)
    return Matches.concat(parts)


def index_reference(upload: Upload, options: Reference, limits: Limits, weights: Records | None) -> Index:
    """An index for one match, which is saved nowhere. Without a key, the rows are numbered from 1."""
    limits.check("stored_columns", len(options.named))
    rows = stored_rows(upload.read(expected_names(options)), upload.has_header, options, limits)
    limits.check("index_rows", len(rows))
    if options.generates_keys and GENERATED_KEY not in rows.names:
        rows = with_keys(rows, np.arange(1, len(rows) + 1))
    with building(rows, options.columns):
        return Index.build(options.for_engine(), rows, weights)


def compare_pairs(upload: Upload, options: Compare, limits: Limits) -> Doubles:
    pairs = upload.read(("first", "second"))
    check_compared(pairs, [Column.model_validate({"name": name}) for name in pairs.names], limits)
    return compare(pairs, options.scorer, still_wanted)


@contextmanager
def about(source: str) -> Iterator[None]:
    """Say which of two inputs an error is about."""
    try:
        yield
    except (InvalidInput, ServiceError) as error:
        error.args = (f"{source}: {error}",)
        raise
