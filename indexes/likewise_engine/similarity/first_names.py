"""Whether two aligned names have different first names, as the people of one family do."""

from likewise_engine.knowledge.traits import FEMALE, FILLER, GIVEN_NAME, MALE, MARKER, SURNAME, TITLE, fame
from likewise_engine.runtime.arrays import Record
from likewise_engine.runtime.intrinsics import i64
from likewise_engine.runtime.jit import inner
from likewise_engine.text.edit_distance import likeness
from likewise_engine.text.lexicon import ABBREVIATION, NICKNAME, ROMANISED, SAME, TYPO
from likewise_engine.text.tokenise import AFTER_BREAK, AFTER_SYMBOL, length

_USUAL = 0.4
"""The fame from which a name is more often meant than mistyped."""
_COMPARABLE = 0.21
"""A rarer name is meant too, unless the other has this much more fame: it is then over 30 times as common."""
_OUTNUMBERED = 40
_ONE_SOUND, _ONE_VOWEL, _ONE_GLIDE = 0.9, 0.85, 0.8
"""The least `sound_likeness` of two spellings of one name; of two where one has a letter more, which is then no
consonant; and of two where one has a y for the other's i or e, as Ayesha has for Aisha."""
_Y, _I_AND_E = (sum(1 << (letter & 31) for letter in letters) for letters in (b"y", b"ie"))
_ONE_ACROSS_SCRIPTS = 0.76
_SEXES = MALE | FEMALE
_PET_ENDINGS = tuple(b"eiy")


@inner
def first_name(row: Record, column: int, person: bool) -> int:
    """The first word after any title or, as in Hale, Anna and Sokolov Ivan Petrovich, after the surname."""
    first, stop = i64(row.first[column]), i64(row.first[column + 1])
    lead = first
    for word in range(first + 1, stop):
        if row.gap[word] == AFTER_BREAK and lead == first and not row.traits[word] & (FILLER | MARKER):
            lead = word
    while lead + 1 < stop and row.traits[lead] & FILLER:
        # Al and Che are small words, and first names too.
        if person and lead == first == stop - 2 and row.traits[lead] & (GIVEN_NAME | TITLE) == GIVEN_NAME:
            break
        lead += 1
    if person and lead == first < stop - 1 and row.link[lead] == SAME and not row.traits[lead] & GIVEN_NAME:
        lead += row.traits[lead + 1] & GIVEN_NAME != 0 and (row.traits[lead] & SURNAME != 0 or stop - first > 2)
    return lead


@inner
def may_be_first_name(traits: int, person: bool) -> bool:
    """No list has every country's names. Where a person's stands, a word that people write is one too."""
    return bool(traits & GIVEN_NAME or (person and fame(traits) > 0 and not traits & SURNAME))


@inner
def outnumbers(row: Record, word: int, other_row: Record, other: int) -> bool:
    """The table knows its country: beside a thousand Lindas, five Linas are slips."""
    return bool(row.rows[word] > _OUTNUMBERED * (other_row.rows[other] + 1))


@inner
def _is_short_form(query: Record, partner: int, row: Record, word: int) -> bool:
    """Mel is one of Melissa, and Katie of Katherine. Chloe only happens to be within Charlotte."""
    shorter, shared = min(length(row, word), length(query, partner)), 0
    while shared < shorter and row.chars[row.start[word] + shared] == query.chars[query.start[partner] + shared]:
        shared += 1
    ends = row.chars[row.start[word + 1] - 1], query.chars[query.start[partner + 1] - 1]
    last = ends[0] if length(row, word) == shorter else ends[1]
    return bool(shared == shorter or (shared >= 3 and row.link[word] == ABBREVIATION and last in _PET_ENDINGS))


@inner
def are_two_names(query: Record, partner: int, row: Record, word: int) -> bool:
    """Daniel and Daniela are, and so are Tim and Tom, or Marie and Marine. Diona is a slip for Diana."""
    size, other_size, link = length(row, word), length(query, partner), row.link[word]
    traits, others, longer = row.traits[word], query.traits[partner], max(size, other_size)
    listed, least = traits & others & GIVEN_NAME != 0, min(fame(traits), fame(others))
    comparable = abs(fame(traits) - fame(others)) < _COMPARABLE
    # A slip often makes an everyday word of some language, so a word that no list has must be rare.
    meant = (least >= _USUAL or comparable) if listed else (least <= _USUAL and comparable)
    outnumbered = outnumbers(row, word, query, partner) or outnumbers(query, partner, row, word)
    if outnumbered and link != ROMANISED and not (listed and least >= _USUAL):
        return False
    if meant and (traits | others) & _SEXES == _SEXES:
        return not (link == NICKNAME and min(size, other_size) <= min(longer - 2, 5))
    if link == ROMANISED:
        return bool(listed and row.score[word] < _ONE_ACROSS_SCRIPTS)
    if link not in (TYPO, ABBREVIATION) or _is_short_form(query, partner, row, word):
        return False
    if link == ABBREVIATION:
        return bool(listed)
    letters = row.letters[word] ^ query.letters[partner]
    one_start = row.chars[row.start[word]] == query.chars[query.start[partner]]
    if row.score[word] + 1e-4 < likeness(1, longer):
        return bool(row.sound[word] < (_ONE_GLIDE if one_start and letters & ~_I_AND_E == _Y else _ONE_SOUND))
    if size != other_size:
        return bool(letters and meant and listed and not outnumbered and row.sound[word] < _ONE_VOWEL)
    # A slip seldom hits the first letter.
    return bool(letters and (meant or (listed and not one_start)))


@inner
def _is_own(row: Record, word: int, other: Record, lead: int) -> bool:
    """Whether a first name is paired with nothing, or only with a name made from it, as Ivan is with Ivanovich."""
    if row.link[word] not in (TYPO, ABBREVIATION, ROMANISED):
        return not row.link[word]
    return bool(row.partner[word] != lead and length(other, row.partner[word]) >= length(row, word) + 2)


@inner
def is_other_person(query: Record, lead: int, row: Record, other: int, column: int) -> bool:
    """By first names that each has alone, or that start alike and go on otherwise, as in Jean-Paul."""
    words = min(query.first[column + 1] - query.first[column], row.first[column + 1] - row.first[column])
    if _is_own(query, lead, row, other) and _is_own(row, other, query, lead):
        return bool(query.traits[lead] & row.traits[other] & GIVEN_NAME or words > 1)
    if lead + 1 == query.first[column + 1] or other + 1 == row.first[column + 1]:
        return False
    if not query.traits[lead + 1] & row.traits[other + 1] & GIVEN_NAME:
        return False
    if not query.link[lead + 1] and not row.link[other + 1]:
        return bool(AFTER_SYMBOL in (query.gap[lead + 1], row.gap[other + 1]))
    # José María is a man and María José a woman, and Ahmed Mohammed Khalil is the son of Mohammed Ahmed Khalil.
    turned = query.hash[lead] == row.hash[other + 1] and query.hash[lead + 1] == row.hash[other]
    return bool(turned and other + 2 < row.first[column + 1] and not row.traits[other + 2] & MARKER and words > 2)
