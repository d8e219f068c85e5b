"""What each call takes beside its rows, whether from JSON, a query string, a form or the command line."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import msgspec
from pydantic import Field, ValidationError, WithJsonSchema, field_serializer, field_validator, model_validator

from likewise.errors import explain
from likewise_engine.definition import (
    MOST_RANGES,
    Comparison,
    Definition,
    ExactOptions,
    FuzzyOptions,
    Model,
    Name,
    Scorer,
    Share,
    Survival,
)
from likewise_engine.errors import InvalidInput

GENERATED_KEY = "_key"
NAME_PATTERN = r"\w[\w.-]{0,127}"
"""Of an index or a pipeline."""
HIGHEST_ENTITY = 2**63 - 1
OTHERS = "*"
"""In `survive`, every column that has no rule of its own."""
_SURVIVE = "The rule for a column's `clean` value; `*` names all other columns. Default: the representative's."

Decision = Literal["match", "review", "no_match"]
ColumnMap = Mapping[str, str | tuple[str, ...]]
Value = str | bool | int | float
Wanted = Value | Annotated[tuple[Value | None, ...], Field(min_length=1)] | None
Options = TypeVar("Options", bound=Model)


class NoOptions(Model):
    pass


class Keyed(Comparison):
    key: tuple[Name, ...] | None = Field(
        None,
        min_length=1,
        description="The unique column, or a list of them. Default: a source's primary key, else a row number.",
    )

    @field_validator("key", mode="before", json_schema_input_type=str | list[str] | None)
    @classmethod
    def _list_key(cls, key: object) -> object:
        return [key] if isinstance(key, str) else key

    @field_validator("key")
    @classmethod
    def _refuse_repeated_key(cls, key: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if key and len(set(key)) < len(key):
            raise ValueError("a column is listed twice")
        return key

    @field_serializer("key")
    def _bare_key(self, key: tuple[str, ...] | None) -> str | tuple[str, ...] | None:
        return key[0] if key and len(key) == 1 else key


class Reference(Keyed):
    """What is stored of a reference table, and how it is compared."""

    entity: Name | None = Field(None, description="A column whose equal values mark rows as aliases of one thing.")
    include: tuple[Name, ...] | None = Field(
        None, description="Further columns to store, return and look up exactly. Default: all; for a source, none."
    )

    @property
    def key_names(self) -> tuple[str, ...]:
        return self.key or (GENERATED_KEY,)

    @property
    def generates_keys(self) -> bool:
        return self.key_names == (GENERATED_KEY,)

    @property
    def named(self) -> tuple[str, ...]:
        """Every column that the definition speaks of."""
        entity = [self.entity] if self.entity else []
        return tuple(dict.fromkeys([*self.key_names, *self.names, *entity, *(self.include or ())]))

    def for_engine(self) -> Definition:
        comparison = {name: getattr(self, name) for name in Comparison.model_fields}
        return Definition(key=self.key_names, entity=self.entity, **comparison)


class Source(Model):
    """Where in a database an index's rows are."""

    connection: Name = Field(description="One of the connections in the settings.")
    table: Name | None = Field(None, description="A table or view, as `name` or `schema.name`.")
    query: Name | None = Field(None, description="In place of a table, the name of one of the connection's queries.")
    sync: Literal["triggers", "poll", "manual"] = Field(description="How changes are found. Each way has its cost.")
    interval: float | None = Field(
        None, ge=0.01, le=1e8, description="Seconds between reads. Default: 60; with triggers 1, or 0.01 on SQLite."
    )
    compare_interval: float = Field(
        3600, ge=0.01, le=1e8, description="With triggers, seconds between comparisons with the whole table."
    )
    notify: bool | None = Field(
        None, description="Whether PostgreSQL's triggers wake the service. Default: as installed, and at first true."
    )

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if (self.table is None) == (self.query is None):
            raise ValueError("give either `table` or `query`")
        if self.query and self.sync == "triggers":
            raise ValueError("a query cannot have triggers, so use `poll` or `manual`")
        if self.interval and self.sync == "manual":
            raise ValueError("`manual` has no `interval`")
        if self.notify is not None and self.sync != "triggers":
            raise ValueError("`notify` applies only to `triggers`")
        return self


