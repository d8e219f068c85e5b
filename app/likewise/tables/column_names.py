"""Which input column is which reference column. A misspelt name must never pass for a blank column."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from itertools import chain

from likewise.options import GENERATED_KEY, ColumnMap
from likewise.tables.frame import Frame, merged
from likewise_engine.errors import InvalidInput, UnknownColumn
from likewise_engine.tables.table import NULL, Table

Rows = Table | Frame
Inputs = Mapping[str, tuple[str, ...]]
"""For each reference column, the input columns whose values are joined to make it. Mostly that is one."""


def fold(name: str) -> str:
    """Names match when only case or surrounding spaces differ."""
    return unicodedata.normalize("NFC", name.strip().casefold())


def find_name(name: str, known: Sequence[str]) -> str | None:
    if name in known:
        return name
    folded = fold(name)
    alike = [other for other in known if fold(other) == folded]
    if len(alike) > 1:
        raise InvalidInput(f"The columns {_listed(alike)} could each be {name!r}. Rename one, or use its exact name.")
    return alike[0] if alike else None


def known_name(name: str, known: Sequence[str]) -> str:
    found = find_name(name, known)
    if found is None:
        raise UnknownColumn(name, known)
    return found


def locate(
    table: Rows, needed: Sequence[str], known: Sequence[str], mapping: ColumnMap | None, has_header: bool
) -> Inputs:
    """The input's names for each known column that it has. `needed` are those that the work reads."""
    if not mapping and set(table.names).issubset(known):
        found = as_named(table.names)
    else:
        mapped = _mapped(table, known, mapping or {}, has_header)
        found = _by_name(table, needed, known, mapped, has_header)
    missing = [name for name in needed if name not in found]
    if missing and (has_header or len(input_names(found)) < len(table.names)):
        lack = "The header lacks" if has_header else "No row has"
        advice = "" if has_header else ", or send it as null"
        raise InvalidInput(
            f"{lack} the column{'s' * (len(missing) > 1)} {_listed(missing)}. Expected: {_listed(needed)}. "
            f"Found: {_listed(table.names)}. Correct the name{advice}."
        )
    return found


def as_named(names: Sequence[str]) -> Inputs:
    return {name: (name,) for name in names}


def input_names(found: Inputs) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(found.values())))


def inputs_of(mapping: ColumnMap | None, spelt: Callable[[str], str]) -> Inputs:
    """`map` turned round. Columns that share an input share all of theirs."""
    targets = {
        column: list(dict.fromkeys(map(spelt, [names] if isinstance(names, str) else names)))
        for column, names in (mapping or {}).items()
    }
    inputs: dict[str, tuple[str, ...]] = {}
    for column, names in targets.items():
        inputs |= {name: (*inputs.get(name, ()), column) for name in names}
    for column, names in targets.items():
        if any(inputs[name] != inputs[names[0]] for name in names):
            raise InvalidInput(
                f"`map` sends {column!r} to {_listed(names)}, and another input to only some of them. "
                "Send both to the same columns."
            )
    return inputs


def _mapped(table: Rows, known: Sequence[str], mapping: ColumnMap, has_header: bool) -> Inputs:
    """Each target of `map`, with the input columns that feed it, but for those that JSON rows leave out."""
    inputs = inputs_of(mapping, lambda name: known_name(name, known))
    columns = {source: find_name(source, table.names) for source in mapping}
    for source, column in columns.items():
        if column is None and has_header:
            raise UnknownColumn(source, table.names, "`map` cannot be applied: the input")
    return {name: tuple(filter(None, map(columns.get, sources))) for name, sources in inputs.items()}


def _by_name(table: Rows, needed: Sequence[str], known: Sequence[str], mapped: Inputs, has_header: bool) -> Inputs:
    found = {name: columns for name, columns in mapped.items() if columns}
    taken, exact = set(input_names(found)), set(known)
    free = [column for column in table.names if column not in taken]
    found |= as_named([column for column in free if column in exact and column not in mapped])
    spellings: dict[str, list[str]] = {}
    for column in free:
        if column not in exact:
            spellings.setdefault(fold(column), []).append(column)
    for name in dict.fromkeys([*needed, *known]) if spellings else ():
        # A lookup's answer has a column `_Key`, which must not choose the rows that a write replaces.
        if name in mapped or (name == GENERATED_KEY and name not in needed):
            continue
        alike = spellings.pop(fold(name), [])
        if name not in found and len(alike) == 1:
            found[name] = (alike[0],)
        elif alike and name in needed and (name not in found or (not has_header and _fills_gaps(table, name, alike))):
            rivals = _listed([name, *alike] if name in found else alike)
            raise InvalidInput(f"The columns {rivals} could each be {name!r}. Spell it in one way.")
    return found


def _fills_gaps(table: Rows, name: str, others: Sequence[str]) -> bool:
    """Whether some JSON rows spell a field differently from the rest."""
    filled = table.select([name, *others]).kinds != NULL
    return bool((~filled[:, 0] & filled[:, 1:].any(axis=1)).any())


def pick(table: Rows, found: Inputs) -> Table:
    """A table in which the located columns have the reference's names. It may have other columns too."""
    columns = list(chain.from_iterable(found.values()))
    if len(columns) > len(found):
        rows = table if isinstance(table, Frame) else Frame.from_table(table.select(columns))
        return Frame.of({name: merged(rows.select(own).columns) for name, own in found.items()}, len(rows)).to_table()
    if isinstance(table, Frame):
        return table.select(columns).to_table().renamed(list(found))
    if columns == list(found) and len(found) == len(table.names):
        return table
    return table.select(columns).renamed(list(found))


def adopt(table: Table, found: Inputs) -> Table:
    """The whole table, with the reference's names for the located columns."""
    new = {column: name for name, columns in found.items() for column in columns}
    for column in table.names:
        if column in found and column not in new:
            raise InvalidInput(f"`map` would overwrite the input's own column {column!r}. Remove one of the two.")
    names = [new.get(column, column) for column in table.names]
    if len(new) <= len(found):
        return table.renamed(names)
    return pick(table, {name: found.get(name, (name,)) for name in names})


def _listed(names: Sequence[str], most: int = 70) -> str:
    shown = ", ".join(repr(name[:100]) for name in names[:most]) or "none"
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
