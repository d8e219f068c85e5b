"""How a candidate stands as a whole, and among the input's other candidates."""

import math
from enum import IntEnum, auto

from likewise_engine.runtime.arrays import Floats, Hashes, Ints
from likewise_engine.runtime.jit import inner
from likewise_engine.similarity.pair_features import Cell
from likewise_engine.similarity.side_features import SIDE, Side

LEADS = 7


class Standing(IntEnum):
    SIMILARITY = 0
    INPUT_GRAMS = auto()
    COSINE = auto()
    AGREED = auto()
    CODE = auto()
    INPUT_NAMED = auto()
    """How much of what is a name in the input is paired."""
    REFERENCE_HEAD = auto()
    """How much of the reference's first clauses is paired."""
    LEAD = auto()
    """The first of LEADS: how far each of the above is ahead of the best other candidate's."""
    REFERENCE_GRAMS = 2 * LEADS
    BEST_OTHER = auto()
    COMPARED = auto()
    WORST = auto()
    """The lowest similarity of a column."""


STANDING = len(Standing) + LEADS - 1
_LEAST_OTHER = 0.3
"""A search that stops early never sees weak candidates, so having one must count the same as having none."""


@inner
def _summarise(evidence: Floats, shares: Floats, out: Floats) -> None:
    similarity = agreed = compared = code = named = head = 0.0
    worst, mean = 1.0, mean_share(evidence, shares)
    for column in range(len(shares)):
        cell = evidence[column]
        share = shares[column] / mean * cell[Cell.COMPARED.value]
        if share:
            compared, similarity = compared + share, similarity + share * cell[Cell.SIMILARITY.value]
            agreed += share * cell[Cell.AGREED.value] / (1 - cell[Cell.AGREED.value])
            worst, words = min(worst, cell[Cell.SIMILARITY.value]), cell[Cell.CHARACTERS.value] > 0
            named += share * (1 - cell[Side.OWN_SHARE.value] if words else cell[Cell.SIMILARITY.value])
            head += share * (1 - cell[SIDE + Side.UNPAIRED_HEAD.value] if words else cell[Cell.SIMILARITY.value])
    for side, measure in ((0, Standing.INPUT_GRAMS.value), (SIDE, Standing.REFERENCE_GRAMS.value)):
        found = total = 0.0
        for column in range(len(shares)):
            cell = evidence[column, side:]
            # The weight is squashed, so a long description counts for little more than a name.
            weight = shares[column] * cell[Side.GRAM_WEIGHT.value]
            found, total = found + weight * cell[Side.GRAMS_ANYWHERE.value], total + weight
            code = max(code, cell[Side.CODE_WHOLE.value], 0.7 * cell[Side.CODE_PART.value])
        out[measure] = found / max(total, 1e-9)
    scale = 1 / max(compared, 1e-9)
    out[Standing.COSINE.value] = math.sqrt(out[Standing.INPUT_GRAMS.value] * out[Standing.REFERENCE_GRAMS.value])
    out[Standing.SIMILARITY.value], out[Standing.CODE.value] = similarity * scale, code
    out[Standing.INPUT_NAMED.value], out[Standing.REFERENCE_HEAD.value] = named * scale, head * scale
    out[Standing.AGREED.value], out[Standing.COMPARED.value] = agreed / (agreed + 1), compared / (compared + 3)
    out[Standing.WORST.value] = worst


@inner
def mean_share(evidence: Floats, shares: Floats) -> float:
    """Of the columns that the input fills, so that a blank column and one that is left out are the same."""
    total = count = 0.0
    for column in range(len(shares)):
        if not evidence[column, Cell.INPUT_BLANK.value]:
            total, count = total + shares[column], count + 1
    return total / count if count else 1.0


@inner
def _ahead(value: float, best: float) -> float:
    return (value - best) / (abs(value - best) + 0.15)


@inner
def _are_one(entities: Hashes, rival: int, other: int) -> bool:
    return bool(
        rival == other or (other >= 0 and len(entities) and entities[rival] and entities[rival] == entities[other])
    )


@inner
def fill_standing(offsets: Ints, scored: Ints, evidence: Floats, shares: Floats, entities: Hashes, out: Floats) -> None:
    """This also fills in each cell's lead."""
    for query in range(len(scored)):
        first, stop = offsets[query], offsets[query] + scored[query]
        for rival in range(first, stop):
            _summarise(evidence[rival], shares, out[rival])
        for measure in range(LEADS + len(shares)):
            # The best of all, and the best that is not of the same entity as that.
            best = second = _LEAST_OTHER
            leader, column = -1, measure - LEADS
            for rival in range(first, stop):
                value = out[rival, measure] if column < 0 else evidence[rival, column, Cell.SIMILARITY.value]
                if value <= second or (column >= 0 and out[rival, Standing.SIMILARITY.value] <= _LEAST_OTHER):
                    continue
                if not _are_one(entities, rival, leader):
                    second = min(best, value)
                if value > best:
                    best, leader = value, rival
            for rival in range(first, stop):
                other = second if _are_one(entities, rival, leader) else best
                if column < 0:
                    out[rival, LEADS + measure] = _ahead(out[rival, measure], other)
                else:
                    cell = evidence[rival, column]
                    cell[Cell.LEAD.value] = _ahead(cell[Cell.SIMILARITY.value], other) * cell[Cell.COMPARED.value]
                if measure == Standing.SIMILARITY.value:
                    out[rival, Standing.BEST_OTHER.value] = other
