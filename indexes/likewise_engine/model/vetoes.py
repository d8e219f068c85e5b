"""A conflict in one column holds a pair's odds down, unless another column names the thing by itself.

Sharing a home, a telephone or a birthday does not make two people one, and sharing a town does not make two houses one.
Where a conflict is outweighed, the network alone decides.
"""

import math
from typing import NamedTuple

import numpy as np

from likewise_engine.model.table_profile import Profile, Trait
from likewise_engine.runtime.arrays import Doubles, Flags, Flags2D, Floats, Floats2D, Floats3D, Records
from likewise_engine.runtime.jit import inner
from likewise_engine.similarity.conflicts import CONFLICTS, Conflict
from likewise_engine.similarity.pair_features import FIRST_CONFLICT, Cell
from likewise_engine.text.kinds import CODE, EMAIL, ORGANISATION, PERSON, PHONE, PLAIN, URL

_MOST_FOR_LOOKUPS, _MOST_FOR_GROUPS = 1.5, -2.0
"""The log odds of a vetoed pair. Its row goes to review, or stays apart."""
_HOPELESS = -8.0
_AGREES = 0.72
_CARELESS = 0.12
"""From this LEAST_DIFFERING, one and a half in a hundred, a batch has shown that any of its values may be wrong."""
_ENOUGH_COLUMNS = 4
"""In such a batch, so many agreeing columns of any kind outweigh a conflict. A shared home alone often fills three."""
_NEVER = 2.0
_RARE_TEXT, _LONG_CODE = 0.6 / 1.6, 0.4
"""As `Cell.AGREED`, more than one word that no other row has; and as `Cell.CHARACTERS`, seven or more."""


class Vetoes(NamedTuple):
    counted: Flags2D
    """For each column, the conflicts that count there."""
    needed: Floats3D
    """For a column in conflict and one that agrees, the AGREED and the CHARACTERS from which the second outweighs."""
    most: float
    careless: bool

    @classmethod
    def of(cls, profile: Profile, columns: Records, competing: bool) -> "Vetoes":
        kinds, traits = columns["kind"], profile.traits
        person, organisation, repeated = kinds == PERSON, kinds == ORGANISATION, traits[:, Trait.REPEATED]
        counted = np.ones((len(kinds), CONFLICTS), np.bool_)
        counted[:, Conflict.UNLIKE] = organisation
        # Many surnames are first names too, and a surname may change.
        counted[:, Conflict.FIRST_NAME] = traits[:, Trait.GIVEN_NAMES] >= traits[:, Trait.SURNAMES] / 2
        # A brand that many rows have does not outweigh a model, but any name outweighs an address or a number.
        telling = (repeated <= np.maximum(repeated + 0.1, 0.3)[:, None]) | (kinds > ORGANISATION)[:, None]
        impersonal, needed = ~person[:, None], np.zeros((len(kinds), len(kinds), 2), np.float32)
        names = (kinds == EMAIL) | (kinds == CODE) | (organisation & telling)
        names |= impersonal & np.isin(kinds, (PLAIN, PERSON, URL, PHONE)) & telling
        needed[:, :, 0] = np.where(names & ~columns["exact"], _RARE_TEXT * (kinds == PLAIN), _NEVER)
        needed[:, kinds == CODE, 1] = _LONG_CODE
        careless = bool(traits[:, Trait.LEAST_DIFFERING].max(initial=0) >= _CARELESS)
        return cls(counted, needed, _MOST_FOR_LOOKUPS if competing else _MOST_FOR_GROUPS, careless)


@inner
def _has_conflict(counted: Flags, cell: Floats) -> bool:
    found = False
    for conflict in range(CONFLICTS):
        found |= counted[conflict] and cell[FIRST_CONFLICT + conflict] > 0
    return found


@inner
def vetoing_column(vetoes: Vetoes, evidence: Floats2D) -> int:
    """The first column with a conflict that nothing outweighs, or -1."""
    for column in range(len(evidence)):
        if evidence[column, Cell.EQUAL.value] or not _has_conflict(vetoes.counted[column], evidence[column]):
            continue
        outweighed, agreeing = False, 0
        for other in range(len(evidence)):
            cell, needed = evidence[other], vetoes.needed[column, other]
            if cell[Cell.SIMILARITY.value] >= _AGREES and not _has_conflict(vetoes.counted[other], cell):
                outweighed |= cell[Cell.AGREED.value] >= needed[0] and cell[Cell.CHARACTERS.value] >= needed[1]
                agreeing += 1
        if not outweighed and not (vetoes.careless and agreeing >= _ENOUGH_COLUMNS):
            return column
    return -1


@inner
def apply_vetoes(vetoes: Vetoes, evidence: Floats, competing: bool, odds: Doubles) -> None:
    """To one input's rivals. Where they compete, a veto must not make a match of a rival that stood behind."""
    passed = -math.inf
    for rival in range(len(odds) if competing else 0):
        if odds[rival] > max(passed, _HOPELESS) and vetoing_column(vetoes, evidence[rival]) >= 0:
            passed = odds[rival]
    for rival in range(len(odds)):
        own = odds[rival]
        if own > _HOPELESS and (own <= passed if competing else vetoing_column(vetoes, evidence[rival]) >= 0):
            # They near their bound without reaching it, and so keep their order.
            odds[rival] = -math.log(math.exp(-own) + math.exp(-vetoes.most))
