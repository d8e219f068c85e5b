"""How a rival stands as a whole, and among the other rivals."""

import math
from enum import IntEnum, auto

import numpy as np

from likewise_engine.runtime.arrays import Floats, Hashes, Ints
from likewise_engine.runtime.jit import inner
from likewise_engine.similarity.pair_features import SIDE, Cell, Side


class Standing(IntEnum):
    """Of a rival as a whole."""

    SIMILARITY = 0
    INPUT_GRAMS = auto()
    COSINE = auto()
    AGREED = auto()
    CODE = auto()
    SIMILARITY_LEAD = auto()
    """This and the next ones: how far the five above are ahead of the best other rival's."""
    INPUT_GRAMS_LEAD = auto()
    COSINE_LEAD = auto()
    AGREED_LEAD = auto()
    CODE_LEAD = auto()
    REFERENCE_GRAMS = auto()
    BEST_OTHER = auto()
    COMPARED = auto()


STANDING = len(Standing)
_LEADS = Standing.SIMILARITY_LEAD.value
_LEAST_OTHER = 0.3
"""A search that stops early never sees weak rivals, so having one must count the same as having none."""


@inner
def _summarise(evidence: Floats, shares: Floats, out: Floats) -> None:
    similarity = agreed = compared = code = 0.0
    for column in range(len(shares)):
        cell, share = evidence[column], shares[column]
        compared += share * cell[Cell.COMPARED.value]
        similarity += share * cell[Cell.SIMILARITY.value]
        agreed += share * cell[Cell.AGREED.value] / (1 - cell[Cell.AGREED.value])
    for side, measure in ((0, Standing.INPUT_GRAMS.value), (SIDE, Standing.REFERENCE_GRAMS.value)):
        found = total = 0.0
        for column in range(len(shares)):
            cell = evidence[column, side:]
            # The weight is squashed, so a long description counts for little more than a name.
            weight = shares[column] * cell[Side.GRAM_WEIGHT.value]
            found, total = found + weight * cell[Side.GRAMS_ANYWHERE.value], total + weight
            code = max(code, cell[Side.CODE_WHOLE.value], 0.7 * cell[Side.CODE_PART.value])
        out[measure] = found / max(total, 1e-9)
    out[Standing.COSINE.value] = math.sqrt(out[Standing.INPUT_GRAMS.value] * out[Standing.REFERENCE_GRAMS.value])
    out[Standing.SIMILARITY.value], out[Standing.CODE.value] = similarity / max(compared, 1e-9), code
    out[Standing.AGREED.value], out[Standing.COMPARED.value] = agreed / (agreed + 1), compared / (compared + 3)


@inner
def fill_standing(offsets: Ints, scored: Ints, evidence: Floats, shares: Floats, entities: Hashes, out: Floats) -> None:
    for query in range(len(scored)):
        first, stop = offsets[query], offsets[query] + scored[query]
        for rival in range(first, stop):
            _summarise(evidence[rival], shares, out[rival])
        for rival in range(first, stop):
            entity = entities[rival] if len(entities) else np.uint64(0)
            for measure in range(_LEADS):
                best = _LEAST_OTHER
                for other in range(first, stop):
                    if other != rival and not (entity and entities[other] == entity):
                        best = max(best, out[other, measure])
                lead = out[rival, measure] - best
                out[rival, _LEADS + measure] = lead / (abs(lead) + 0.15)
                if measure == Standing.SIMILARITY.value:
                    out[rival, Standing.BEST_OTHER.value] = best
