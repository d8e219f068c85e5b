"""Matching in the caller's process."""

import io
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypedDict, TypeVar, Unpack, overload

import pyarrow as pa
from pydantic import Field

from likewise.answers.flat import group_parts, lookup_parts
from likewise.formats import media
from likewise.formats.files import open_file
from likewise.formats.upload import Upload
from likewise.library import keywords
from likewise.library.arguments import Watching, as_options, watched
from likewise.library.columns import Columns, positions
from likewise.library.given import FilePath, Given, Rows, Same, given
from likewise.library.paths import read_whole, write_whole
from likewise.library.progress import compile_kernels
from likewise.limits.caps import Limits
from likewise.matching.decisions import Decision, Verdicts
from likewise.matching.grouping import group_rows
from likewise.matching.operations import about, index_reference, look_up
from likewise.matching.results import Found, Grouped
from likewise.matching.saved_index import read_saved, verdicts_of, write_saved
from likewise.options import (
    OTHERS,
    DecidedReference,
    ExactLookup,
    FileInput,
    FuzzyLookup,
    Grouping,
    Match,
    Reference,
    ReferenceFile,
    parse_options,
)
from likewise.tables.frame import Frame
from likewise_engine import index as engine
from likewise_engine.definition import Kind, Model
from likewise_engine.model.network import Task, load_weights
from likewise_engine.runtime.arrays import Records

Result = TypeVar("Result", Found, Grouped)


class Watched(TypedDict, total=False):
    progress: Watching


class Local(Watched, total=False):
    """In place of a server's settings."""

    limits: Mapping[str, int | str]
    weights: FilePath


class IndexKeywords(keywords.ReferenceFile, Local): ...


class FuzzyKeywords(keywords.FuzzyLookup, Watched): ...


class ExactKeywords(keywords.ExactLookup, Watched): ...


class MatchKeywords(keywords.Match, Local): ...


class GroupKeywords(keywords.Grouping, Local): ...


class Index:
    """A reference table, built once for many lookups. It never changes, so threads can share it."""

    def __init__(self, reference: Rows, **definition: Unpack[IndexKeywords]) -> None:
        """`columns` says what is compared, and `key` which column is unique. Without it, rows are numbered from 1."""
        call = _Call(definition)
        options = parse_options(ReferenceFile, values=call.options)
        self._hold(call.index(reference, options), options, [], call.limits)

    def _hold(self, index: engine.Index, definition: Reference, decisions: Sequence[Decision], limits: Limits) -> None:
        self._index, self._definition, self._decisions, self._limits = index, definition, decisions, limits
        self._verdicts = verdicts_of(index, decisions, isinstance(definition, DecidedReference) and definition.learn)

    @classmethod
    def load(cls, path: FilePath, *, limits: Mapping[str, int | str] | None = None, progress: Watching = None) -> Self:
        """Open what `save` wrote or a server exported. A server's decisions hold here too."""
        call, loaded = _Call({"limits": limits, "progress": progress}), cls.__new__(cls)
        compile_kernels(quiet=progress is False)
        with watched("Indexing", progress):
            loaded._hold(*read_saved(Path(path).expanduser()), call.limits)
        return loaded

    def save(self, path: FilePath) -> None:
        """Write the definition, rows and decisions as one file, which Spark and every later version can read."""
        write_whole(Path(path).expanduser(), write_saved(self._index, self._definition, self._decisions))

    def __getstate__(self) -> tuple[bytes, Limits]:
        return write_saved(self._index, self._definition, self._decisions), self._limits

    def __setstate__(self, state: tuple[bytes, Limits]) -> None:
        compile_kernels()
        self._hold(*read_saved(io.BytesIO(state[0])), state[1])

    def __len__(self) -> int:
        return len(self._index)

    @property
    def kinds(self) -> dict[str, Kind]:
        """As which kind of value each compared column is read."""
        return self._index.kinds

    def __repr__(self) -> str:
        return f"<likewise.Index of {len(self):,} rows, on {', '.join(self._definition.names)}>"

    @overload
    def fuzzy_lookup(self, rows: Same, **options: Unpack[FuzzyKeywords]) -> Same: ...
    @overload
    def fuzzy_lookup(self, rows: Rows, **options: Unpack[FuzzyKeywords]) -> Any: ...
    def fuzzy_lookup(self, rows: Rows, **options: Unpack[FuzzyKeywords]) -> Any:
        """The rows, each beside its most likely reference row, or on a line for each of up to `limit` candidates."""
        return self._look_up(rows, FuzzyLookup, options)

    @overload
    def lookup(self, rows: Same, **options: Unpack[ExactKeywords]) -> Same: ...
    @overload
    def lookup(self, rows: Rows, **options: Unpack[ExactKeywords]) -> Any: ...
    def lookup(self, rows: Rows, **options: Unpack[ExactKeywords]) -> Any:
        """The rows, each beside the reference row that equals it in the columns `on`."""
        return self._look_up(rows, ExactLookup, options)

    def _look_up(self, rows: Rows, model: type[ExactLookup | FuzzyLookup], options: Mapping[str, Any]) -> Any:
        call = _Call(options, self._limits)
        parsed: Any = parse_options(model, values=call.options)
        return call.look_up(self._index, self._verdicts, given(rows), parsed)


