"""The step `derive`: columns from a fixed set of operations."""

import operator
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from decimal import ROUND_HALF_UP, Context, Decimal, localcontext
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from likewise.limits.caps import Limits
from likewise.limits.claims import need, still_wanted
from likewise.limits.estimates import CELL_OVERHEAD
from likewise.pipelines.cleaning import check, constant, date_reader, repeated, trimmed
from likewise.pipelines.load_steps import ARITHMETIC, DATES, Derive, Operation
from likewise.pipelines.plan import Planned
from likewise.pipelines.rules import Rules
from likewise.pipelines.run_state import Reason, RunState
from likewise.tables.column_names import as_named
from likewise.tables.frame import DATE, STRING, Frame, Series, flags
from likewise.tables.one_text import moment_text, value_text
from likewise_engine.runtime.arrays import Flags, Ints
from likewise_engine.tables.table import NULL, NUMBER

_NUMBER = re.compile(r"[+-]?(?:\d{1,40}\.?\d{0,40}|\.\d{1,40})(?:[eE][+-]?\d{1,2})?", re.ASCII)
_CALCULATIONS = dict(zip(ARITHMETIC, (operator.add, operator.sub, operator.mul, operator.truediv), strict=True))
_EXACT = Context(prec=2000, rounding=ROUND_HALF_UP)
_DIVIDED_TO = 10
_AT_ONCE = 1 << 16


def derive(state: RunState, step: Planned, action: Derive, as_of: datetime, limits: Limits) -> None:
    """Settled rows get their values too, unseen: a merge must know which members its invalid rows are."""
    rows, everyone = state.pending(), np.arange(len(state.rows))
    for name, operation in action.root.items():
        values, unfit = calculate(state, operation, everyone, as_of, limits)
        state.add_column(name, values, rows[~unfit[rows]])
        state.set_unknown(name, state.unknown(operation.reads))
        state.refuse(rows[unfit[rows]], Reason(", ".join(operation.reads), "type", "error"), step)


def calculate(
    state: RunState, operation: Operation, rows: Ints, as_of: datetime, limits: Limits
) -> tuple[Series, Flags]:
    """The values, and where there is none because an operand is no date or number."""
    read, size, name = state.read(as_named(operation.reads), rows), len(rows), operation.name
    operands = [
        trimmed(read[each]) if isinstance(each, str) else repeated(constant(each), size) for each in operation.operands
    ]
    _claim(operation, Frame((), operands, size), limits)
    if name in DATES or name in ARITHMETIC:
        values = _of_date(operation, operands[0], as_of) if name in DATES else _arithmetic(operation, operands)
        return values, (values.kinds == NULL) & np.all([operand.kinds != NULL for operand in operands], axis=0)
    if name == "value":
        values = repeated(constant(operation.value), size)
    elif name == "as_of":
        values = repeated(Series.of(pa.array([moment_text(as_of)]), DATE), size)
    elif name in ("column", "first_of"):
        values = reduce(_or_else, operands)
    elif name == "join":
        values = Series.of(reduce(partial(_joined, operation.separator), (operand.text for operand in operands)))
    elif name == "recode":
        values = _recoded(operands[0], operation)
    elif name == "extract":
        values = trimmed(Series.of(_extracted(operands[0].text, operation.pattern or "")))
    else:
        values = Series.of((pc.utf8_upper if name == "upper" else pc.utf8_lower)(operands[0].text))
    return values, np.zeros(size, np.bool_)


def _claim(operation: Operation, operands: Frame, limits: Limits) -> None:
    """Joins of joins would grow without end."""
    constants = [operation.value, *(operation.values or {}).values()]
    each = max(len(str(value)) for value in constants) + len(operation.separator) * len(operands.columns)
    size = operands.text_bytes + len(operands) * (each + CELL_OVERHEAD)
    limits.check("decoded_bytes", size)
    if operation.join and len(operands):
        lengths = sum(pc.binary_length(column.text).fill_null(0).to_numpy() for column in operands.columns)
        limits.check("cell_bytes", int(np.max(lengths)), "A joined value is too long. ")
    need("rows", 2 * size, more=True)


