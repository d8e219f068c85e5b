"""What a stored run is made with, what can be changed of it, and what its listings take."""

from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from likewise.options import OTHERS, Decision, FileInput, FileOutput, GroupAccept, Queueing, Shown, WithMap
from likewise_engine.definition import Accept, Column, Comparison, Model, Name, Survival
from likewise_engine.runtime.arrays import Ints

LEAST_ACCEPT = 0.5
_PAGE = 100

RowNumber = Annotated[int, Field(ge=1, le=10**9)]
Title = Annotated[str, Field(max_length=300, description="What it is listed as, such as the file's name.")]


class RunAccept(Model):
    """What the best candidate needs for `match`."""

    confidence: float = Field(default=Accept().confidence, ge=LEAST_ACCEPT, le=1)


class MatchSetup(WithMap):
    spreads: ClassVar[bool] = True
    on: tuple[Name, ...] | None = Field(None, min_length=1, description="As in a fuzzy lookup.")
    accept: RunAccept = RunAccept()


class GroupSetup(Comparison):
    accept: GroupAccept = GroupAccept()
    survive: dict[Name, Survival] = Field(default={OTHERS: "filled"}, description="As in grouping.")


class NewMatchRun(Queueing, FileInput, MatchSetup):
    """How the rows are read and matched."""

    title: Title = ""


class NewGroupRun(FileInput, GroupSetup):
    """How the rows are read and grouped."""

    title: Title = ""


class RunChange(WithMap):
    """Those that are given replace the run's own."""

    spreads: ClassVar[bool] = True
    accept: GroupAccept | None = None
    on: tuple[Name, ...] | None = Field(None, description="With `map`, for a matched file.")
    columns: tuple[Name | Column, ...] | None = Field(None, description="With `survive`, for a grouped file.")
    survive: dict[Name, Survival] | None = None


class NewRunDecision(Model):
    """Rows, by their numbers from 1."""

    together: tuple[RowNumber, ...] | None = Field(None, min_length=2, max_length=1000)
    apart: tuple[RowNumber, ...] | None = Field(None, min_length=2, max_length=1000)
    by: str | None = Field(None, max_length=200, description="Who decided.")
    retry_key: str | None = Field(None, min_length=1, max_length=64, description="As for an index's decisions.")

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        if bool(self.together) == bool(self.apart):
            raise ValueError("give either `together` or `apart`")
        if len(set(self.rows)) < len(self.rows):
            raise ValueError("a row is listed twice")
        return self

    @property
    def rows(self) -> tuple[int, ...]:
        return self.together or self.apart or ()


class RunDecide(Model):
    """Decisions about a grouped file's rows."""

    decisions: tuple[NewRunDecision, ...] = Field(max_length=1000)


class RunListing(FileOutput):
    search: str | None = Field(None, max_length=200, description="Keep those that hold each of its words, in any case.")
    limit: int | None = Field(None, ge=1, le=1000, description=f"In JSON, at most this many. Default: {_PAGE}.")
    offset: int = Field(0, ge=0, le=10**9, description="In JSON, how many to skip.")
    excel: bool = Field(False, description="Write CSV with the upload's delimiter and a byte-order mark.")

    def page(self, listed: Ints) -> Ints:
        return listed[self.offset :][: self.limit or _PAGE]


class RunRowListing(Shown, RunListing):
    decision: Decision | None = Field(None, description="Keep the rows that have it.")


class RunGroupListing(RunListing):
    min_size: int = Field(1, ge=1, le=10**9, description="Keep the groups with at least so many rows.")


class RunReviewListing(Shown):
    limit: int = Field(10, ge=1, le=1000, description="At most this many.")
    skip: tuple[RowNumber, ...] = Field((), max_length=10_000, description="Rows whose inputs are not wanted.")
