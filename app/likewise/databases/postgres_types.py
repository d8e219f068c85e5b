"""From PostgreSQL's values to their one text, and back.

The session's time zone stays as it is, since views, defaults and a time without an offset all depend on it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from likewise.databases.describe import quote
from likewise.tables.frame import changed
from likewise.tables.one_text import binary_text, interval_text, number_text, text_binary
from likewise_engine.tables.table import JSON, NUMBER, TEXT

SESSION = "SET LOCAL extra_float_digits = 1; SET LOCAL bytea_output = 'hex'"
"""What decides how values are written, whatever the role's defaults are."""

_FLOATS = ("real", "double precision")
_FINITE = "CASE WHEN {0}::text NOT IN ('NaN', 'Infinity', '-Infinity') THEN {0}::text::numeric END::text"
# JSON has dates in ISO 8601, whatever DateStyle says.
_DATE = "(to_jsonb({0}) #>> '{{}}')"
_TEXTS = {
    **dict.fromkeys(_FLOATS, _FINITE),
    "numeric": "nullif(nullif(nullif({0}::text, 'NaN'), 'Infinity'), '-Infinity')",
    "money": "{0}::numeric::text",
    # The cast is several times quicker.
    "date": f"CASE WHEN (SELECT current_setting('DateStyle') ~ '^ISO') THEN {{0}}::text ELSE {_DATE} END",
    "timestamp without time zone": f"CASE WHEN {{0}} = date_trunc('day', {{0}}) THEN replace({_DATE}, 'T00:00:00', '') "
    f"ELSE {_DATE} END",
    "timestamp with time zone": "CASE WHEN isfinite({0}) THEN "
    "replace((to_jsonb({0} AT TIME ZONE 'UTC') #>> '{{}}') || 'Z', ' BCZ', 'Z BC') ELSE {0}::text END",
    "time with time zone": "({0} AT TIME ZONE 'UTC')::time::text || 'Z'",
    "interval": "CASE WHEN isfinite({0}) THEN (extract(year FROM {0}) * 12 + extract(month FROM {0}))::bigint || ' ' "
    "|| extract(epoch FROM {0} - date_trunc('month', {0})) ELSE {0}::text END",
}
_NEVER_IN_TEXT = r"^\\x(?:..)*(?:0[0-8bcef]|1.|7f|c[01]|f[5-9a-f])"


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    """Without its length, and for a domain the type beneath it."""
    category: str

    @property
    def kind(self) -> int:
        if self.type in ("smallint", "integer", "bigint", "numeric", "money", *_FLOATS):
            return NUMBER
        return JSON if self.type in ("json", "jsonb") or self.category in "ABC" else TEXT

    @property
    def is_read_as_typed(self) -> bool:
        """Whether PostgreSQL reads the one text of its values by itself."""
        return self.value("v") == f"v::{self.type}"

    def text(self, value: str) -> str:
        """The SQL that writes a value of this column as `finished` takes it."""
        if self.kind != JSON:
            return _TEXTS.get(self.type, "{0}::text").format(value)
        plain = f"nullif(to_jsonb({value})::text, 'null')"
        if self.category != "A" or not self.type.startswith("timestamp"):
            return plain
        element = _TEXTS[self.type.removesuffix("[]")].format("e")
        listed = f"to_jsonb(ARRAY(SELECT {element} FROM unnest({value}) e))::text"
        return f"CASE WHEN array_ndims({value}) = 1 THEN {listed} ELSE {plain} END"

    def finished(self, text: pa.Array) -> pa.Array:
        """Do what would be clumsy in SQL."""
        if self.type == "numeric" or self.type in _FLOATS:
            exact = Decimal if self.type == "numeric" else lambda digits: Decimal(digits).normalize()
            return changed(text, pc.greater(pc.binary_length(text), 40), lambda digits: number_text(exact(digits)))
        if self.type == "interval":
            return changed(text, pc.match_substring(text, " "), _interval)
        if self.type == "bytea":
            readable = pc.invert(pc.match_substring_regex(text, _NEVER_IN_TEXT))
            return changed(text, readable, lambda digits: binary_text(text_binary(digits)))
        if self.type in ("json", "jsonb") or self.category in "AC":
            return pc.replace_substring_regex(text, r'("(?:[^"\\]|\\.)*")| ', r"\1")
        return text

    def value(self, text: str) -> str:
        """The SQL that reads the one text, and any other as `psql` would."""
        as_typed = f"{text}::{self.type}"
        if self.type == "money":
            # Its own spelling follows lc_monetary, where a point may separate thousands.
            special = f"{text} ~ '^-?[0-9]+([.][0-9]+)?$' THEN {text}::numeric::money"
        elif self.type == "bytea":
            special = f"{text} !~ '^[\\\\]x([0-9a-fA-F]{{2}})*$' THEN convert_to({text}, 'UTF8')"
        elif self.category in "AC":
            start = "'^ *[[]' AND " + f"{text} !~ '^ *[[][-0-9]+:'" if self.category == "A" else "'^ *[{]'"
            record = f"jsonb_to_record(jsonb_build_object('v', {text}::jsonb)) given(v {self.type})"
            special = f"{text} ~ {start} THEN (SELECT v FROM {record})"
        else:
            return as_typed
        return f"CASE WHEN {special} ELSE {as_typed} END"


def _interval(months_and_seconds: str) -> str:
    months, seconds = months_and_seconds.split()
    return interval_text(int(Decimal(seconds) * 10**9), int(months))


async def column_types(connection: Any, relation: str, names: Sequence[str]) -> list[Column]:
    chosen = ", ".join(f"r.{quote(name)} AS c{at}" for at, name in enumerate(names))
    # CASE turns a domain into its base type.
    types = ", ".join(f"({at}, pg_typeof(CASE WHEN true THEN c{at} END))" for at in range(len(names)))
    rows = await connection.fetch(
        "SELECT format_type(t.oid, -1), typcategory::text "
        f"FROM (SELECT) one LEFT JOIN (SELECT {chosen} FROM {relation} r LIMIT 0) nothing ON true, "
        f"LATERAL (VALUES {types}) found(at, type) JOIN pg_type t ON t.oid = found.type ORDER BY at"
    )
    return [Column(name, *row) for name, row in zip(names, rows, strict=True)]
