"""Lookup, matching, grouping and comparing, as routes and commands both call them.

With `flat`, the answer will be a file, whose column names are then checked before the work and not after it.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from app.columns import known_name, locate, pick
from app.errors import ServiceError
from app.formats.flat_answers import group_header, lookup_header
from app.formats.upload import Upload
from app.limits import Limits
from app.options import GENERATED_KEY, Compare, ExactLookup, FuzzyLookup, Grouping, Match
from app.reference import check_compared, expected_names, key_table, stored_rows, with_keys
from app.results import Found, Grouped
from indexes.compare import compare
from indexes.definition import Column, Comparison
from indexes.errors import InvalidInput
from indexes.exact import exact_lookup
from indexes.fuzzy import fuzzy_lookup
from indexes.group import group
from indexes.index import Index
from indexes.jit import Doubles
from indexes.keys import check_keys
from indexes.parallel import Progress


def look_up(
    index: Index,
    upload: Upload,
    options: ExactLookup | FuzzyLookup,
    limits: Limits,
    flat: bool,
    progress: Progress | None = None,
) -> Found:
    limits.check("candidates", options.limit)
    compared = index.definition.names
    if options.on:
        allowed = compared if isinstance(options, FuzzyLookup) else index.names
        compared = tuple(dict.fromkeys(known_name(name, allowed) for name in options.on))
        limits.check("compared_columns", len(compared))
        if compared != options.on:
            options = options.model_copy(update={"on": compared})
    rows = upload.read([*compared, *(options.map or ())])
    queries = pick(rows, locate(rows, compared, index.names, options.map, upload.has_header))
    if flat:
        lookup_header(rows.names, compared, index.names, options)
    if isinstance(options, ExactLookup):
        return Found(rows, index, exact_lookup(index, queries, options))
    check_compared(queries, [column for column in index.definition.columns if column.name in compared], limits)
    if options.exhaustive:
        limits.check("exhaustive_pairs", len(rows) * len(index))
    return Found(rows, index, fuzzy_lookup(index, queries, options, progress))


def index_reference(upload: Upload, options: Match, limits: Limits) -> Index:
    """An index for one match, which is saved nowhere. Without a key, the rows are numbered from 1."""
    rows = stored_rows(upload.read(expected_names(options)), upload.has_header, options, limits)
    limits.check("index_rows", len(rows))
    if options.generates_keys and GENERATED_KEY not in rows.names:
        rows = with_keys(rows, np.arange(1, len(rows) + 1))
    return Index.build(options.for_engine(), rows)


def group_rows(
    upload: Upload, options: Grouping, limits: Limits, flat: bool, progress: Progress | None = None
) -> Grouped:
    needed = list(dict.fromkeys([*(options.key or ()), *options.names]))
    rows = upload.read(needed)
    named = pick(rows, locate(rows, needed, needed, None, upload.has_header))
    if flat:
        group_header(rows.names, options.names, options)
    keys = named.select(options.key) if options.key else key_table(np.arange(1, len(rows) + 1))
    if options.key:
        check_keys(keys, options.key)
    compared = named.select(options.names)
    del named
    check_compared(compared, options.columns, limits)
    comparison = Comparison(**{name: getattr(options, name) for name in Comparison.model_fields})
    groups = group(compared, comparison, options.min_similarity, progress)
    return Grouped(rows, keys, compared, groups.representative, groups.score)


def compare_pairs(upload: Upload, options: Compare, limits: Limits) -> Doubles:
    pairs = upload.read(("first", "second"))
    check_compared(pairs, [Column.model_validate({"name": name}) for name in pairs.names], limits)
    return compare(pairs, options.scorer)


@contextmanager
def about(source: str) -> Iterator[None]:
    """Say which of two inputs an error is about."""
    try:
        yield
    except (InvalidInput, ServiceError) as error:
        error.args = (f"{source}: {error}",)
        raise