class GroupAccept(Model):
    """What a row needs to join a group."""

    confidence: Share | None = Field(
        default=None, description="Raising it only splits groups. Default: 0.5, or with `min_similarity` 0."
    )


class GroupThresholds(Model):
    min_similarity: Share | None = Field(
        default=None,
        description="Every member is at least this similar to its representative. Default: the service decides.",
    )
    accept: GroupAccept = GroupAccept()


def ranking_columns(rules: Mapping[str, Survival]) -> list[str]:
    """Those by which the rules of `survive` rank a group's rows."""
    return [rule.column for rule in rules.values() if not isinstance(rule, str)]


class Resolve(GroupThresholds):
    """How an index's rows are grouped into entities."""

    survive: dict[Name, Survival] = Field(default={}, description=_SURVIVE)
    interval: float | None = Field(
        None, ge=0.01, le=1e8, description="Resolve within so many seconds of a change. Default: only when called."
    )

    @property
    def named(self) -> list[str]:
        return [*(name for name in self.survive if name != OTHERS), *ranking_columns(self.survive)]


class DecidedReference(Reference):
    """A reference about whose inputs there can be decisions."""

    learn: bool = Field(True, description="Let decisions correct the confidences of other inputs too.")


class IndexDefinition(DecidedReference):
    """What an index stores, how it compares, and where its rows come from."""

    source: Source | None = Field(None, description="Default: rows are pushed.")
    reconcile_token: str | None = Field(
        None,
        pattern=r"^[A-Za-z0-9._~-]{1,200}$",
        description="Turns on the Reconciliation API. Whoever has this token can read the index's rows.",
    )
    resolve: Resolve | None = Field(None, description="Gives the rows lasting entity ids. `{}` takes the defaults.")

    @model_validator(mode="after")
    def _one_source_of_entities(self) -> Self:
        if self.resolve and self.entity:
            raise ValueError("give either `entity`, if a column has the entities, or `resolve`, which finds them")
        return self

    @property
    def named(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*super().named, *(self.resolve.named if self.resolve else ())]))


class FileInput(Model):
    encoding: str | None = Field(None, description="A file's character encoding. Default: UTF-8.")
    delimiter: str | None = Field(
        None, description="The character between a file's cells, or `tab`. Default: found from the header."
    )
    sheet: str | None = Field(
        None, description="A workbook's sheet, by name or position from 1. Default: the one with the expected columns."
    )

    header: tuple[Name, ...] | None = Field(
        None, min_length=1, description="The names of the columns of a CSV file or a sheet that has no header."
    )
    null: str | None = Field(None, description="The text that stands for null in CSV or a sheet, such as `NULL`.")
    # Generators of clients make names of an enumeration's values, and leave out the calls that have these.
    quote: Annotated[Literal['"', "'", "none"], WithJsonSchema({"type": "string", "pattern": "^([\"']|none)$"})] = (
        Field('"', description="What a CSV file's cells are quoted with, or `none`.")
    )

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str | None) -> str | None:
        if delimiter in ("tab", r"\t"):
            return "\t"
        if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0'):
            raise ValueError("give one ASCII character other than a quote or a line break, or `tab`")
        return delimiter


class FileOutput(Model):
    output_prefix: str = Field("", description="In a file, goes before the name of every added column.")
    rename: dict[str, Name] | None = Field(None, description="In a file, other names for single added columns.")
    raw: bool = Field(False, description="In CSV and TSV, put no apostrophe before cells that look like formulas.")


