"""What a user says about a pipeline and about one run of it."""

from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, ClassVar, Literal, Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from likewise.options import FileInput, FileOutput, FilteredExact, FilteredFuzzy, GroupOptions, Queueing, Value, WithMap
from likewise_engine.definition import Model, Name, Survival

Outcome = Literal["match", "review", "new", "duplicate", "inserted", "invalid"]
Severity = Literal["error", "warn"]
Names = Annotated[tuple[Name, ...], Field(min_length=1)]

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


class Validate(Model):
    """Checks and cleans values. A row with an error is `invalid`."""

    min_rows: int = Field(default=0, ge=0, description="With fewer rows the run is refused.")
    unique: Names | None = Field(default=None, description="Columns taken together. Later repeats are invalid.")
    checksum: Names | None = Field(default=None, description="The columns of the row's checksum, in order.")
    columns: dict[Name, Rules] = Field(default={}, description="The rules for each column.")


class _OnIndex(WithMap):
    index: Name


class _LookupStep(_OnIndex):
    fresh: bool = Field(default=False, description="First catch up with the source. A run that inserts always does.")
    on_review: Literal["stop", "continue", "accept"] = Field(
        default="stop", description="Settle a doubtful row as `review`, pass it on, or take it for a `match`."
    )


class ExactStep(_LookupStep, FilteredExact):
    """An exact lookup."""


class FuzzyStep(Queueing, _LookupStep, FilteredFuzzy):
    """A fuzzy lookup."""

    spreads: ClassVar[bool] = True


class Dedupe(Model):
    """A row that equals an earlier one is its `duplicate`. Blanks equal nothing."""

    on: Names
    ignore_case: bool = False


class Group(GroupOptions):
    """Every member of a group is a `duplicate` of its representative."""

    survive: dict[Name, Survival] = Field(
        default={}, description="The rule for the value that later steps see; `*` names all other columns."
    )


class Insert(_OnIndex):
    """Adds the rows to an index, or to its source's table."""

    columns: tuple[Name, ...] | None = Field(default=None, description="Default: those that the index compares.")
    defaults: dict[Name, Value | None] = Field(default={}, description="For further columns, and for blank values.")


class Reject(Model):
    """Every row that is left is `invalid`."""

    reason: Name


Action = Validate | ExactStep | FuzzyStep | Dedupe | Group | Insert | Reject


class Step(Model):
    """Exactly one of these."""

    checks: Validate | None = Field(default=None, alias="validate")
    lookup: ExactStep | None = None
    fuzzy_lookup: FuzzyStep | None = None
    dedupe: Dedupe | None = None
    group: Group | None = None
    insert: Insert | None = None
    reject: Reject | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_action(cls, given: object) -> object:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        if isinstance(given, dict) and (len(given) != 1 or None in given.values() or next(iter(given)) not in known):
            raise ValueError(f"a step is an object with exactly one of: {', '.join(known)}")
        return given

    @property
    def action(self) -> Action:
        action: Action = getattr(self, next(iter(self.model_fields_set)))
        return action

    @property
    def name(self) -> str:
        return "validate" if self.checks else next(iter(self.model_fields_set))


class Pipeline(Model):
    """Each step sees only the rows that no earlier step settled."""

    steps: tuple[Step, ...] = Field(min_length=1, max_length=100)

    @model_validator(mode="after")
    def _reachable(self) -> Self:
        for at, step in enumerate(self.steps[:-1]):
            if step.insert or step.reject:
                raise ValueError(f"step {at} ({step.name}) settles every row, so it must be the last")
        if sum(bool(step.checks and step.checks.checksum) for step in self.steps) > 1:
            raise ValueError("only one step can have a `checksum`")
        return self

    @property
    def indexes(self) -> list[str]:
        actions = (step.action for step in self.steps)
        return list(dict.fromkeys(each.index for each in actions if isinstance(each, ExactStep | FuzzyStep | Insert)))

    @property
    def queues(self) -> bool:
        return any(step.fuzzy_lookup and step.fuzzy_lookup.queue for step in self.steps)

    def as_given(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_unset=True)


class Run(FileOutput, FileInput):
    """The options of one run."""

    dry_run: bool = Field(False, description="Say what would happen, and insert nothing.")
    only: tuple[Outcome, ...] | None = Field(
        None, min_length=1, description="In a file, keep the rows with these outcomes."
    )
