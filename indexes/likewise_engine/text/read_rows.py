"""Reading a row's compared cells, each as its column's kind."""

from typing import Annotated, NamedTuple

import numpy as np

from likewise_engine.knowledge.traits import WHOLE
from likewise_engine.runtime.arrays import Hashes, Ints, Ints2D, Record, Records
from likewise_engine.runtime.intrinsics import ZERO, extend, mix, u64
from likewise_engine.runtime.jit import inner, separate
from likewise_engine.tables.table import Cells
from likewise_engine.text.amounts import read_amount
from likewise_engine.text.compounds import join_initials, part_calling_code, part_streets
from likewise_engine.text.dates import read_date
from likewise_engine.text.kinds import ADDRESS, AMOUNT, CODE, DATE, EMAIL, ORGANISATION, PERSON, PHONE
from likewise_engine.text.phones import read_phone
from likewise_engine.text.tokenise import Row, hash_words, read_cell
from likewise_engine.text.web import read_email, read_url

MISSING, NOT_COMPARED = -1, -2
"""In place of a column's position in the input."""

COLUMN = np.dtype(
    [
        ("weight", "f8"),
        ("min_similarity", "f8"),
        ("alphabet", "i4"),
        ("numerals", "i4"),
        ("exact", "?"),
        ("kind", "i4"),
        ("style", "i4"),
        ("spread", "f8"),
        # For an input that has one value for several columns:
        ("only_parsed", "?"),  # it is compared here only if it is of this column's kind
        ("then", "i4"),  # the column whose words are put behind this one's, or -1
        ("joined", "?"),  # its words are put behind another column's
    ],
    align=True,
)
Columns = Annotated[Records, COLUMN]


class Reader(NamedTuple):
    """A table, and how to read its compared columns."""

    cells: Cells
    positions: Ints
    columns: Columns
    alphabets: Ints2D
    facts: Hashes


@inner
def _read_as_kind(row: Record, first: int, stop: int, settings: Record, facts: Hashes) -> tuple[int, int]:
    """Gives the cell's new end and its state. A value that is not of its kind stays as it is."""
    kind = settings.kind
    if kind == ADDRESS:
        return part_streets(row, first, stop, facts), 0
    if kind == ORGANISATION:
        return join_initials(row, first, stop), 0
    if kind == CODE:
        return part_calling_code(row, first, stop, facts), 0
    if kind == PHONE:
        return read_phone(row, first, stop, facts)
    if kind == AMOUNT:
        return read_amount(row, first, stop, settings.style)
    hash_words(row, first, stop)
    if kind == DATE:
        return read_date(row, first, stop, settings.style, facts)
    return read_email(row, first, stop) if kind == EMAIL else read_url(row, first, stop)


@separate
def read_row(reader: Reader, number: int, row: Row) -> int:
    """Fill in a row's words. Gives the column whose cell is too long, or -1."""
    row.start[0] = words = 0
    for column in range(len(reader.columns)):
        row.first[column] = first = words
        row.state[column] = 0
        if reader.positions[column] < 0:
            continue
        settings, cell = reader.columns[column], number * reader.cells.width + reader.positions[column]
        words = read_cell(reader.cells, cell, reader.alphabets, settings.alphabet, settings.exact, row, words)
        if words < 0:
            return column
        if words > first and settings.exact:
            # An exact value is one word with no letters, which equals no word of another column.
            text = ZERO
            for at in range(row.start[first], row.start[words]):
                text = extend(mix(text), row.chars[at])
            row.hash[first], row.letters[first] = mix(text) + u64(column), 0
            row.traits[first], row.start[words] = WHOLE, row.start[first]
            continue
        if words > first and settings.kind > PERSON:
            words, state = _read_as_kind(row, first, words, settings, reader.facts)
            row.state[column] = state
            if settings.only_parsed and not state:
                words = first
        hash_words(row, first, words)
    row.first[len(reader.columns)] = words
    return -1
