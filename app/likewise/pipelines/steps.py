"""What a user says about a pipeline and about one run of it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import ClassVar, Literal, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator

from likewise.options import FileInput, FileOutput, FilteredExact, FilteredFuzzy, GroupOptions, Queueing, Value, WithMap
from likewise.pipelines.load_steps import Attach, Derive, Merge, Names
from likewise.pipelines.rules import Rules
from likewise_engine.definition import Model, Name, Survival

Outcome = Literal["match", "review", "new", "duplicate", "inserted", "invalid", "changed", "unchanged"]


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


Action = Validate | ExactStep | FuzzyStep | Dedupe | Group | Insert | Reject | Derive | Attach | Merge
OnIndex = ExactStep | FuzzyStep | Insert | Merge


class Step(Model):
    """Exactly one of these."""

    checks: Validate | None = Field(default=None, alias="validate")
    lookup: ExactStep | None = None
    fuzzy_lookup: FuzzyStep | None = None
    dedupe: Dedupe | None = None
    group: Group | None = None
    insert: Insert | None = None
    reject: Reject | None = None
    derive: Derive | None = None
    attach: Attach | None = None
    merge: Merge | None = None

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


class Input(Model):
    """Where a run reads its rows."""

    connection: Name = Field(description="One of the connections in the settings.")
    table: Name | None = Field(default=None, description="A table or view, as `name` or `schema.name`.")
    query: Name | None = Field(default=None, description="In place of a table, one of the connection's queries.")

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.table is None) == (self.query is None):
            raise ValueError("give either `table` or `query`")
        return self


class Output(Model):
    """A table that gets some of the rows. Its columns are filled from those of the answer that have their names."""

    connection: Name = Field(description="One of the connections in the settings.")
    table: Name
    only: tuple[Outcome, ...] = Field(min_length=1, description="The outcomes of the rows that it gets.")
    mode: Literal["append", "replace"] = Field(description="With `replace`, its rows are deleted first.")
    map: dict[str, Name] | None = Field(default=None, description="The answer's column name to the table's.")


class Pipeline(Model):
    """Each step sees only the rows that no earlier step settled."""

    input: Input | None = Field(default=None, description="Default: each run is sent its rows.")
    steps: tuple[Step, ...] = Field(min_length=1, max_length=100)
    outputs: tuple[Output, ...] = Field(default=(), max_length=20)
    discard: tuple[Outcome, ...] = Field(default=(), description="The outcomes that no output need take.")
    _attached: Mapping[str, "Pipeline"] = PrivateAttr(default={})

    @model_validator(mode="after")
    def _reachable(self) -> Self:
        for at, step in enumerate(self.steps[:-1]):
            if step.insert or step.reject or step.merge:
                raise ValueError(f"step {at} ({step.name}) settles every row, so it must be the last")
        if sum(bool(step.checks and step.checks.checksum) for step in self.steps) > 1:
            raise ValueError("only one step can have a `checksum`")
        return self

    @property
    def attaches(self) -> list[str]:
        return [step.attach.pipeline for step in self.steps if step.attach]

    @property
    def attached(self) -> Mapping[str, "Pipeline"]:
        """Once it is `linked`, the stored pipelines that it reaches, however indirectly. What follows counts them."""
        return self._attached

    def linked(self, attached: Mapping[str, "Pipeline"]) -> Self:
        copy = self.model_copy()
        copy._attached = attached
        return copy

    def _actions(self) -> Iterator[Action]:
        return (step.action for each in (self, *self._attached.values()) for step in each.steps)

    @property
    def indexes(self) -> list[str]:
        return list(dict.fromkeys(action.index for action in self._actions() if isinstance(action, OnIndex)))

    @property
    def written(self) -> dict[str, Insert | Merge]:
        """By index."""
        return {action.index: action for action in self._actions() if isinstance(action, Insert | Merge)}

    @property
    def writes(self) -> bool:
        return bool(self.outputs or self.written)

    @property
    def queues(self) -> bool:
        return any(isinstance(action, FuzzyStep) and action.queue for action in self._actions())

    @property
    def names_a_connection(self) -> bool:
        return any(each.input or each.outputs for each in (self, *self._attached.values()))

    @property
    def is_load(self) -> bool:
        """Whether it has to do with more than the rows that it is sent and its own `insert`."""
        return self.names_a_connection or bool(self.steps[-1].merge) or any(p.writes for p in self._attached.values())

    def as_given(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_unset=True)


class Run(FileOutput, FileInput):
    """The options of one run."""

    dry_run: bool = Field(False, description="Say what would happen, and write nothing.")
    as_of: str | None = Field(
        None, description="When versions start and end, as a date or a moment in ISO 8601. Default: now, in UTC."
    )
    force: bool = Field(False, description="Allow ending over half of the members, and replacing rows by none.")
    only: tuple[Outcome, ...] | None = Field(
        None, min_length=1, description="In a file, keep the rows with these outcomes."
    )

    @field_validator("as_of")
    @classmethod
    def _is_a_moment(cls, text: str | None) -> str | None:
        with suppress(ValueError):
            if text is None or (text[4:5] == "-" and 1 < datetime.fromisoformat(text).year < 9999):
                return text
        raise ValueError("write it in ISO 8601, as 2024-01-31 or 2024-01-31T22:00:00Z; in a URL, + is %2B")

    @property
    def moment(self) -> datetime | None:
        return datetime.fromisoformat(self.as_of) if self.as_of else None
