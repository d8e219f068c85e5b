"""Grouping an upload's rows, as routes, commands and the Python API call it."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal
from itertools import chain, islice

import msgspec
import numpy as np

from likewise.formats.upload import Upload
from likewise.limits.caps import Limits
from likewise.limits.claims import need
from likewise.limits.estimates import GROUPED_FORM, for_candidate
from likewise.matching.output_columns import group_header
from likewise.matching.previous_ids import PreviousIds
from likewise.matching.reference import building, check_compared, key_table
from likewise.matching.results import Grouped
from likewise.matching.survival import rules_for, surviving
from likewise.options import OTHERS, Grouping, GroupOptions, ranking_columns
from likewise.tables.column_names import Inputs, Rows, as_named, find_name, locate, pick
from likewise_engine.errors import InvalidInput
from likewise_engine.grouping.constraints import Contradiction, Lists, check_constraints
from likewise_engine.grouping.group import Groups, group
from likewise_engine.runtime.arrays import Ints, Records
from likewise_engine.runtime.parallel import Progress
from likewise_engine.tables.keys import check_keys, find_rows
from likewise_engine.tables.table import Table

_MOST_NAMED = 10
_encode = msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode
_decode = msgspec.json.Decoder(float_hook=Decimal).decode


def group_rows(
    upload: Upload, options: Grouping, limits: Limits, flat: bool, progress: Progress | None, weights: Records | None
) -> Grouped:
    """With `flat`, the answer will be a file, whose column names are then checked before the work."""
    rules = rules_for(options.survive, options.names)
    needed = list(dict.fromkeys([*(options.key or ()), *rules, *ranking_columns(options.survive)]))
    if options.previous and find_name(options.previous, needed):
        raise InvalidInput(
            f"`previous` names {options.previous!r}, which another option reads. Give ids a column of their own."
        )
    read = [*needed, options.previous] if options.previous else needed
    limits.check("stored_columns", len(read))
    limits.check("option_values", sum(map(len, (*options.together, *options.apart))))
    rows = upload.read_frame(read) if flat else upload.read(read)
    found = locate(rows, read, read, None, upload.has_header)
    if OTHERS in options.survive:
        spelt = {column: name for name, (column,) in found.items()}
        found = {**as_named([column for column in rows.names if column not in spelt]), **found}
        names = (spelt.get(column, column) for column in rows.names)
        rules = rules_for(options.survive, options.names, [name for name in names if name != options.previous])
    if flat:
        group_header(rows.names, list(rules), options)
    with ThreadPoolExecutor(1) as beside:
        picking = beside.submit(pick, rows, found)
        keys = _keys(rows, found, options)
        together, apart = _constraints(keys, options)
    named = picking.result()
    previous = PreviousIds.read(named, options) if options.has_entities else None
    # With the key first, it settles which of several equal rows represents them.
    compared = named.select(needed)
    check_compared(compared, options.columns, limits)
    if options.explain:
        need("work", len(rows) * for_candidate(len(options.columns), True), more=True)
    groups = find_groups(compared, options, progress, weights, together, apart, options.explain)
    shown = _shown(groups.representative, options)
    clean = surviving(named, rules, groups, limits, shown)
    return Grouped(rows, keys, groups, shown, clean, *(previous.carried(groups, keys) if previous else ()))


def find_groups(
    rows: Table,
    options: GroupOptions,
    progress: Progress | None,
    weights: Records | None,
    together: Lists = (),
    apart: Lists = (),
    explain: bool = False,
) -> Groups:
    def told(done: int, forms: int) -> None:
        # Copies of a row cost nothing here, and only the engine knows how many there are.
        need("search", GROUPED_FORM * forms)
        if progress:
            progress(done, forms)

    least, accept = options.min_similarity, options.accept.confidence
    with building(rows, options.columns):
        groups = group(
            rows, options, least, told, weights, accept=accept, together=together, apart=apart, explain=explain
        )
    need("build", 0)
    need("search", 0)
    return groups


def _keys(rows: Rows, found: Inputs, options: Grouping) -> Table:
    if not options.key:
        return key_table(np.arange(1, len(rows) + 1))
    # JSON rows may all lack a column.
    return pick(rows, {name: found[name] for name in options.key if name in found}).select(options.key)


def _shown(representative: Ints, options: Grouping) -> Ints:
    rows = np.arange(len(representative))
    if options.only == "representatives":
        return np.flatnonzero(representative == rows)
    return np.flatnonzero(np.bincount(representative)[representative] > 1) if options.only else rows


def _constraints(keys: Table, options: Grouping) -> tuple[Lists, Lists]:
    """Check the rows' keys, and give the positions of those in `together` and in `apart`."""
    if not (options.key or options.together or options.apart):
        return (), ()
    postings, both = check_keys(keys, keys.names), []
    for option, lists in (("together", options.together), ("apart", options.apart)):
        given = list(chain.from_iterable(lists))
        wanted = Table.from_rows([_as_row(key, keys.names, option) for key in given], keys.names)
        rows = find_rows(keys, postings, np.ones(len(keys), np.bool_), wanted, keys.names)
        if unknown := list(dict.fromkeys(_written(given[at]) for at in np.flatnonzero(rows < 0))):
            more = f" and {len(unknown) - _MOST_NAMED:,} more" * (len(unknown) > _MOST_NAMED)
            advice = "Use the values of `key`." if options.key else "Without `key`, a row's key is its position from 1."
            raise InvalidInput(
                f"`{option}` names keys that no row has: {', '.join(unknown[:_MOST_NAMED])}{more}. {advice}"
            )
        positions = iter(rows.tolist())
        both.append([list(islice(positions, len(each))) for each in lists])
    together, apart = both
    for listed, positions_of in zip(options.apart, apart, strict=True):
        if len(set(positions_of)) < len(listed):
            twice = listed[np.argmax(np.bincount(positions_of)[positions_of] > 1)]
            raise InvalidInput(f"`apart` would keep the key {_written(twice)} from itself. List it once.")
    try:
        check_constraints(together, apart)
    except Contradiction as error:
        by_row = dict(zip(chain.from_iterable(apart), chain.from_iterable(options.apart), strict=True))
        one, other = (_written(by_row[row]) for row in error.rows)
        raise InvalidInput(
            f"The keys {one} and {other} are to be `apart`, but `together` joins them, itself or through other rows. "
            "Remove one of the two."
        ) from None
    return together, apart


def _as_row(key: object, names: Sequence[str], option: str) -> dict[str, object]:
    if len(names) == 1:
        return {names[0]: key}
    if isinstance(key, str):
        # As a file's `_key_in` has it.
        with suppress(msgspec.DecodeError, RecursionError):
            key = _decode(key)
    if not isinstance(key, list | tuple) or len(key) != len(names):
        raise InvalidInput(
            f"`{option}` has the key {_written(key)}. Write each key as a list of the values of {', '.join(names)}."
        )
    return dict(zip(names, key, strict=True))


def _written(key: object) -> str:
    return _encode(key).decode()[:100]
