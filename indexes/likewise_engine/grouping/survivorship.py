"""A group's own values, each taken from one of its rows by a rule."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likewise_engine.definition import Column, Comparison, Newest, Prefer, Survival
from likewise_engine.errors import InvalidInput
from likewise_engine.grouping.group import Groups
from likewise_engine.runtime.arrays import Flags, Ints
from likewise_engine.runtime.jit import kernel
from likewise_engine.tables.table import Table
from likewise_engine.text.column_plan import plan_for
from likewise_engine.text.lexicon import Lexicon, mark_placeholders
from likewise_engine.text.read_rows import Reader, read_row
from likewise_engine.text.recognise import recognise
from likewise_engine.text.tokenise import NO_VALUE, Rows, two_rows

_DAYS = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y")
_TIMES = ("", " %H:%M", " %H:%M:%S")
_ONE_COLUMN = Comparison(columns=(Column(name="value"),))
_LONGEST_PLACEHOLDER = 50
_ONLY_MARKS = r"^[\pP\s]+$"
_OPEN_END = r"^[29]999-?\d\d-?\d\d(?:$|\D)|\b[29]999\b"
"""A date in such a year says nothing about who a row is, but it does say that something has not ended."""


def _texts(rows: Table, name: str) -> pa.Array:
    """Trimmed, and null where blank."""
    texts = pc.utf8_trim_whitespace(rows.select([name]).to_arrow().column(0).combine_chunks())
    return pc.if_else(pc.equal(texts, ""), None, texts)


def _ranks(values: pa.Array) -> Ints:
    """Higher for a greater value, and lowest for null."""
    return np.where(values.is_valid(), pc.rank(values, tiebreaker="dense"), 0).astype(np.int64)


def _ages(rows: Table, name: str) -> Ints:
    """The order of a column of numbers or dates. A spelling is accepted only if all its readings agree on that."""
    texts = _texts(rows, name)
    for kind in (pa.int64(), pa.float64(), pa.timestamp("ns"), pa.timestamp("us"), pa.timestamp("ns", "UTC")):
        try:
            return _ranks(texts.cast(kind))
        except pa.ArrowInvalid:
            continue
    parsed = [pc.strptime(texts, day + time, "s", error_is_null=True) for day in _DAYS for time in _TIMES]
    readings = [_ranks(dates) for dates in parsed if dates.null_count == texts.null_count]
    advice = "Write its dates as ISO 8601, such as 2026-03-31."
    if not readings:
        best = min(parsed, key=lambda dates: dates.null_count)
        if best.null_count == len(texts):
            best = pc.if_else(pc.match_substring_regex(texts, r"^\d{4}-\d\d-\d\d|^[\d.]+$"), texts, None)
        row = max(pc.index(pc.and_(best.is_null(), texts.is_valid()), True).as_py(), 0)
        raise InvalidInput(
            f"`newest` needs one kind of date or number in {name!r}, which row {row + 1} is not. {advice}"
        )
    if any((reading != readings[0]).any() for reading in readings):
        raise InvalidInput(f"The dates in {name!r} could have the day or the month first. {advice}")
    return readings[0]


def _merits(rows: Table, rule: Newest | Prefer) -> Ints:
    if isinstance(rule, Newest):
        return _ages(rows, rule.newest)
    listed = Table.from_rows([{rule.column: value} for value in rule.prefer[rule.column]])
    held, wanted = (pc.utf8_lower(_texts(table, rule.column)) for table in (rows, listed))
    places: Ints = pc.index_in(held, wanted, skip_nulls=True).fill_null(len(wanted)).to_numpy()
    return -places.astype(np.int64)


def _has_value(texts: pa.Array) -> Flags:
    """Whether each is neither blank nor what comparing takes for a placeholder."""
    distinct = pc.unique(texts.filter(pc.less_equal(pc.utf8_length(texts), _LONGEST_PLACEHOLDER)))
    table, marked = Table.from_arrow(pa.table([distinct], _ONE_COLUMN.names)), np.zeros(len(distinct), np.bool_)
    plan = plan_for(_ONE_COLUMN, recognise(_ONE_COLUMN, table))
    _mark(plan.reader(table), plan.lexicon, two_rows(), marked)
    placeholder = pc.or_(pa.array(marked), pc.match_substring_regex(distinct, _ONLY_MARKS))
    placeholders = distinct.filter(pc.and_not(placeholder, pc.match_substring_regex(distinct, _OPEN_END)))
    filled: Flags = pc.and_not(texts.is_valid(), pc.is_in(texts, placeholders)).to_numpy(zero_copy_only=False)
    return filled


@kernel
def _mark(reader: Reader, lexicon: Lexicon, rows: Rows, marked: Flags) -> None:
    row = rows[0]
    for number in range(len(marked)):
        read_row(reader, number, row)
        mark_placeholders(lexicon.entries, row, len(reader.columns))
        marked[number] = row.state[0] & NO_VALUE != 0


def _survivors(texts: pa.Array, rule: Survival, merit: Ints | None, members: Ints, groups: Groups) -> Ints:
    """At each representative, the row whose value survives. `texts` are those of `members`, who have rivals."""
    order, filled, representative = _ranks(texts), _has_value(texts), groups.representative[members]
    if merit is not None:
        merit = merit[members]
    elif rule == "longest":
        merit = pc.utf8_length(texts).fill_null(0).to_numpy()
    elif rule == "most_common":
        _, which, counts = np.unique(representative << 32 | order, return_inverse=True, return_counts=True)
        merit = counts[which]
    else:
        merit = np.zeros(len(members), np.int64)
    ranked = np.lexsort((-order, groups.score[members], representative == members, merit * filled, filled))
    best = np.arange(len(groups.representative))
    best[representative[ranked]] = members[ranked]
    return best


def surviving_rows(
    rows: Table, rules: Mapping[str, Survival], groups: Groups, shown: Ints
) -> Iterator[tuple[str, Ints]]:
    """Each column whose rule may not choose the representative, and the row whose value each that is `shown` gets."""
    chosen = {name: rule for name, rule in rules.items() if rule != "representative" and len(rows)}
    leaders = groups.representative[shown]
    members = np.flatnonzero(np.bincount(groups.representative)[groups.representative] > 1)
    last, merit = None, None
    for name, rule in chosen.items():
        if rule != last:
            last, merit = rule, None if isinstance(rule, str) else _merits(rows, rule)
        best = leaders
        if len(members):
            best = _survivors(_texts(rows.take(members, [name]), name), rule, merit, members, groups)[leaders]
        yield name, best
