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
from likewise_engine.text.kinds import AMOUNT, CODE, DATE, EMAIL, ORGANISATION, PERSON, PHONE, PLAIN, URL

_MOST_FOR_LOOKUPS, _MOST_FOR_GROUPS = 1.5, -2.0
"""The log odds of a vetoed pair. Its row goes to review, or stays apart."""
_HOPELESS = -8.0
_AGREES = 0.72
_CARELESS = 0.12
"""From this LEAST_DIFFERING, one and a half in a hundred, a batch has shown that any of its values may be wrong."""
_ENOUGH_COLUMNS = 4
"""In such a batch, so many agreeing columns of any kind outweigh a conflict. A shared home alone often fills three."""
_SHARED_CODE = 0.5
"""A column of codes that are repeated more often than this, as postcodes are, names no single thing."""
_LABEL, _SHORT = 3 / 7, 8 / 12
"""As `Trait.WORDS`, three words and eight."""
_NEVER = 2.0
_RARE_TEXT, _LONG_CODE = 0.6 / 1.6, 0.4
"""As `Cell.AGREED`, more than one word that no other row has; and as `Cell.CHARACTERS`, seven or more."""

OWN_WORDS, OWN_CODES = CONFLICTS, CONFLICTS + 1
"""Two more conflicts: each cell has a word, or a code, that the other lacks."""
_PLACES = (*range(FIRST_CONFLICT, FIRST_CONFLICT + CONFLICTS), Cell.WORD_CONFLICT.value, Cell.CODE_CONFLICT.value)
_LEAST = (*[0.0] * CONFLICTS, 0.0, 0.3)
ALL_CONFLICTS = len(_PLACES)
_SELDOM = 0.04
"""Those two count in a column where a batch's sure duplicates have them less often than this."""
_TOO_OFTEN, _MOSTLY = 0.4, 0.5
"""No name is mistyped so often, and no number, in which every slip is a conflict. Likely pairs that conflict more are
one vendor's articles or one firm's staff."""


class Rates(NamedTuple):
    """For each column of a batch and each conflict, how often its sure pairs have it there, and its likely ones."""

    sure: Doubles
    likely: Doubles


class Vetoes(NamedTuple):
    counted: Flags2D
    """For each column, the conflicts that count there."""
    needed: Floats3D
    """For a column in conflict and one that agrees, the AGREED and the CHARACTERS from which the second outweighs."""
    absolute: Flags
    """The columns whose conflicts nothing outweighs."""
    wording: Flags
    """The columns that count among those that agree. Two numbers are often close by chance."""
    most: float
    careless: bool

    @classmethod
    def of(cls, profile: Profile, columns: Records, competing: bool, rates: Rates | None = None) -> "Vetoes":
        kinds, traits = columns["kind"], profile.traits
        person, organisation, repeated = kinds == PERSON, kinds == ORGANISATION, traits[:, Trait.REPEATED]
        counted = np.ones((len(kinds), ALL_CONFLICTS), np.bool_)
        counted[:, Conflict.UNLIKE], counted[:, OWN_WORDS:] = organisation, False
        # Many surnames are first names too, and a surname may change.
        counted[:, Conflict.FIRST_NAME] = traits[:, Trait.GIVEN_NAMES] >= traits[:, Trait.SURNAMES] / 2
        # A short text that tells the rows apart as well as any name is one, as a plant's is beside its owner's.
        naming = (kinds <= ORGANISATION) & ~columns["exact"]
        naming &= (repeated <= repeated[naming].min(initial=1) + 0.05) & (traits[:, Trait.WORDS] <= _SHORT)
        counted[:, Conflict.UNLIKE] |= (kinds == PLAIN) & naming & (not competing)
        absolute = np.zeros(len(kinds), np.bool_)
        if rates is not None:
            # Nothing says whether a text names the thing or describes it, but its duplicates do. Another surname is
            # left to the network where a date of birth can speak for it.
            counted[:, OWN_WORDS] = (kinds == PLAIN) | organisation | (person & (DATE not in kinds))
            counted[:, OWN_CODES] = kinds == PLAIN
            counted[:, OWN_WORDS:] &= rates.sure[:, OWN_WORDS:] < _SELDOM
            # Where a label such as a cuisine often differs, only the pairs that share it look sure.
            named = naming | person | ((traits[:, Trait.WORDS] >= _LABEL) & (traits[:, Trait.WORDS] <= _SHORT))
            often = rates.likely[:, OWN_WORDS] > _TOO_OFTEN
            counted[:, OWN_WORDS] &= named | (rates.likely[:, OWN_WORDS] < 3 * _SELDOM)
            counted[:, OWN_WORDS] |= named & often & (kinds <= ORGANISATION)
            absolute = (rates.likely * counted).max(axis=1) > np.where(kinds <= ORGANISATION, _TOO_OFTEN, _MOSTLY)
        # A brand that many rows have does not outweigh a model, but any name outweighs an address or a number.
        telling = (repeated <= np.maximum(repeated + 0.1, 0.3)[:, None]) | (kinds > ORGANISATION)[:, None]
        impersonal, needed = ~person[:, None], np.zeros((len(kinds), len(kinds), 2), np.float32)
        names = ((kinds == EMAIL) | organisation) & telling | ((kinds == CODE) & (repeated <= _SHARED_CODE))
        names |= impersonal & np.isin(kinds, (PLAIN, PERSON, URL, PHONE)) & telling
        needed[:, :, 0] = np.where(names & ~columns["exact"], _RARE_TEXT * (kinds == PLAIN), _NEVER)
        needed[:, kinds == CODE, 1] = _LONG_CODE
        careless = bool(traits[:, Trait.LEAST_DIFFERING].max(initial=0) >= _CARELESS)
        return cls(
            counted, needed, absolute, kinds != AMOUNT, _MOST_FOR_LOOKUPS if competing else _MOST_FOR_GROUPS, careless
        )


