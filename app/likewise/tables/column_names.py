"""Which input column is which reference column. A misspelt name must never pass for a blank column."""

import unicodedata
from collections.abc import Mapping, Sequence

from likewise.options import GENERATED_KEY
from likewise.tables.frame import Frame
from likewise_engine.errors import InvalidInput, UnknownColumn
from likewise_engine.tables.table import NULL, Table

Rows = Table | Frame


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
    table: Rows, needed: Sequence[str], known: Sequence[str], mapping: Mapping[str, str] | None, has_header: bool
) -> dict[str, str]:
    """The input's name for each known column that it has. `needed` are those that the work reads."""
    if not mapping and all(name in known for name in table.names):
        found = {name: name for name in table.names}
        mapped: dict[str, str] = {}
    else:
        mapped = _mapped(table, known, mapping or {}, has_header)
        found = _by_name(table, needed, known, mapped, has_header)
    missing = [name for name in needed if name not in found]
    if missing and (has_header or len(set(found.values())) < len(table.names)):
        lack = "The header lacks" if has_header else "No row has"
        advice = "" if has_header else ", or send it as null"
        raise InvalidInput(
            f"{lack} the column{'s' * (len(missing) > 1)} {_listed(missing)}. Expected: {_listed(needed)}. "
            f"Found: {_listed(table.names)}. Correct the name{advice}."
        )
    return found


def _mapped(table: Rows, known: Sequence[str], mapping: Mapping[str, str], has_header: bool) -> dict[str, str]:
    """Each target of `map`, with the input column that feeds it; the empty name where JSON rows leave that out."""
    mapped: dict[str, str] = {}
    for source, target in mapping.items():
        name, column = known_name(target, known), find_name(source, table.names)
        if name in mapped:
            raise InvalidInput(f"`map` sends two columns to {name!r}. Keep one.")
        if column is None and has_header:
            raise UnknownColumn(source, table.names, "`map` cannot be applied: the input")
        mapped[name] = column or ""
    return mapped


def _by_name(
    table: Rows, needed: Sequence[str], known: Sequence[str], mapped: Mapping[str, str], has_header: bool
) -> dict[str, str]:
    found = {name: column for name, column in mapped.items() if column}
    taken, exact = set(found.values()), set(known)
    free = [column for column in table.names if column not in taken]
    found |= {column: column for column in free if column in exact and column not in mapped}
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
            found[name] = alike[0]
        elif alike and name in needed and (name not in found or (not has_header and _fills_gaps(table, name, alike))):
            rivals = _listed([name, *alike] if name in found else alike)
            raise InvalidInput(f"The columns {rivals} could each be {name!r}. Spell it in one way.")
    return found


def _fills_gaps(table: Rows, name: str, others: Sequence[str]) -> bool:
    """Whether some JSON rows spell a field differently from the rest."""
    filled = table.select([name, *others]).kinds != NULL
    return bool((~filled[:, 0] & filled[:, 1:].any(axis=1)).any())


def pick(table: Rows, found: Mapping[str, str]) -> Table:
    """A table in which the located columns have the reference's names. It may have other columns too."""
    if isinstance(table, Frame):
        return table.select(list(found.values())).to_table().renamed(list(found))
    if all(name == column for name, column in found.items()) and len(found) == len(table.names):
        return table
    return table.select(list(found.values())).renamed(list(found))


def adopt(table: Table, found: Mapping[str, str]) -> Table:
    """The whole table, with the reference's names for the located columns."""
    new = {column: name for name, column in found.items()}
    names = [new.get(column, column) for column in table.names]
    for column in table.names:
        if column in found and column not in new:
            raise InvalidInput(f"`map` would overwrite the input's own column {column!r}. Remove one of the two.")
    return table.renamed(names)


def _listed(names: Sequence[str], most: int = 70) -> str:
    shown = ", ".join(repr(name[:100]) for name in names[:most]) or "none"
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
