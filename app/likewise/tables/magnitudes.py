"""Dates, times and numbers as values that can be ordered exactly, whichever way their text spells them."""

from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from likewise.tables.frame import flags
from likewise_engine.runtime.arrays import Bytes, Ints

OPEN, NUMERIC, MOMENT, CLOCK, UNREADABLE = range(5)
"""A value's scale. A blank and an infinity fit every other."""
NOUNS = {NUMERIC: "a number", MOMENT: "a date in ISO 8601", CLOCK: "a time of day"}

_NUMBER = r"\A[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?\z"
_MOMENT = r"\A\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d(?:\.\d{1,6})?Z?)?\z"
_ENDS = {"": np.nan, "infinity": np.inf, "-infinity": -np.inf}
_EXACT_DIGITS = 15
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Magnitudes(NamedTuple):
    """Row `i` has the value and the scale at `places[i]`."""

    values: NDArray[np.complex128]
    """A number and what a double cannot hold of it, or seconds and microseconds. NaN for a blank."""
    scales: Bytes
    places: Ints

    def spelt_out(self) -> NDArray[np.complex128]:
        return self.values[self.places]


def magnitudes(text: pa.Array) -> Magnitudes:
    """A date is its midnight, and a moment without an offset is in UTC."""
    encoded = text.dictionary_encode(null_encoding="encode")
    distinct = pc.utf8_trim_whitespace(encoded.dictionary.fill_null(""))
    values, scales = np.full(len(distinct), np.nan + 0j), np.full(len(distinct), UNREADABLE, np.uint8)
    if (numeric := flags(pc.match_substring_regex(distinct, _NUMBER))).any():
        values[numeric], scales[numeric] = distinct.filter(numeric).cast(pa.float64()).to_numpy(), NUMERIC
        long = np.flatnonzero(numeric & (pc.binary_length(distinct).to_numpy() > _EXACT_DIGITS))
        pairs = zip(distinct.take(long).to_pylist(), values.real[long].tolist(), strict=True)
        values.imag[long] = [float(Decimal(digits) - Decimal(repr(double))) for digits, double in pairs]
    if (plain := flags(pc.match_substring_regex(distinct, _MOMENT))).any():
        # With one day that does not exist, they are all read one by one.
        with suppress(pa.ArrowInvalid):
            moments = pc.utf8_rtrim(distinct.filter(plain), "Z").cast(pa.timestamp("us")).cast(pa.int64())
            seconds, fractions = np.divmod(moments.to_numpy(), 10**6)
            values[plain], scales[plain] = seconds + 1j * fractions, MOMENT
    rest = np.flatnonzero(scales == UNREADABLE)
    for at, spelt in zip(rest.tolist(), distinct.take(rest).to_pylist(), strict=True):
        values[at], scales[at] = _read(spelt)
    return Magnitudes(values, scales, encoded.indices.to_numpy())


def _read(text: str) -> tuple[complex, int]:
    if text.lower() in _ENDS:
        return _ENDS[text.lower()], OPEN
    with suppress(ValueError):
        if text[4:5] == "-":
            return _since_epoch(datetime.fromisoformat(text)), MOMENT
        if text[2:3] == ":":
            whole_day = text.rstrip("0:") == "24"
            clock = time() if whole_day else time.fromisoformat(text)
            return _since_epoch(datetime.combine(_EPOCH + timedelta(whole_day), clock)), CLOCK
    return np.nan, UNREADABLE


def _since_epoch(moment: datetime) -> complex:
    since = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH
    return complex(since.days * 86_400 + since.seconds, since.microseconds)
