"""A word's traits, in 32 bits: flags, then its fame, then its sense."""

from likewise_engine.runtime.jit import inner

NUMERIC, WHOLE, FOREIGN, SIGN = (1 << bit for bit in range(4))
"""From its characters. WHOLE is the value of an exact column, and FOREIGN a word in another script than Latin."""

FILLER, MARKER, PLACEHOLDER, LINKED, LEGAL, STREET, TITLE, UNIT = (1 << bit for bit in range(4, 12))
"""A FILLER says little in any table. A MARKER tells a thing from its neighbour, as a number does. A word is LINKED
when the lexicon has equivalents for it, or a phrase that starts with it."""

GIVEN_NAME, MALE, FEMALE, SURNAME, GENERIC, PLACE = (1 << bit for bit in range(12, 18))
"""A GENERIC word says what sort of organisation something is."""

FAME_SHIFT, MOST_FAME = 18, 15
SENSE_SHIFT, MOST_SENSE = 22, 1023
MOST_NUMBER = 100
"""The sense of a number up to this, in digits or in words, is the number plus 1."""

KNOWN = FILLER | MARKER | GIVEN_NAME | SURNAME | GENERIC | PLACE | MOST_FAME << FAME_SHIFT


@inner
def fame(traits: int) -> float:
    """How often the word is written in the language that uses it most: its Zipf frequency over 7.5, or 0.

    A country's usual first names have at least 0.4.
    """
    return (traits >> FAME_SHIFT & MOST_FAME) / MOST_FAME


@inner
def sense(traits: int) -> int:
    """A number that words of one meaning share across languages, or 0."""
    return traits >> SENSE_SHIFT
