"""Which way each piece of evidence may move the odds.

A network that is free to learn that more agreement speaks against a pair does so on some tables, and then errs on
unfamiliar ones. Here half of each layer's units speak for the pair and half against it, and the weights keep the
signs that follow. The table's profile, and evidence of no clear direction, stay free.
"""

import numpy as np

from likewise_engine.model.candidate_features import STANDING, Standing
from likewise_engine.model.simd_layer import WIDTH
from likewise_engine.model.table_profile import CROWDING
from likewise_engine.runtime.arrays import Doubles
from likewise_engine.similarity.pair_features import EVIDENCE, FIRST_CONFLICT, Cell
from likewise_engine.similarity.side_features import SIDE, Side

_SIDE_FOR = (
    *(Side.GRAMS_HERE, Side.GRAMS_ANYWHERE, Side.CODE_WHOLE, Side.CODE_PART),
    *(Side.FIRST_SCORE, Side.LAST_SCORE, Side.HEAD_IN_ORDER, Side.LOOSE_SHARE),
)
_SIDE_AGAINST = (
    *range(Side.UNPAIRED_SHARE, Side.LOOSE_SHARE),
    *(Side.DESIGNATION_MISSING, Side.UNPAIRED_HEAD, Side.OWN_HEAD, Side.CODE_MISSING),
    *range(Side.CLAUSE_UNPAIRED, Side.CLAUSE_IS_FIRST),
    *(Side.TYPO_KNOWN, Side.TYPO_FAME, Side.TYPO_NAME),
)
_CELL_FOR = (
    *(Cell.EQUAL, Cell.SIMILARITY, Cell.LEAD, Cell.SPOKEN, Cell.NUMBERS_AGREE),
    *(Cell.PREFIX, Cell.COSINE, Cell.CLOSENESS),
    *range(Cell.AGREED, Cell.STEADY_CHANGED),
)
_CELL_AGAINST = (
    *(Cell.EDIT_SHARE, Cell.EDITS, Cell.STEADY_CHANGED, Cell.SERIES_CONFLICT, Cell.DESIGNATION_CONFLICT),
    *range(Cell.WORST_TYPO, Cell.SYNONYMS),
    *range(Cell.WORST_NUMBER_TYPO, Cell.REORDERED),
    *range(FIRST_CONFLICT, EVIDENCE),
)


def signs() -> dict[str, Doubles]:
    """For some fields of the weights, the sign that each weight must have, or 0."""
    side, standing, units = np.zeros(SIDE), np.ones(STANDING), np.repeat([1.0, -1.0], WIDTH // 2)
    side[list(_SIDE_FOR)], side[list(_SIDE_AGAINST)] = 1, -1
    evidence = np.concatenate([side, side, np.zeros(EVIDENCE - 2 * SIDE)])
    evidence[list(_CELL_FOR)], evidence[list(_CELL_AGAINST)] = 1, -1
    standing[[Standing.BEST_OTHER, Standing.COMPARED]] = -1, 0
    pooled = np.concatenate([units, units, standing, np.zeros(CROWDING)])
    layers = {"evidence": evidence, "second": units, "head": pooled}
    return {name: np.outer(inputs, units) for name, inputs in layers.items()} | {"out": units}
