"""What a user says about the steps of a warehouse load: `derive`, `attach` and `merge`."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, RootModel, ValidationError, model_validator

from likewise.options import Value, WithMap
from likewise.pipelines.rules import Rules
from likewise_engine.definition import Model, Name

Names = Annotated[tuple[Name, ...], Field(min_length=1, max_length=2000)]
Operands = Annotated[tuple[Name | int | float, ...], Field(min_length=2, max_length=20)]

DATES, ARITHMETIC = ("date", "date_key", "years_since"), ("add", "subtract", "multiply", "divide")
_GO_WITH = {
    "separator": ("join",),
    "pattern": ("extract",),
    "values": ("recode",),
    "format": DATES,
    "round": ARITHMETIC,
}


class Operation(Model):
    """Exactly one operation, with the settings that go with it."""

    value: Value | None = Field(default=None, description="This value.")
    as_of: Literal[True] | None = Field(default=None, description="The run's `as_of`.")
    column: Name | None = Field(default=None, description="A copy of this column.")
    first_of: Names | None = Field(default=None, description="The first of these columns that is not blank.")
    join: Names | None = Field(default=None, description="Those of these columns that are not blank, joined.")
    upper: Name | None = None
    lower: Name | None = None
    extract: Name | None = Field(default=None, description="What `pattern` finds in this column.")
    recode: Name | None = Field(default=None, description="This column, with the replacements in `values`.")
    date: Name | None = Field(default=None, description="The day of a date or moment.")
    date_key: Name | None = Field(default=None, description="The day as a number, such as 20240131.")
    years_since: Name | None = Field(default=None, description="The whole years from a date to the run's `as_of`.")
    add: Operands | None = None
    subtract: Operands | None = None
    multiply: Operands | None = None
    divide: Operands | None = None

    separator: str = Field(default=" ", max_length=100, description="For `join`.")
    pattern: Name | None = Field(default=None, description="For `extract` (RE2). Of groups, the first is taken.")
    values: dict[str, Value | None] | None = Field(default=None, description="For `recode`.")
    format: Name | None = Field(default=None, description="How dates are written, as in `validate`.")
    round: int | None = Field(default=None, ge=0, le=30, description="Decimals. Default: all, and for `divide` 10.")

    @model_validator(mode="after")
    def _one_operation(self) -> Self:
        given = self.model_fields_set - _GO_WITH.keys()
        if len(given) != 1 or (self.name != "value" and getattr(self, self.name) is None):
            known = ", ".join(name for name in Operation.model_fields if name not in _GO_WITH)
            raise ValueError(f"an operation is an object with exactly one of: {known}")
        for setting, operations in _GO_WITH.items():
            if setting in self.model_fields_set and self.name not in operations:
                raise ValueError(f"`{setting}` goes only with {', '.join(operations)}")
        if (self.extract and not self.pattern) or (self.recode and not self.values):
            raise ValueError("`extract` needs a `pattern`, and `recode` needs `values`")
        try:
            Rules(type="date", format=self.format, pattern=self.pattern)
        except ValidationError as error:
            raise ValueError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
        return self

    @property
    def name(self) -> str:
        return next(iter(self.model_fields_set - _GO_WITH.keys()))

    @property
    def operands(self) -> tuple[str | int | float, ...]:
        given = () if self.name in ("value", "as_of") else getattr(self, self.name)
        return given if isinstance(given, tuple) else (given,)

    @property
    def reads(self) -> list[str]:
        return [operand for operand in self.operands if isinstance(operand, str)]


class Derive(RootModel[dict[Name, Operation]]):
    """Adds these columns in order, so that each can read those before it."""

    model_config = ConfigDict(frozen=True)
    root: dict[Name, Operation] = Field(min_length=1, max_length=2000)


class Attach(WithMap):
    """Runs another stored pipeline on the rows, and adds the key that it gives each."""

    pipeline: Name
    column: Name = Field(alias="as", description="The column for the key.")
    bring: dict[Name, Name] = Field(default={}, description="Stored columns of the key's row, and columns for them.")
    otherwise: Operation | None = Field(default=None, description="For the rows that get no key, which then go on.")


class Valid(Model):
    """The columns that say when a version holds."""

    start: Name | None = Field(default=None, alias="from")
    to: Name | None = None
    current: Name | None = Field(default=None, description="A flag.")
    open: Value | None = Field(default=None, description="The `to` of a current version.")
    first: Value | None = Field(default=None, description="The `from` of a member's first version. Default: `as_of`.")

    @model_validator(mode="after")
    def _tells_the_current(self) -> Self:
        if not (self.to or self.current):
            raise ValueError("give `to` or `current`, or both")
        if (self.open is not None and not self.to) or ("first" in self.model_fields_set and not self.start):
            raise ValueError("`open` needs `to`, and `first` needs `from`")
        return self


class Merge(WithMap):
    """Keeps a slowly changing dimension."""

    index: Name
    on: Names = Field(description="The business key.")
    overwrite: tuple[Name, ...] = Field(default=(), description="A change rewrites every version (type 1).")
    history: tuple[Name, ...] = Field(default=(), description="A change starts another version (type 2).")
    columns: tuple[Name, ...] | None = Field(
        default=None,
        description="Written for a new member, and then kept. Default: the other columns that the index compares.",
    )
    defaults: dict[Name, Value | None] = Field(default={}, description="For further columns, and for blank values.")
    valid: Valid | None = None
    inferred: Name | None = Field(default=None, description="A flag for members that are still to be filled in.")
    flags: Annotated[tuple[Value, ...], Field(min_length=2, max_length=2)] = Field(
        default=(True, False), description="How flags say yes and no."
    )
    missing: Literal["keep", "expire"] = Field(default="keep", description="What becomes of members the input lacks.")

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if not self.valid and (self.history or self.missing == "expire"):
            raise ValueError("`history` and `missing: expire` need `valid`")
        if str(self.flags[0]).lower() == str(self.flags[1]).lower():
            raise ValueError("the two `flags` must differ")
        return self

    @property
    def validity(self) -> Valid:
        """Without `valid`, one that names no column."""
        return self.valid or Valid.model_construct()

    @property
    def given(self) -> list[str]:
        """The columns that come from the input."""
        return [*self.on, *self.overwrite, *self.history, *(self.columns or ())]

    @property
    def kept(self) -> list[str]:
        """Those that the step fills by itself."""
        valid = self.validity
        return [name for name in (valid.start, valid.to, valid.current, self.inferred) if name]
