"""What grouping needs to know of each form by itself."""

import math
from typing import NamedTuple

import numpy as np

from likewise_engine.knowledge.traits import FILLER, GIVEN_NAME, KNOWN, LINKED, MARKER, NUMERIC
from likewise_engine.runtime.arrays import Floats, Hashes, Records, Smalls
from likewise_engine.runtime.intrinsics import mix
from likewise_engine.runtime.jit import kernel
from likewise_engine.runtime.parallel import in_parts
from likewise_engine.segments.forms import Forms, load_in_turn
from likewise_engine.similarity.align import end_number
from likewise_engine.text.column_plan import BOTH, LEADING, TRAILING
from likewise_engine.text.read_rows import Columns
from likewise_engine.text.tokenise import NO_VALUE, Rows, length, two_rows

_USUAL_WORDS, _USUAL_COLUMNS = 8, 4
"""In a row that has more, each flaw counts for less."""


class Outline(NamedTuple):
    """Of each form."""

    filled: Smalls
    familiar: Smalls
    """How many of its words other rows or the lexicon have too, and so are unlikely to be misspelt."""
    characters: Smalls
    care: Floats
    """1 without a blank or a word that looks garbled, and about a third of that for each."""
    numerals: Hashes
    """A hash of the numbers that must agree."""


def outline(forms: Forms, settings: Records) -> Outline:
    size = len(forms.alive)
    counts = np.zeros((3, size), np.int32)
    out = Outline(counts[0], counts[1], counts[2], np.empty(size, np.float32), np.zeros(size, np.uint64))
    in_parts(lambda start, stop: _outline(forms, settings, start, stop, two_rows(), out), size, 10_000, 100_000)
    return out


@kernel
def _outline(forms: Forms, settings: Columns, start: int, stop: int, rows: Rows, out: Outline) -> None:
    row, columns = rows[0], len(settings)
    for form in range(start, stop):
        load_in_turn(forms, form, columns, row)
        out.characters[form] = row.start[row.first[columns]]
        odd = 0
        for word in range(row.first[columns]):
            rare = row.rows[word] <= 2 and not row.traits[word] & (KNOWN | NUMERIC)
            odd += rare or (length(row, word) <= 2 and not row.traits[word] & (NUMERIC | FILLER))
            out.familiar[form] += row.rows[word] > 1 or row.traits[word] & (FILLER | GIVEN_NAME | MARKER | LINKED) != 0
        for column in range(columns):
            if row.first[column] == row.first[column + 1]:
                continue
            out.filled[form] += not row.state[column] & NO_VALUE
            for end in (LEADING, TRAILING):
                if settings[column].numerals in (end, BOTH):
                    out.numerals[form] = mix(out.numerals[form] + end_number(row, column, end == TRAILING))
        blanks = (columns - out.filled[form]) * min(_USUAL_COLUMNS / columns, 1.0)
        out.care[form] = math.exp(-odd * _USUAL_WORDS / max(row.first[columns], _USUAL_WORDS) - blanks)