def _or_else(first: Series, second: Series) -> Series:
    return Series(pc.coalesce(first.text, second.text), np.where(first.kinds == NULL, second.kinds, first.kinds))


def _joined(separator: str, first: pa.Array, second: pa.Array) -> pa.Array:
    return pc.coalesce(pc.binary_join_element_wise(first, second, pa.scalar(separator, STRING)), first, second)


def _recoded(column: Series, operation: Operation) -> Series:
    values = operation.values or {}
    texts, kinds = zip(*map(value_text, values.values()), strict=True)
    places = pc.index_in(column.text.fill_null(""), pa.array([text.strip() for text in values], STRING))
    rows = np.flatnonzero(flags(places.is_valid()))
    new = Series(pa.array(texts, STRING), np.array(kinds, np.uint8)).take(places.drop_null().to_numpy())
    return column.with_rows(rows, new)


def _extracted(text: pa.Array, pattern: str) -> pa.Array:
    # Arrow extracts only named groups, so the whole value is replaced by a numbered one.
    around = rf"\A(?s:.*?)({pattern})(?s:.*)\z"
    try:
        found = pc.replace_substring_regex(text, around, r"\2")
    except pa.ArrowInvalid:
        found = pc.replace_substring_regex(text, around, r"\1")
    return pc.if_else(pc.match_substring_regex(text, pattern), found, None)


def _of_date(operation: Operation, column: Series, as_of: datetime) -> Series:
    """The day is the one that is written, whatever offset follows it."""
    if not operation.format:
        # Days are far fewer than moments, and each distinct text is read in Python.
        is_moment = pc.match_substring_regex(column.text, r"\A.{10}[T ]\d\d:\d\d")
        column = Series(pc.if_else(is_moment, pc.utf8_slice_codeunits(column.text, 0, 10), column.text), column.kinds)
    checked = check(column, Rules(type="date", format=operation.format), date_reader())
    readable = np.ones(len(column.text), np.bool_)
    readable[checked.failures.get("type", [])] = False
    days = pc.utf8_slice_codeunits(pc.if_else(readable, checked.clean.text, None), 0, 10)
    if operation.date:
        return Series.of(days, DATE)
    keys = pc.replace_substring(days, "-", "").cast(pa.int64())
    if operation.years_since:
        keys = pc.divide(pc.subtract(int(f"{as_of:%Y%m%d}"), keys), 10_000)
    return Series.of(keys, NUMBER)


def _arithmetic(operation: Operation, operands: Sequence[Series]) -> Series:
    """In decimals, so that money adds up."""
    places = _DIVIDED_TO if operation.divide and operation.round is None else operation.round
    unit, calculation = None if places is None else Decimal(1).scaleb(-places), _CALCULATIONS[operation.name]

    def result(line: str) -> str | None:
        numbers = line.split(" ")
        if len(numbers) == len(operands) and all(map(_NUMBER.fullmatch, numbers)):
            with suppress(ArithmeticError):
                exact = reduce(calculation, map(Decimal, numbers))
                exact = exact if unit is None else exact.quantize(unit)
                # Adding makes 0 of -0.
                return format((exact.normalize() if places != operation.round else exact) + 0, "f")
        return None

    lines = pc.binary_join_element_wise(*(operand.text for operand in operands), pa.scalar(" ", STRING))
    distinct, results = lines.dictionary_encode(), []
    with localcontext(_EXACT):
        for at in range(0, len(distinct.dictionary), _AT_ONCE):
            still_wanted()
            results.append(pa.array(map(result, distinct.dictionary[at : at + _AT_ONCE].to_pylist()), STRING))
    return Series.of(pa.chunked_array(results, STRING).take(distinct.indices), NUMBER)
