"""What a `validate` step asks of one column."""

from datetime import date, datetime
from decimal import Decimal
from typing import Literal, Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from likewise.options import Value
from likewise_engine.definition import Model, Name

Severity = Literal["error", "warn"]

NUMBER_FORMATS = ("1,234.5", "1.234,5", "1 234,5", "1'234.5", "1234,5")


class Rules(Model):
    """What one column's values must be. A blank value fails only `required`."""

    type: Literal["integer", "decimal", "date", "text"] | None = Field(
        default=None, description="Default: `decimal` with `min` or `max`, and otherwise `text`."
    )
    format: Name | None = Field(
        default=None, description="For a date, as in `%d/%m/%Y` (default: ISO 8601); for a number, as in `1.234,5`."
    )
    required: bool = False
    min: int | float | str | None = Field(default=None, description="The least number, date or length of a text.")
    max: int | float | str | None = Field(default=None, description="The greatest number, date or length of a text.")
    pattern: Name | None = Field(default=None, description="A regular expression (RE2) for the whole value.")
    default: Value | None = Field(default=None, description="Takes the place of a blank value.")
    severity: Severity = Field(default="error", description="With `warn`, a failure is noted and the row goes on.")

    @property
    def kind(self) -> str:
        return self.type or ("text" if self.min is None and self.max is None else "decimal")

    @property
    def whole_pattern(self) -> str:
        return rf"\A(?:{self.pattern})\z"

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        self._check_format()
        bounds = [self.bound(value) for value in (self.min, self.max) if value is not None]
        if len(bounds) == 2 and bounds[0] > bounds[1]:
            raise ValueError("`min` is above `max`")
        try:
            for pattern in (self.pattern, self.whole_pattern) if self.pattern else ():
                pc.match_substring_regex(pa.array([""]), pattern)
        except pa.ArrowInvalid as error:
            raise ValueError(f"`pattern` is not in RE2's syntax ({error})") from None
        return self

    def _check_format(self) -> None:
        if self.format and self.kind == "text":
            raise ValueError("`format` needs a `type` of date, integer or decimal")
        if self.format and self.kind != "date" and self.format not in NUMBER_FORMATS:
            raise ValueError(f"a number's `format` is one of: {'; '.join(NUMBER_FORMATS)}")
        if self.format and self.kind == "date":
            try:
                year = datetime.strptime(
                    datetime.fromisoformat("2001-02-03T04:05Z").strftime(self.format), self.format
                ).year
            except Exception:
                # A repeated directive is an error of the regular expression behind strptime.
                year = 0
            if year != 2001:
                raise ValueError("write a date's `format` with strptime's directives and a year, as in %d/%m/%Y")

    def bound(self, value: int | float | str) -> Decimal:
        """A date is the number of its day."""
        try:
            number = Decimal(date.fromisoformat(str(value)).toordinal() if self.kind == "date" else str(value))
            if number.is_finite():
                return number
        except (ValueError, ArithmeticError):
            pass
        raise ValueError("`min` and `max` are numbers, or with `type: date` dates such as 2024-01-31")