class WithMap(Model):
    spreads: ClassVar[bool] = False
    """Whether one input may name several columns."""
    map: dict[str, Name | Annotated[tuple[Name, ...], Field(min_length=1)]] | None = Field(
        None,
        description="Input column name to reference column name. Inputs that name one column are joined. "
        "In a fuzzy lookup and its decisions, an input may name a list of columns.",
    )

    @field_validator("map")
    @classmethod
    def _one_column_each(cls, mapping: ColumnMap | None) -> ColumnMap | None:
        for name, targets in (mapping or {}).items():
            if not cls.spreads and not isinstance(targets, str) and len(targets) > 1:
                raise ValueError(f"{name!r} names several columns, which only a fuzzy lookup allows. Name one")
        return mapping


class Filtered(Model):
    """A row that fails a filter is no candidate and no rival."""

    where: dict[Name, Wanted] | None = Field(
        default=None,
        max_length=64,
        description="Stored columns and the value, or list of values, that each must have. Null asks for a blank.",
    )
    between: dict[Name, Annotated[tuple[Name, ...], Field(min_length=2, max_length=2)]] | None = Field(
        default=None,
        max_length=MOST_RANGES,
        description="An input column and two stored ones. Its date, time or number must lie from the first up to, "
        "but not including, the second. A blank bound is open.",
    )


class FilteredExact(Filtered, ExactOptions):
    on: tuple[Name, ...] | None = Field(
        default=None, description="The columns to compare; with `between`, maybe none. Default: the index's `columns`."
    )

    @model_validator(mode="after")
    def _compares_something(self) -> Self:
        if self.on == () and not self.between:
            raise ValueError("`on` needs at least 1 item, unless there is a `between`")
        return self


class FilteredFuzzy(Filtered, FuzzyOptions):
    pass


class Mapped(WithMap, FileInput):
    pass


class Lookup(FileOutput, Mapped):
    fresh: bool = Field(False, description="First catch up with all that is committed in the source, or answer 503.")
    only: tuple[Decision, ...] | None = Field(
        None, min_length=1, description="In a file, keep the rows with these decisions."
    )


class ExactLookup(Lookup, FilteredExact):
    """The options of an exact lookup."""


class FuzzyLookup(Lookup, FilteredFuzzy):
    """The options of a fuzzy lookup."""

    spreads: ClassVar[bool] = True


Candidates = Annotated[int, Field(ge=1, le=100, description="In JSON, at most this many candidates for each.")]


class Shown(Model):
    candidates: Candidates = 1
    explain: bool = Field(False, description="In JSON, as in a fuzzy lookup.")


class Queueing(Model):
    queue: bool = Field(False, description="Store the rows for `review` in the index's queue. Needs the role `write`.")


class ServedFuzzyLookup(Queueing, FuzzyLookup):
    """The options of a fuzzy lookup."""


class ReferenceFile(FileInput, Reference):
    """A definition, and how its rows are read."""


class NewIndex(FileInput, IndexDefinition):
    """A definition, and how its first rows are read."""


class Match(FuzzyLookup, Reference):
    """An index's definition and a fuzzy lookup's options at once."""


class Evaluation(Match):
    """A match whose right answers are known."""

    input_key: tuple[Name, ...] | None = Field(default=None, min_length=1)
    precision: float = Field(default=0.99, gt=0, le=1)
    leave_out: float = Field(default=0, ge=0, lt=1)


class GroupOptions(GroupThresholds, Comparison):
    """What makes rows one group."""