@inner
def has_conflict(cell: Floats, conflict: int) -> bool:
    return bool(cell[_PLACES[conflict]] > _LEAST[conflict])


@inner
def _first_conflict(counted: Flags, cell: Floats) -> int:
    for conflict in range(ALL_CONFLICTS):
        if counted[conflict] and has_conflict(cell, conflict):
            return conflict
    return -1


@inner
def find_veto(vetoes: Vetoes, evidence: Floats2D) -> tuple[int, int]:
    """The first column with a conflict that nothing outweighs, or -1; and the conflict."""
    for column in range(len(evidence)):
        conflict = (
            -1 if evidence[column, Cell.EQUAL.value] else _first_conflict(vetoes.counted[column], evidence[column])
        )
        if conflict < 0:
            continue
        outweighed, agreeing = False, 0
        for other in range(len(evidence)):
            cell, needed = evidence[other], vetoes.needed[column, other]
            if cell[Cell.SIMILARITY.value] >= _AGREES and _first_conflict(vetoes.counted[other], cell) < 0:
                outweighed |= cell[Cell.AGREED.value] >= needed[0] and cell[Cell.CHARACTERS.value] >= needed[1]
                agreeing += vetoes.wording[other]
        if vetoes.absolute[column] or not (outweighed or (vetoes.careless and agreeing >= _ENOUGH_COLUMNS)):
            return column, conflict
    return -1, -1


@inner
def apply_vetoes(vetoes: Vetoes, evidence: Floats, competing: bool, odds: Doubles) -> None:
    """To one input's rivals. Where they compete, a veto must not make a match of a rival that stood behind."""
    passed = -math.inf
    for rival in range(len(odds) if competing else 0):
        if odds[rival] > max(passed, _HOPELESS) and find_veto(vetoes, evidence[rival])[0] >= 0:
            passed = odds[rival]
    for rival in range(len(odds)):
        own = odds[rival]
        if own > _HOPELESS and (own <= passed if competing else find_veto(vetoes, evidence[rival])[0] >= 0):
            # They near their bound without reaching it, and so keep their order.
            odds[rival] = -math.log(math.exp(-own) + math.exp(-vetoes.most))
