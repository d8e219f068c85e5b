"""A group's own values, each taken from one of its rows by a rule."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likewise_engine.definition import Newest, Survival
from likewise_engine.errors import InvalidInput
from likewise_engine.grouping.group import Groups
from likewise_engine.runtime.arrays import Ints
from likewise_engine.tables.table import Table

_DAYS = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y")
_TIMES = ("", " %H:%M", " %H:%M:%S")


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


def _survivors(rows: Table, name: str, rule: Survival, groups: Groups) -> Ints:
    """For each row, the row of its group whose value survives. A blank one does only if all are."""
    texts, representative = _texts(rows, name), groups.representative
    order = _ranks(texts)
    if isinstance(rule, Newest):
        merit = _ages(rows, rule.newest)
    elif rule == "longest":
        merit = pc.utf8_length(texts).fill_null(0).to_numpy()
    else:
        _, which, counts = np.unique(representative << 32 | order, return_inverse=True, return_counts=True)
        merit = counts[which]
    filled, own = texts.is_valid().to_numpy(zero_copy_only=False), representative == np.arange(len(rows))
    ranked = np.lexsort((-order, groups.score, own, merit * filled, filled))
    best = np.empty(len(rows), np.int64)
    best[representative[ranked]] = ranked
    return best[representative]


def clean_values(rows: Table, rules: Mapping[str, Survival], groups: Groups) -> Table:
    """For each row, its group's values in the columns that have a rule."""
    chosen = [name for name, rule in rules.items() if rule != "representative" and len(rows)]
    clean = rows.take(groups.representative, [name for name in rules if name not in chosen])
    others = [rows.take(_survivors(rows, name, rules[name], groups), [name]) for name in chosen]
    return clean.beside(*others).select(list(rules))