class Grouping(FileOutput, FileInput, Keyed, GroupOptions):
    """How rows are grouped."""

    together: tuple[tuple[Any, ...], ...] = Field(
        default=(), description="Lists of `key_in`. The rows of each list are in one group, whatever the scores say."
    )
    apart: tuple[tuple[Any, ...], ...] = Field(
        default=(), description="Lists of `key_in`. No two rows of a list are in one group, whatever the scores say."
    )
    survive: dict[Name, Survival] = Field(default={}, description=_SURVIVE)
    only: Literal["representatives", "duplicates"] | None = Field(
        default=None, description="Keep one row for each group, or the rows of groups of two or more."
    )
    explain: bool = Field(default=False, description="Say why each row is in its group, or alone.")
    previous: Name | None = Field(
        default=None, description="A column with the `entity` ids of an earlier run, blank for new rows."
    )
    next_entity: int | None = Field(
        default=None,
        ge=0,
        le=HIGHEST_ENTITY,
        description="The first `entity` id to give out. Default: above the highest in `previous`.",
    )

    @property
    def has_entities(self) -> bool:
        return self.previous is not None or self.next_entity is not None

    @field_validator("only", mode="before")
    @classmethod
    def _unlist(cls, only: object) -> object:
        """Every other call's `only` is a list, and text is read as one."""
        return only[0] if isinstance(only, list) and len(only) == 1 else only


class GroupEvaluation(FileInput, Keyed, GroupOptions):
    """A grouping whose right answer is known."""

    entity: Name
    precision: float = Field(default=0.99, gt=0, le=1)


class Compare(Model):
    """How pairs are compared."""

    scorer: Scorer = Field("auto", description="`auto`, or a textbook measure.")


class Upsert(Mapped):
    """How rows are read."""


class Replace(Mapped):
    """How rows are read."""

    force: bool = Field(False, description="Allow replacing all rows by none.")


class Listing(FileOutput):
    limit: int | None = Field(None, ge=1, le=10**9, description="At most this many. Default: 1,000; in a file, all.")
    offset: int = Field(0, ge=0, le=10**9, description="How many to skip.")


class EntityListing(Listing):
    min_size: int = Field(1, ge=1, le=10**9, description="Keep the entities with at least so many members.")
    order: Literal["entity", "size", "confidence"] = Field(
        "entity", description="By id, the largest first, or the most doubtful first."
    )


class EventListing(Listing):
    after: int = Field(0, ge=0, le=HIGHEST_ENTITY, description="The `id` of the last event that is known.")


class ResolveNow(Model):
    force: bool = Field(False, description="Group anew although nothing has changed, as after new weights.")


class Refresh(Model):
    force: bool = Field(False, description="Take a source as it is, although it seems to be being reloaded.")


LISTS = frozenset(("columns", "header", "include", "input_key", "key", "on", "only", "skip"))
OBJECTS = frozenset(
    ("between", "where", "accept", "apart", "map", "rename", "resolve", "review", "survive", "synonyms", "together")
)


def parse_options(
    model: type[Options], texts: Iterable[tuple[str, str]] = (), values: Mapping[str, Any] | None = None
) -> Options:
    """`values` come from JSON. In `texts`, lists are separated by commas and objects are JSON."""
    given = dict(values or ())
    for name, text in texts:
        if name in given:
            raise InvalidInput(f"The option {name!r} is given twice. Give it once, with commas between a list's items.")
        given[name] = _from_text(name, text)
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise InvalidInput(explain(error, "option", sorted(model.model_fields))) from None


def _from_text(name: str, text: str) -> object:
    if name in OBJECTS or (name in LISTS and text.lstrip().startswith("[")):
        try:
            return msgspec.json.decode(text)
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise InvalidInput(f"The option {name!r} must be written as JSON: {error}.") from None
    if name in LISTS:
        return [item.strip() for item in text.split(",")] if text else []
    return text


def refuse_file_options(options: FileOutput, way_out: str) -> None:
    """JSON has no added columns, and its results, unless they name their rows, are known by their positions.

    An option must never be dropped silently.
    """
    if options.model_fields_set:
        for name in ("output_prefix", "rename", *(() if isinstance(options, Grouping) else ("only",))):
            if name in options.model_fields_set and getattr(options, name):
                raise InvalidInput(
                    f"The option {name!r} applies only to a file as the answer. {way_out}, or leave it out."
                )
