"""The rules for indexes whose rows are pushed: definitions, writes and generated keys."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from likewise.catalog.catalog import Catalog
from likewise.catalog.entry import Entry
from likewise.catalog.same_rows import same_rows
from likewise.errors import Conflict, NotFound
from likewise.formats.json_reader import read_key
from likewise.formats.upload import Upload
from likewise.limits.caps import Limits
from likewise.matching.reference import check_compared, expected_names, stored_rows, with_keys
from likewise.options import GENERATED_KEY, NAME_PATTERN, IndexDefinition, Mapped, Replace
from likewise.state.receipts import Attempt, Receipt
from likewise.state.store import Change, Record, new_id
from likewise.tables.column_names import adopt, locate
from likewise.tables.spellings import as_stored
from likewise_engine.errors import InvalidInput
from likewise_engine.index import Index
from likewise_engine.runtime.arrays import Ints
from likewise_engine.tables.keys import check_keys
from likewise_engine.tables.table import NULL, Table

DISCARDED_BY_SOURCE = "A source would discard the index's pushed rows. Delete the index first, or use another name."


@dataclass(frozen=True)
class Written:
    entry: Entry
    count: int
    keys: Ints | None
    """Each written row's key, if keys are generated."""


def check_name(name: str, owner: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InvalidInput(
            f"{owner}'s name has up to 128 letters, digits, '_', '-' and '.', and starts with neither of the last two."
        )


def check_definition(name: str, definition: IndexDefinition, limits: Limits) -> None:
    check_name(name, "An index")
    limits.check("compared_columns", len(definition.columns))
    limits.check("stored_columns", len(definition.named))


def define(catalog: Catalog, name: str, definition: IndexDefinition, limits: Limits) -> Entry:
    definition = definition.model_copy(update={"key": definition.key_names})
    with catalog.writing(name):
        old = catalog.find(name)
        if old and old.record.definition.model_dump() == definition.model_dump():
            return old
        record = (
            replace(old.record, definition=definition, progress=None, fault=None)
            if old
            else Record(name, new_id(), definition, "", 0, 1)
        )
        if not old or not len(old.index):
            return catalog.reset(record, Table.from_rows([], definition.named))
        if definition.generates_keys and not old.record.definition.generates_keys:
            raise Conflict(
                f"The index has the key {', '.join(map(repr, old.index.definition.key))}. Without `key` its rows would "
                "get other keys. Name a `key`, or delete the index first."
            )
        rows = _carried_over(old.index.rows(), definition)
        try:
            check_keys(rows, definition.key_names)
        except InvalidInput as error:
            raise Conflict(f"The new key would discard stored rows. {error}") from None
        limits.check("stored_columns", len(rows.names))
        check_compared(rows, definition.columns, limits)
        return catalog.reset(record, rows)


def create(catalog: Catalog, name: str, definition: IndexDefinition, upload: Upload, limits: Limits) -> Entry:
    """A new index and its rows, in one commit."""
    definition = definition.model_copy(update={"key": definition.key_names})
    rows = stored_rows(upload.read(expected_names(definition)), upload.has_header, definition, limits)
    limits.check("index_rows", len(rows))
    if definition.generates_keys:
        if GENERATED_KEY in rows.names:
            raise InvalidInput(f"The rows have a column {GENERATED_KEY}, which would be overwritten. Rename it.")
        rows = with_keys(rows, np.arange(1, len(rows) + 1))
    with catalog.writing(name):
        if catalog.find(name):
            raise Conflict(f"There is already an index {name!r}. Choose another name.")
        return catalog.reset(Record(name, new_id(), definition, "", 0, 1 + len(rows) * definition.generates_keys), rows)


def _carried_over(rows: Table, definition: IndexDefinition) -> Table:
    """The stored rows under a new definition. `include` may name a column that only later rows will have."""
    used = expected_names(definition.model_copy(update={"include": None}))
    try:
        rows = adopt(rows, locate(rows, used, definition.named, None, has_header=True))
    except InvalidInput as error:
        stored = str(error).replace("The header lacks", "The stored rows lack").removesuffix(".")
        raise InvalidInput(f"{stored}, or first push rows that have it.") from None
    kept = [name for name in rows.names if definition.include is None or name in definition.named]
    filled = (rows.kinds != NULL).any(axis=0)
    if lost := [name for name, has_values in zip(rows.names, filled, strict=True) if has_values and name not in kept]:
        raise Conflict(
            f"This definition would discard the pushed values of {', '.join(map(repr, lost))}. "
            "List them in `include`, or delete the index first."
        )
    return rows.select(list(dict.fromkeys([*kept, *expected_names(definition)])))


def writable(catalog: Catalog, name: str) -> Entry:
    entry = catalog.get(name)
    if entry.record.definition.source:
        raise Conflict(f"The index {name!r} follows a source, so rows cannot be pushed. Change them in the database.")
    return entry


def write(
    catalog: Catalog, name: str, upload: Upload, options: Mapped, limits: Limits, attempt: Attempt | None = None
) -> Written:
    """Replace all rows if the options are `Replace`; otherwise insert or replace the given ones."""
    if attempt and attempt.committed:
        done = attempt.committed.written_keys()
        return Written(catalog.get(name), len(done), _numbers(done) if done.names == (GENERATED_KEY,) else None)
    table = upload.read([*expected_names(writable(catalog, name).record.definition), *(options.map or ())])
    with catalog.writing(name):
        entry = writable(catalog, name)
        rows = stored_rows(table, upload.has_header, entry.record.definition, limits, entry.index.names, options.map)
        del table
        record, rows, keys = with_stored_keys(entry, rows, replacing=isinstance(options, Replace))
        if isinstance(options, Replace):
            if not len(rows) and len(entry.index) and not options.force:
                raise Conflict(f"This would replace {len(entry.index):,} rows by none. If that is meant, set `force`.")
            limits.check("index_rows", len(rows))
            entry = catalog.reset(record, rows)
        elif len(rows):
            if attempt:
                check_keys(rows, entry.index.definition.key)
                attempt.keep(Receipt.of(name, entry.index, rows))
            entry = catalog.change(record, Change(upserts=rows), limits)
        return Written(entry, len(rows), keys)


def with_stored_keys(entry: Entry, rows: Table, replacing: bool = False) -> tuple[Record, Table, Ints | None]:
    """The record to commit, the rows with the keys that they will have, and those keys if they are generated."""
    record, index = entry.record, entry.index
    if not record.definition.generates_keys:
        return record, as_stored(index, rows, index.definition.key), None
    keys = _keys_for(rows, index, record.next_key, replacing)
    return replace(record, next_key=max(record.next_key, int(keys.max(initial=0)) + 1)), with_keys(rows, keys), keys


def _numbers(keys: Table) -> Ints:
    numbers: Ints = keys.to_arrow().column(0).cast("int64").to_numpy()
    return numbers


def _keys_for(rows: Table, index: Index, next_key: int, replacing: bool) -> Ints:
    """A row that gives its `_key` replaces that row, and one that is reloaded unchanged keeps its key.

    Every other row gets a number that was never used.
    """
    keys = np.zeros(len(rows), np.int64)
    if GENERATED_KEY in rows.names:
        texts = rows.select([GENERATED_KEY]).to_arrow().column(0).fill_null("")
        given = pc.not_equal(pc.utf8_trim_whitespace(texts), "").to_numpy()
        found = index.find(rows.select([GENERATED_KEY]))
        for row in np.flatnonzero(given & (found < 0))[:1]:
            raise InvalidInput(f"Row {row + 1} has a {GENERATED_KEY} that no stored row has. Leave it out of new rows.")
        keys[given] = _numbers(index.take(found[given], [GENERATED_KEY]))
    if replacing and len(index) and not keys.all():
        old = index.rows()
        old_keys = _numbers(old.select([GENERATED_KEY]))
        free, keyless = np.flatnonzero(~np.isin(old_keys, keys)), np.flatnonzero(keys == 0)
        free = free[np.argsort(old_keys[free])]
        found, _ = same_rows(rows if len(keyless) == len(rows) else rows.take(keyless), old.take(free), [GENERATED_KEY])
        keys[keyless[found >= 0]] = old_keys[free[found[found >= 0]]]
    new = keys == 0
    keys[new] = next_key + np.arange(np.count_nonzero(new))
    return keys


def get_row(catalog: Catalog, name: str, key: str) -> Table:
    index = catalog.get(name).index
    rows = index.find(as_stored(index, read_key(key, index.definition.key), index.definition.key))
    if rows[0] < 0:
        raise NotFound(f"The index {name!r} has no row with this key.")
    return index.take(rows)


def delete_row(catalog: Catalog, name: str, key: str, limits: Limits) -> None:
    with catalog.writing(name):
        record, row = writable(catalog, name).record, get_row(catalog, name, key)
        catalog.change(record, Change(deletes=row.select(record.definition.key_names)), limits)
