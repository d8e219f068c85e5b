"""Telling a column's kind from a sample of its values."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Annotated

import numpy as np

from likewise_engine.definition import Column, Comparison, Kind
from likewise_engine.knowledge.traits import GENERIC, GIVEN_NAME, LEGAL, NUMERIC, PLACE, STREET, SURNAME, TITLE
from likewise_engine.runtime.arrays import Hashes, Ints, Records
from likewise_engine.runtime.jit import kernel
from likewise_engine.runtime.parallel import in_parts
from likewise_engine.tables.equality import hash_bytes
from likewise_engine.tables.table import Cells, Table
from likewise_engine.text.amounts import amount
from likewise_engine.text.column_plan import Readings, plan_for
from likewise_engine.text.kinds import AMERICAN, EUROPEAN, UNKNOWN_STYLE, Reading
from likewise_engine.text.lexicon import Lexicon, add_traits, mark_placeholders
from likewise_engine.text.read_rows import Reader, read_row
from likewise_engine.text.tokenise import GLUED, NO_VALUE, PARSED, Rows, length, two_rows

_SAMPLE = 200
_MOST = 0.7
"""The share of a column's values that must have its kind's format. The rest may be notes and mistakes."""
_LONGEST = 200
_FEWEST_NAMES = 12
_TRIED: tuple[Kind, ...] = ("address", "organisation", "date", "phone", "email", "url", "number")
_PROBES = Comparison(columns=tuple(Column(name=kind) for kind in _TRIED))
_COUNTED = (NUMERIC, STREET, LEGAL | GENERIC, GIVEN_NAME, GIVEN_NAME | SURNAME | TITLE, PLACE)
_SEEN = np.dtype([("state", "i8", len(_TRIED)), ("words", "i8"), ("counts", "i8", len(_COUNTED)), ("amount", "f8")])

_FULL_DATE = re.compile(r"\d{8}|.*\d.*\D.*\d.*")
_PHONE = re.compile(r"\+.*|\(\d.*|0[1-9][\d ./-]{7,}.*|\d{1,4}([ ./-]+\d{2,5}){2,4}(\s*[^\W\d].*)?|\d{3}-\d{4}")
_NOT_PHONE = re.compile(
    r"\d{3}-\d\d-\d{4}|\d{1,3}\.\d{3}\.\d{3}(-\d+)?|97[89]-.*|\d{1,3}(\.\d{1,3}){3}|\d-\d+-\d+-\d|\d{5}-\d{3,4}|"
    r"(\d{4}[ -]){3}\d{4}|\d{4,5}-\d{3,4}-\d\d?"
)
"""Social security, tax and card numbers, ISBNs, IP addresses, long postcodes and drug codes."""
_VERSION, _LETTERED = re.compile(r"\d\.\d\d?\.\d\d"), re.compile(r"[A-Za-z]\d.*")
_AMERICAN_PHONE = re.compile(r"1?[2-9]\d\d[2-9]\d{6}")
_WEB = re.compile(r"(?i)(https?:|www\.).*|[^/]*\.(com|org|net|edu|gov|info|biz|example|[a-z]{2})(/.*)?")
_AMOUNT = re.compile(r".*(\d[.,]\d|[$€£¥₹%]).*|-\d+")
_CODE = re.compile(r"(?=.*\d)(?!.*[^\W\dA-Z]{4})\S+( \S{1,6}){0,7}")
_MEASURED = re.compile(r"(?i).*\d ?([mµ]g|mcg|kg|[mcd]l|[mc]m|kw|[gt]b|oz|lbs?)\b.*")
"""Goods have numbers too, and words that are a street type somewhere. In an address, units would not be read."""
_CHINESE_NAME = re.compile(r"[\u4e00-\u9fff] ?[\u4e00-\u9fff]?[^市县省区町村\0-\u4dff]")
_DAY_OR_MONTH = re.compile(r"\b(\d\d?)[./-](\d\d?)[./-]\d\d(\d\d)?\b")
_DECIMAL_MARK = re.compile(r"([.,])(?!\d{3}(?!\d))\d+\D*$")


def recognise(comparison: Comparison, table: Table) -> Readings:
    hashes, positions = np.zeros(len(table), np.uint64), table.positions(comparison.names)
    in_parts(lambda start, stop: _hash_rows(table.cells, positions, start, stop, hashes), len(table), 50_000, 500_000)
    return tuple(_reading(column, comparison.delimiters, table, hashes) for column in comparison.columns)


def _reading(column: Column, delimiters: str | None, table: Table, hashes: Hashes) -> Reading:
    if column.match == "exact" or column.scorer != "auto":
        return Reading()
    kind = column.kind
    # Whoever says how a column's text is to be split and compared wants it read as text.
    if kind == "auto" and (column.ignore is not None or column.numerals != "auto" or delimiters is not None):
        return Reading()
    texts = _sample(table, column.name, hashes)
    seen, plan = np.zeros(len(texts), _SEEN), plan_for(_PROBES, tuple(map(Reading, _TRIED)))
    reader = plan.reader(Table.from_rows([dict.fromkeys(_TRIED, text) for text in texts], _TRIED))
    _probe(reader, plan.lexicon, two_rows(), seen)
    telling = (seen["words"] > 0) & ~(seen["state"] & NO_VALUE).any(axis=1)
    texts, seen = [text for text, kept in zip(texts, telling, strict=True) if kept], seen[telling]
    kind = _kind(texts, seen) if kind == "auto" else kind
    if kind == "date":
        pairs = [(int(found[1]), int(found[2])) for found in map(_DAY_OR_MONTH.search, texts) if found]
        return Reading(kind, _style(EUROPEAN if a > 12 else AMERICAN for a, b in pairs if (a > 12) != (b > 12)))
    if kind == "number":
        marks = (found[1] for found in map(_DECIMAL_MARK.search, texts) if found)
        amounts = seen["amount"][seen["state"][:, _TRIED.index(kind)] > 0]
        low, high = np.quantile(amounts, (0.25, 0.75)) if len(amounts) else (0, 0)
        return Reading(kind, _style(EUROPEAN if mark == "," else AMERICAN for mark in marks), float(high - low))
    return Reading(kind)


def _sample(table: Table, name: str, hashes: Hashes) -> list[str]:
    """The values of the rows with the lowest hashes, which do not depend on the order of the rows."""
    if name not in table.names:
        return []
    at, width = table.names.index(name), len(table.names)
    rows = np.flatnonzero(table.cells.offsets[at + 1 :: width] > table.cells.offsets[at:-1:width])
    if len(rows) > _SAMPLE:
        rows = rows[np.argpartition(hashes[rows], _SAMPLE)[:_SAMPLE]]
    return [text.strip()[:_LONGEST] for text in table.take(rows, [name]).to_arrow().column(0).to_pylist()]


@kernel
def _hash_rows(cells: Cells, columns: Ints, first: int, stop: int, hashes: Hashes) -> None:
    for row in range(first, stop):
        for column in columns:
            if column >= 0:
                start, end = cells.offsets[row * cells.width + column], cells.offsets[row * cells.width + column + 1]
                hashes[row] = hash_bytes(hashes[row], cells.data, start, min(end, start + _LONGEST))


def _style(shown: Iterable[int]) -> int:
    counts = Counter(shown)
    return next((style for style, count in counts.items() if count > 0.95 * counts.total()), UNKNOWN_STYLE)


def _kind(texts: list[str], seen: Records) -> Kind:
    if not texts:
        return "text"

    def share(pattern: re.Pattern[str]) -> float:
        return sum(map(bool, map(pattern.fullmatch, texts))) / len(texts)

    parsed = {kind: (seen["state"][:, at] & PARSED > 0).mean() >= _MOST for at, kind in enumerate(_TRIED)}
    numbers, streets, companies, given, names, places = seen["counts"].T
    words = np.median(seen["words"])
    if parsed["email"]:
        return "email"
    if parsed["url"] and share(_WEB) >= _MOST:
        return "url"
    if parsed["date"] and share(_FULL_DATE) >= _MOST > share(_VERSION):
        return "date"
    if parsed["phone"] and (share(_PHONE) - share(_NOT_PHONE) >= 0.4 or share(_AMERICAN_PHONE) >= 0.95):
        return "phone"
    if parsed["number"] and share(_AMOUNT) >= 0.3 > share(_LETTERED):
        return "number"
    least = 0.3 if (numbers > 0).mean() >= 0.5 else 0.55
    if (streets > 0).mean() >= least and words <= 12 and share(_MEASURED) < 0.15:
        return "address"
    # Chinese towns nearly all have two characters, and many people three.
    if share(_CHINESE_NAME) >= _MOST and len(set(texts)) > 0.9 * len(texts) and (seen["words"] == 3).mean() >= 0.2:
        return "person"
    if share(_CODE) >= _MOST:
        return "code"
    named = (names / seen["words"]).mean()
    if (companies > 0).mean() >= 0.3 and named < 0.7 and words <= 12:
        return "organisation"
    if (
        (numbers > 0).mean() < 0.2
        and (places > given).mean() < 0.2
        # Los Angeles and San Francisco have first names too.
        and ((places > 0).mean() < 0.65 or words > 2)
        and words <= 4
        and named + (given > 0).mean() / 2 >= 0.65
        # A few towns or sexes may be names too, but no table has so few people.
        and len(set(texts)) > min(0.2 * len(texts), _FEWEST_NAMES if named >= 0.9 else _SAMPLE)
    ):
        return "person"
    return "text"


@kernel
def _probe(reader: Reader, lexicon: Lexicon, rows: Rows, seen: Annotated[Records, _SEEN]) -> None:
    """Read each value as every kind. Street types are counted as an address is read, and all else as a company is."""
    row, columns = rows[0], len(reader.columns)
    for number in range(len(seen)):
        read_row(reader, number, row)
        out = seen[number]
        for word in range(row.first[2]):
            add_traits(lexicon, row, word)
            # The C of C12P is no street.
            coded = word + 1 < row.first[1] and row.gap[word + 1] == GLUED and length(row, word) == 1
            for at, trait in enumerate(_COUNTED):
                if (word < row.first[1]) == (trait == STREET) and not coded:
                    out.counts[at] += row.traits[word] & trait != 0
        mark_placeholders(lexicon.entries, row, 2)
        out.words = row.first[2] - row.first[1]
        for column in range(columns):
            out.state[column] = row.state[column]
        if row.state[columns - 1]:
            out.amount = amount(row, row.first[columns] - 1)
