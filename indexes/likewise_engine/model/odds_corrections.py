"""Two corrections to the networks' odds for a lookup, for tables unlike those that they were trained on."""

import math

from likewise_engine.model.candidate_features import Standing
from likewise_engine.runtime.arrays import Doubles, Floats
from likewise_engine.runtime.jit import inner
from likewise_engine.similarity.pair_features import SIDE, Cell, Side

_PLAIN_LIKENESS = 3.5
"""The log odds that similarity and cosine each add among rivals. From 1.5 to 6 it gained a point at top 1 on titles."""
_MOST_FOR_A_PART = 1.4
"""A confidence of 0.8."""
_TWO_WORDS, _MUCH = 0.39, 0.4


@inner
def _is_a_part(evidence: Floats, standing: Floats) -> bool:
    """Whether all that the rows share is a part of one value, as with a title and a book about it."""
    compared, part = 0, False
    for cell in evidence:
        if cell[Cell.COMPARED.value]:
            compared += 1
            for side in (0, SIDE):
                lacking, share = cell[side + Side.UNPAIRED_WORDS.value], cell[side + Side.UNPAIRED_HEAD.value]
                part |= lacking >= _TWO_WORDS and share >= _MUCH
    return bool(part and compared == 1 and standing[Standing.CODE.value] <= 0.6)


@inner
def hedge(evidence: Floats, standing: Floats, odds: Doubles) -> None:
    """Lean towards the rivals that plainly look alike, keeping the odds that any is right; and never trust a part."""
    lead, before, after = -math.inf, 0.0, 0.0
    for rival in range(len(odds)):
        lead = max(lead, odds[rival])
    for rival in range(len(odds)):
        before += math.exp(odds[rival] - lead)
        odds[rival] += _PLAIN_LIKENESS * (
            standing[rival, Standing.SIMILARITY.value] + standing[rival, Standing.COSINE.value]
        )
        after += math.exp(odds[rival] - lead)
    for rival in range(len(odds)):
        odds[rival] += math.log(before / after)
        if odds[rival] > _MOST_FOR_A_PART and _is_a_part(evidence[rival], standing[rival]):
            # Not quite flat, so that two such rivals keep their order.
            odds[rival] = _MOST_FOR_A_PART + (odds[rival] - _MOST_FOR_A_PART) / 50
