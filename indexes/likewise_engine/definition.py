"""What a user says about the columns to match, and the options of each operation."""

from collections.abc import Callable
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, WrapValidator, field_validator, model_validator

Scorer = Literal["auto", "jaro", "jaro_winkler", "levenshtein", "token_set"]
Numerals = Literal["auto", "leading", "trailing", "both", "neither"]
Ignorable = Literal["case", "accents", "width", "kana", "symbols"]
Kind = Literal["text", "person", "organisation", "address", "date", "phone", "email", "url", "code", "number"]
Share = Annotated[float, Field(ge=0, le=1)]
Name = Annotated[str, Field(min_length=1)]
Phrase = Annotated[str, Field(min_length=1, max_length=200)]

MOST_RANGES = 8
MOST_COMPARED_COLUMNS = 64
"""The kernels' working memory is laid out for this many columns."""


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Column(Model):
    """How one column is compared."""

    name: Name
    match: Literal["fuzzy", "exact"] = Field(
        default="fuzzy", description="With `exact`, a candidate must be equal here."
    )
    kind: Literal["auto"] | Kind = Field(
        default="auto", description="How values are read. `auto` judges by the column's values."
    )
    weight: float = Field(default=1.0, gt=0, le=1e6, description="The column's share of the score.")
    min_similarity: Share = Field(default=0.0, description="Drop candidates that are less similar in this column.")
    scorer: Scorer = Field(
        default="auto", description="`auto`, or a textbook measure with no synonyms or rules on top."
    )
    numerals: Numerals = Field(default="auto", description="Which numbers must agree.")
    ignore: tuple[Ignorable, ...] | None = Field(
        default=None,
        description="Differences that do not count. Default: all five; in an exact column, all but `symbols`.",
    )

    @property
    def ignored(self) -> frozenset[Ignorable]:
        if self.ignore is not None:
            return frozenset(self.ignore)
        spelling: frozenset[Ignorable] = frozenset(("case", "accents", "width", "kana"))
        # Without its symbols, an exact column would take A+ for A- and 1.5 for 15.
        return spelling if self.match == "exact" else spelling | {"symbols"}


class Comparison(Model):
    """How rows are compared, in an index and in grouping."""

    columns: tuple[Column, ...] = Field(
        min_length=1, max_length=MOST_COMPARED_COLUMNS, description="What is matched. A bare name means fuzzy."
    )
    delimiters: str | None = Field(
        default=None, description="The characters that split words, in place of white space and punctuation."
    )
    synonyms: tuple[Annotated[tuple[Phrase, ...], Field(min_length=2, max_length=100)], ...] = Field(
        default=(), description="Lists of equivalent words or phrases, on top of the built-in ones."
    )

    @field_validator("columns", mode="before", json_schema_input_type=list[str | Column])
    @classmethod
    def _expand_bare_names(cls, columns: object) -> object:
        if isinstance(columns, list | tuple):
            return [{"name": column} if isinstance(column, str) else column for column in columns]
        return columns

    @model_validator(mode="after")
    def _refuse_repeats(self) -> Self:
        for at, name in enumerate(self.names):
            if name in self.names[:at]:
                raise ValueError(f"the column {name!r} is listed twice")
        return self

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)


class Definition(Comparison):
    """What the engine needs to index a table."""

    key: tuple[Name, ...] = Field(min_length=1)
    entity: Name | None = None


class Accept(Model):
    """What the best candidate needs for `match`."""

    similarity: Share = 0.0
    confidence: Share = 0.9


class Review(Model):
    """What the best candidate needs for `review`. The confidence is the sum over all rivals."""

    similarity: Share = 0.0
    confidence: Share = 0.3


class LookupOptions(Model):
    on: tuple[Name, ...] | None = Field(
        default=None, min_length=1, description="The columns to compare. Default: the index's `columns`."
    )
    limit: int = Field(default=1, ge=1, description="At most this many candidates for each row.")


class ExactOptions(LookupOptions):
    ignore_case: bool = Field(default=False, description="Let a row that differs only in case be a `match`.")


class FuzzyOptions(LookupOptions):
    min_similarity: Share = Field(default=0.0, description="Drop candidates below this similarity.")
    accept: Accept = Accept()
    review: Review = Review()
    exhaustive: bool = Field(default=False, description="Compare with every reference row.")
    explain: bool = Field(default=False, description="Say which words were paired, and what spoke for and against.")
    prefix: bool = Field(default=False, description="The last word of each value may be unfinished, as in a form.")


class Newest(Model):
    newest: Name = Field(description="A column of dates or numbers. The value of the row with the greatest survives.")

    @property
    def column(self) -> str:
        return self.newest


class Prefer(Model):
    prefer: dict[Name, Annotated[tuple[str | int | float | bool, ...], Field(min_length=1)]] = Field(
        min_length=1,
        max_length=1,
        description="A column and some of its values, the most trusted first. The first such row's value survives.",
    )

    @property
    def column(self) -> str:
        return next(iter(self.prefer))


def _one_rule(given: object, validate: Callable[[object], object]) -> object:
    """pydantic would say of each kind of rule why this is not one."""
    try:
        return validate(given)
    except ValidationError:
        raise ValueError(
            'a rule is "representative", "filled", "most_common", "longest", {"newest": COLUMN} '
            'or {"prefer": {COLUMN: [VALUE, ...]}}'
        ) from None


Survival = Annotated[
    Literal["representative", "filled", "most_common", "longest"] | Newest | Prefer, WrapValidator(_one_rule)
]
