"""A slowly changing dimension's rows as members and their versions."""

from collections.abc import Sequence
from datetime import date, datetime, time
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likewise.pipelines.cleaning import trimmed
from likewise.pipelines.load_steps import Merge
from likewise.tables.frame import STRING, Frame, Series, flags
from likewise.tables.magnitudes import UNREADABLE, magnitudes
from likewise.tables.one_text import value_text
from likewise.tables.spellings import common_spellings, plain_numbers
from likewise_engine.errors import InvalidInput
from likewise_engine.lookup.filters import Magnitudes
from likewise_engine.runtime.arrays import Flags, Ints
from likewise_engine.tables.keys import file_hashes, find_rows, hash_rows
from likewise_engine.tables.table import JSON, NULL, NUMBER, Table

_YES, _NO = ("true", "t", "1", "y", "yes", "\\x01"), ("false", "f", "0", "n", "no", "\\x00")


class BusinessKeys:
    """Rows, to be found by their values in some columns."""

    def __init__(self, keys: Frame) -> None:
        self._table = _spelt_alike(keys)
        self._postings = file_hashes(hash_rows(self._table, keys.names))

    def find(self, keys: Frame | None = None) -> Ints:
        """For each of these keys, by default its own, the first row that has it. A blank key has none, and gets -1."""
        wanted, live = self._table if keys is None else _spelt_alike(keys), np.ones(len(self._table), np.bool_)
        return find_rows(self._table, self._postings, live, wanted, self._table.names)


def _spelt_alike(keys: Frame) -> Table:
    columns = [Series(common_spellings(column.text), column.kinds) for column in keys.columns]
    return Frame(keys.names, columns, len(keys)).to_table()


def without_spelling(column: Series, held: type | None) -> Series:
    """Equal for values that a column of this type stores alike, such as 007 and 7, or a UUID in either case."""
    text = pc.utf8_lower(trimmed(column).text)
    for words, digit in ((_YES, "1"), (_NO, "0")) if held in (bool, int) else ():
        text = pc.if_else(pc.is_in(text, pa.array(words, STRING)), digit, text)
    if held not in (int, float, Decimal, date, datetime, time):
        return Series.of(pc.replace_substring_regex(text, r"[\s{}:-]", ""))
    read = magnitudes(pc.utf8_upper(pc.utf8_slice_codeunits(text, 0, 10) if held is date else text))
    spelt = pa.array([None if np.isnan(value) else repr(value) for value in read.values.tolist()], STRING)
    return Series.of(spelt.take(read.places))


class Dimension:
    """Each of `rows` is a version. A member goes by the number of its first one."""

    def __init__(self, rows: Frame, merge: Merge, open_end: Series) -> None:
        self.rows, self._merge, valid = rows, merge, merge.validity
        self.members_by_key = BusinessKeys(rows.select(merge.on))
        self.members = self.members_by_key.find()
        """For each version. A row without a business key, such as Unknown, belongs to no member."""
        self.ends = self.moments(valid.to, np.arange(len(rows)))
        is_open = np.isnan(self.ends) | (self.ends.real >= np.fmin(magnitudes(open_end.text).values.real[0], np.inf))
        self.current = self._flag(valid.current, is_open) & (self.members >= 0)
        self.inferred = self._flag(merge.inferred, np.zeros(len(rows), np.bool_)) & self.current
        self.ambiguous = np.bincount(self.members[self.current], minlength=len(rows)) > 1
        """For each member, whether it has several current versions."""
        self._latest = np.full(len(rows) + 1, -1, np.int64)
        ended = np.flatnonzero(~self.current & (self.members >= 0))
        order = self.moments(valid.to or valid.start, ended)
        for versions in (ended[np.argsort(order.real, kind="stable")], np.flatnonzero(self.current)):
            self._latest[self.members[versions]] = versions

    def latest(self, keys: Frame) -> Ints:
        """For each business key, its member's current version, else its last one, else -1."""
        return self._latest[self.members_by_key.find(keys)]

    def moments(self, name: str | None, versions: Ints) -> Magnitudes:
        if not name:
            return np.full(len(versions), np.nan + 0j)
        read = magnitudes(self.rows[name].text.take(versions))
        if (read.scales == UNREADABLE).any():
            raise InvalidInput(f"The stored column {name!r} has a value that is no date in ISO 8601. Correct it.")
        return read.spelt_out()

    def _flag(self, name: str | None, if_blank: Flags) -> Flags:
        """A flag that is misread would give every member a second version."""
        if not name:
            return if_blank
        encoded = self.rows[name].text.dictionary_encode(null_encoding="encode")
        yes, no = ((value_text(flag)[0] or "").strip().lower() for flag in self._merge.flags)
        meanings = dict.fromkeys(_YES, 1) | dict.fromkeys(_NO, 0) | {"": -1, yes: 1, no: 0}
        words = [(word or "").strip().lower() for word in encoded.dictionary[:1000].to_pylist()]
        if len(words) < len(encoded.dictionary) or not meanings.keys() >= set(words):
            raise InvalidInput(f"The stored column {name!r} has a value that is neither yes nor no. Set `flags`.")
        meant = np.array([meanings[word] for word in words], np.int8)[encoded.indices.to_numpy()]
        return np.where(meant < 0, if_blank, meant == 1)

    def differs(self, values: Frame, versions: Ints, names: Sequence[str]) -> Flags:
        """Whether each row has another value than its version in one of these columns. Without a version, no."""
        found = np.zeros(len(values), np.bool_)
        for name in names if (versions >= 0).any() else ():
            given, stored = values[name], self.rows[name].gather(versions)
            unlike = ~flags(pc.equal(given.text, stored.text)) & ((given.kinds | stored.kinds) != NULL)
            rows = np.flatnonzero(unlike & ~found & (versions >= 0))
            found[rows] = ~_same(given.take(rows), stored.take(rows))
        return found


def _same(first: Series, second: Series) -> Flags:
    """Equal as in an exact lookup, but a blank equals a blank."""
    texts = [common_spellings(trimmed(column).text.fill_null("")) for column in (first, second)]
    same = flags(pc.equal(*texts))
    same = same | (flags(pc.equal(*map(plain_numbers, texts))) & ((first.kinds == NUMBER) | (second.kinds == NUMBER)))
    words = pa.array([word for pair in zip(_NO[:3], _YES[:3], strict=True) for word in pair], STRING)
    truths = [pc.bit_wise_and(pc.index_in(pc.ascii_lower(text), words), 1) for text in texts]
    found: Flags = same | (flags(pc.equal(*truths)) & ((first.kinds == JSON) | (second.kinds == JSON)))
    return found
