"""The one call of the engine's lookups."""

from collections.abc import Sequence

from likewise.matching.filters import between_of, filter_for
from likewise.options import ColumnMap, WithMap
from likewise.tables.column_names import Inputs, inputs_of, known_name
from likewise.tables.spellings import as_stored
from likewise_engine.definition import ExactOptions, FuzzyOptions
from likewise_engine.errors import InvalidInput
from likewise_engine.index import Index
from likewise_engine.lookup.correction import Correction
from likewise_engine.lookup.exact import exact_lookup
from likewise_engine.lookup.fuzzy import fuzzy_lookup
from likewise_engine.lookup.matches import Matches
from likewise_engine.lookup.range_join import range_lookup
from likewise_engine.lookup.shapes import Spread, joined_columns
from likewise_engine.runtime.parallel import Progress
from likewise_engine.tables.table import Table


def search(
    index: Index,
    queries: Table,
    options: ExactOptions | FuzzyOptions,
    progress: Progress | None = None,
    correction: Correction | None = None,
) -> Matches:
    on, within = compared_names(index, options), filter_for(index, queries, options)
    if isinstance(options, FuzzyOptions):
        exact = [column.name for column in index.definition.columns if column.match == "exact" and column.name in on]
        return fuzzy_lookup(
            index, as_stored(index, queries, exact), options, progress, spread_in(index, options), within, correction
        )
    if progress:
        progress(0, 1)
    if within and between_of(options):
        return range_lookup(index, as_stored(index, queries, on), options, within)
    passes = [sieve.passes for sieve in within.sieves] if within else ()
    return exact_lookup(index, as_stored(index, queries, on), options, passes)


def compared_names(index: Index, options: ExactOptions | FuzzyOptions) -> tuple[str, ...]:
    return index.plan.names if options.on is None else options.on


def spread_in(index: Index, options: ExactOptions | FuzzyOptions) -> Spread:
    mapping = options.map if isinstance(options, WithMap) else None
    return spread_of(index, mapping, compared_names(index, options)) if mapping else ()


def as_map(spread: Sequence[Sequence[str]]) -> dict[str, tuple[str, ...]] | None:
    """For a row that has the whole value in each of the columns that share it."""
    return {names[0]: tuple(names) for names in spread if len(names) > 1} or None


def compared_parts(index: Index, options: ExactOptions | FuzzyOptions) -> Inputs:
    """For each column that shares its input, the columns whose joined text a lookup compares that with.

    A date, a telephone number or the like has none.
    """
    spread = spread_in(index, options)
    settings, sources = joined_columns(index.plan, spread)
    source = dict(zip(index.plan.names, index.plan.names if sources is None else sources.tolist(), strict=True))
    apart = dict(zip(index.plan.names, settings["only_parsed"], strict=True))
    return {
        name: () if apart[name] else tuple(other for other in names if source[other] == source[name])
        for names in spread
        for name in names
    }


def spread_of(index: Index, mapping: ColumnMap | None, on: Sequence[str]) -> Spread:
    """The compared columns that share one input, in the order in which `map` lists them."""
    shared: dict[tuple[str, ...], list[str]] = {}
    for name, inputs in inputs_of(mapping, lambda name: known_name(name, index.names)).items():
        shared.setdefault(inputs, []).append(name)
    fuzzy = {column.name for column in index.definition.columns if column.match == "fuzzy"}
    exact = {*on, *index.plan.names} - fuzzy
    for inputs, names in shared.items():
        if len(names) > 1 and (unfit := [name for name in names if name in exact]):
            raise InvalidInput(
                f"`map` sends {inputs[0]!r} to several columns, and {unfit[0]!r} is compared exactly. "
                "Give that column an input of its own, or make it fuzzy."
            )
    compared = (tuple(name for name in names if name in on) for names in shared.values())
    return tuple(names for names in compared if len(names) > 1)
