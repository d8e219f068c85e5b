"""The rows that decisions name: finding them by their keys, and telling whether a key is still the same row's."""

import unicodedata
import zlib
from collections.abc import Sequence
from itertools import islice

import numpy as np
from msgspec.structs import replace

from likewise.matching.decisions import Decision, Key
from likewise.tables.spellings import as_stored
from likewise_engine.index import Index
from likewise_engine.runtime.arrays import Ints, among, distinct
from likewise_engine.tables.table import Table

_BLANK = "0" * 8
_ASCII_SIGNS = bytes(code for code in range(128) if not chr(code).isalnum())


def find_keys(index: Index, keys: Sequence[Key]) -> Ints:
    """A key may have been stored when its source's values were spelt otherwise."""
    return index.find(as_stored(index, Table.from_rows(keys, index.definition.key), index.definition.key))


def _letters(text: bytes) -> bytes:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.decode()).casefold())).encode()


def digests(index: Index, rows: Ints, names: Sequence[str]) -> list[list[str]]:
    """Of the cells' letters and digits. They are stored, so unlike the engine's reading, they must never change."""
    data, offsets, _, width = index.take(rows, names).cells
    # UTF-8 never has this byte, so all cells can lose their ASCII signs at once.
    cells = np.insert(data, offsets[1:], 0xFF).tobytes().lower().translate(None, _ASCII_SIGNS).split(b"\xff")[:-1]
    sums = np.array([zlib.crc32(cell if cell.isascii() else _letters(cell)) for cell in cells], ">u4")
    texts = sums.tobytes().hex(" ", 4).split()
    return [texts[at : at + width] for at in range(0, len(texts), width)]


def anchored(decisions: Sequence[Decision], index: Index) -> list[Decision]:
    """With what the index compares now, and what their rows look like. A digest keeps no deleted row's text."""
    names = index.definition.names
    seen = iter(digests(index, find_keys(index, [key for each in decisions for key in each.keys]), names))
    return [
        replace(
            each,
            on=each.on or (names if set(each.row) <= set(names) else tuple(each.row)),
            defined=names,
            seen=list(islice(seen, len(each.keys))),
        )
        for each in decisions
    ]


def named_rows(index: Index, decisions: Sequence[Decision]) -> list[list[tuple[int, bool]]]:
    """For each of each decision's `keys`: its row or -1, and whether none of the compared values is left in that."""
    rows = find_keys(index, [key for each in decisions for key in each.keys])
    names = list(dict.fromkeys(name for each in decisions for name in each.defined if name in index.names))
    present = digests(index, rows, names) if names else [[]] * len(rows)
    found, usual = zip(rows.tolist(), present, strict=True), tuple(names)

    def is_another(decision: Decision, at: int, own: list[str]) -> bool:
        if not decision.seen or (decision.defined == usual and decision.seen[at] == own):
            return False
        seen, now = zip(decision.defined, decision.seen[at], strict=True), dict(zip(names, own, strict=True))
        left = [now[name] == digest for name, digest in seen if digest != _BLANK and name in now]
        return bool(left) and not any(left)

    return [
        [(row, row >= 0 and is_another(each, at, own)) for at, (row, own) in enumerate(islice(found, len(each.keys)))]
        for each in decisions
    ]


def with_aliases(index: Index, rows: Ints) -> Ints:
    """These rows, and the live ones that have the entity of one of them."""
    if not index.has_entities:
        return distinct(rows)
    entities = np.concatenate([segment.row_entities for segment in index.segments])
    own = entities[rows]
    return distinct(np.concatenate([rows, np.flatnonzero(among(entities, own[own != 0]) & index.live)]))