@overload
def match(reference: Rows, rows: Same, **options: Unpack[MatchKeywords]) -> Same: ...
@overload
def match(reference: Rows, rows: Rows, **options: Unpack[MatchKeywords]) -> Any: ...
def match(reference: Rows, rows: Rows, **options: Unpack[MatchKeywords]) -> Any:
    """Find each of `rows` in `reference` by the `columns`. The answer is `rows` with `_Decision`, `_Key` and more."""
    call = _Call(options)
    parsed = parse_options(Match, values=call.options)
    with about("For `rows`"):
        source = given(rows)
    with about("In `reference`"):
        index = call.index(reference, parsed)
    with about("For `rows`"):
        return call.look_up(index, None, source, parsed)


@overload
def group(rows: Same, **options: Unpack[GroupKeywords]) -> Same: ...
@overload
def group(rows: Rows, **options: Unpack[GroupKeywords]) -> Any: ...
def group(rows: Rows, **options: Unpack[GroupKeywords]) -> Any:
    """Group the rows that stand for one thing. The answer is `rows` with `_key_out`, which a group shares, and more."""
    call = _Call(options)
    parsed, source = parse_options(Grouping, values=call.options), given(rows)
    upload, weights = (
        call.upload(source, parsed, reads_all=OTHERS in parsed.survive, task="group"),
        call.weights("group"),
    )
    with watched("Grouping", call.watching) as progress:
        grouped = group_rows(upload, parsed, call.limits, True, progress, weights)
        return _answer(source, grouped, lambda result: group_parts(result, parsed, typed=True))


class _JobLimits(Limits):
    exhaustive_pairs: int = Field(default=sys.maxsize, gt=0)


class _Settings(Model):
    limits: _JobLimits = _JobLimits()
    weights: Path | None = None


class _Call:
    """One call's keyword arguments, and the core's operations with them."""

    def __init__(self, arguments: Mapping[str, Any], limits: Limits | None = None) -> None:
        """With `limits`, it is a call on an index, which has the settings already."""
        self.options = as_options(arguments)
        self.watching: Watching = self.options.pop("progress", None)
        own = {name: self.options.pop(name) for name in _Settings.model_fields if not limits and name in self.options}
        self._settings = parse_options(_Settings, values=own)
        self.limits = limits or self._settings.limits

    def weights(self, task: Task) -> Records | None:
        return load_weights(task, self._settings.weights.expanduser()) if self._settings.weights else None

    def upload(
        self, source: Given | Path, options: FileInput, reads_all: bool = False, task: Task = "lookup"
    ) -> Upload:
        if isinstance(source, Path):
            with about(str(source)):
                data = read_whole(source, self.limits)
            upload = open_file(data, media.format_of(source.name), options, self.limits)
        else:
            upload = Columns(source.names, source.size, source.values, self.limits)
            upload.has_header, upload.reads_all = source.has_header, reads_all
        compile_kernels(task, quiet=self.watching is False)
        return upload

    def index(self, reference: Rows, options: ReferenceFile | Match) -> engine.Index:
        upload = self.upload(given(reference), options, reads_all=options.include is None)
        with watched("Indexing", self.watching):
            return index_reference(upload, options, self.limits, self.weights("lookup"))

    def look_up(
        self, index: engine.Index, verdicts: Verdicts | None, source: Given | Path, options: ExactLookup | FuzzyLookup
    ) -> Any:
        upload = self.upload(source, options)
        with watched("Matching", self.watching) as progress:
            found = look_up(index, upload, options, self.limits, True, progress, verdicts)
            return _answer(source, found, lambda result: lookup_parts(result, options, typed=True))


def _answer(source: Given | Path, result: Result, flat: Callable[[Result], Iterable[Frame]]) -> Any:
    if isinstance(source, Path):
        return pa.concat_tables(map(Frame.to_arrow, flat(result)))
    lines = pa.concat_tables(map(Frame.to_arrow, flat(replace(result, rows=positions(source.size)))))
    return source.beside(lines.column(0).to_numpy(), lines.remove_column(0))
