"""The kinds of value, as kernels number them."""

from typing import NamedTuple, get_args

from likewise_engine.definition import Kind

KINDS: tuple[Kind, ...] = get_args(Kind)
PLAIN, PERSON, ORGANISATION, ADDRESS, DATE, PHONE, EMAIL, URL, CODE, AMOUNT = range(len(KINDS))
FORMATTED: frozenset[Kind] = frozenset(("date", "phone", "email", "url", "number"))
"""The kinds whose values have a format, and are not compared word by word."""

UNKNOWN_STYLE, EUROPEAN, AMERICAN = range(3)
"""Whether a column puts the day or the month first, and has a decimal comma or point."""


class Reading(NamedTuple):
    """How a column's values are read."""

    kind: Kind = "text"
    style: int = UNKNOWN_STYLE
    spread: float = 0.0
    """How far apart its numbers usually are."""
