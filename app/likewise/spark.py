"""Lookups on Spark: the driver builds a saved index once, and every executor maps the same file."""

import atexit
import os
import pickle
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from filelock import FileLock
from pyspark import SparkContext, SparkFiles, TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.functions import monotonically_increasing_id
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import StructType

from likewise.answers.flat import lookup_parts
from likewise.formats.types import from_typed
from likewise.limits.caps import Limits
from likewise.matching.decisions import Decision, Verdicts
from likewise.matching.operations import about, find_matches, resolve_on
from likewise.matching.output_columns import lookup_header
from likewise.matching.results import Found
from likewise.matching.saved_index import read_saved
from likewise.options import ExactLookup, FileInput, FuzzyLookup, parse_options
from likewise.tables.column_names import locate
from likewise.tables.frame import STRING, Frame, whole
from likewise_engine import index_file
from likewise_engine.errors import InvalidInput, UnusableIndexFile
from likewise_engine.index import Index
from likewise_engine.model.network import load_weights, save_weights
from likewise_engine.runtime.arrays import Ints
from likewise_engine.runtime.jit import cache_directory
from likewise_engine.runtime.parallel import use_cores
from likewise_engine.tables.table import Table
from likewise_engine.warm_up import is_compiled, warm_up

_LIMITS = Limits(exhaustive_pairs=sys.maxsize)
"""Those of a job. Each holds for one of Spark's Arrow batches."""
_NOT_HERE = ("fresh", "raw", *FileInput.model_fields)
_SPARK_TYPES = {STRING: pa.string(), pa.uint64(): pa.decimal128(20, 0)}


def look_up(rows: DataFrame, saved: str | os.PathLike[str], *, exact: bool = False, **options: Any) -> DataFrame:
    """Find each row in a saved index, as `GET /v1/indexes/{name}/export` gives it.

    `options` are those of a fuzzy lookup over HTTP or, with `exact`, of an exact one. The result has every input
    column and then those that a lookup adds to a file. `_Row` is the same on all lines of one input row and differs
    between rows, but it has gaps between partitions.
    """
    if unfit := [name for name in _NOT_HERE if name in options]:
        raise InvalidInput(f"The option {unfit[0]!r} does not apply to a DataFrame. Leave it out.")
    parsed = parse_options(ExactLookup, values=options) if exact else parse_options(FuzzyLookup, values=options)
    index, shipped = _ship(rows.sparkSession.sparkContext, Path(saved))
    parsed, compared = resolve_on(index, parsed, _LIMITS)
    given = rows.columns
    found = locate(Table.from_rows([], list(dict.fromkeys(given))), compared, index.names, parsed.map, True)
    if repeated := [found[name] for name in compared if given.count(found[name]) > 1]:
        raise InvalidInput(f"The column {repeated[0]!r} appears twice. Drop or rename one.")
    header = lookup_header(given, compared, index.names, parsed)
    task = _Task(shipped, parsed, {name: given.index(found[name]) for name in compared})

    # Spark would read a dot in a name as a path, so the columns go by their positions until the end.
    numbered = rows.toDF(*_positions(len(given))).withColumn(f"c{len(given)}", monotonically_increasing_id() + 1)
    ((_, added),) = task.added(index, None, Table.from_rows([], compared))
    schema = StructType(list(numbered.schema))
    for name, column in zip(_positions(len(header))[len(schema) :], added, strict=True):
        schema.add(name, from_arrow_type(column.type))
    return numbered.mapInArrow(task.run, schema).toDF(*header)


def _positions(count: int) -> list[str]:
    return [f"c{at}" for at in range(count)]


@dataclass(frozen=True)
class _Shipped:
    """The names of the files that the executors have."""

    index: str
    decisions: str
    weights: str | None


def _ship(context: SparkContext, saved: Path) -> tuple[Index, _Shipped]:
    try:
        status = saved.stat()
    except OSError as error:
        raise InvalidInput(f"The saved index {saved} cannot be read on the driver: {error.strerror}.") from None
    return _ship_once(context, saved.resolve(), status.st_size, status.st_ctime_ns)


@lru_cache(16)
def _ship_once(context: SparkContext, saved: Path, *version: int) -> tuple[Index, _Shipped]:
    _compile()
    index, decisions = read_saved(saved)
    # An executor that joins later still fetches the files from here.
    folder = Path(tempfile.mkdtemp(prefix="likewise-spark-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    name = f"likewise-{uuid.uuid4().hex}"
    shipped = _Shipped(f"{name}.index", f"{name}.decisions", None if index.weights is None else f"{name}.npy")
    index_file.save(index, folder / shipped.index, {})
    (folder / shipped.decisions).write_bytes(pickle.dumps(decisions))
    if index.weights is not None:
        with (folder / f"{name}.npy").open("wb") as file:
            save_weights(index.weights, file)
    for path in folder.iterdir():
        context.addFile(str(path))
    return index_file.load(folder / shipped.index)[0], shipped


def _compile() -> None:
    """Of a machine's processes, one compiles the kernels and the others wait for it."""
    with FileLock(cache_directory() / "compiling.lock"):
        if not is_compiled():
            warm_up()


@lru_cache(8)
def _load(shipped: _Shipped) -> tuple[Index, Verdicts | None]:
    """Spark keeps a Python worker for task after task, and the worker keeps this."""
    try:
        _compile()
        weights = load_weights("lookup", Path(SparkFiles.get(shipped.weights))) if shipped.weights else None
        index, _ = index_file.load(Path(SparkFiles.get(shipped.index)), weights)
    except UnusableIndexFile as error:
        raise UnusableIndexFile(
            f"{error} The executors need the same versions of Python, Likewise and its libraries as the driver."
        ) from None
    decisions: list[Decision] = pickle.loads(Path(SparkFiles.get(shipped.decisions)).read_bytes())
    if not decisions:
        return index, None
    verdicts = Verdicts(index.definition)
    verdicts.add(dict(enumerate(decisions)))
    return index, verdicts


@dataclass(frozen=True)
class _Task:
    shipped: _Shipped
    options: ExactLookup | FuzzyLookup
    compared: dict[str, int]
    """Where in the input each compared column is."""

    def run(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """A batch has the input's columns and then `_Row`. Those that are not compared are never read."""
        context = TaskContext.get()
        use_cores(context.cpus() if context else 1)
        index, verdicts = _load(self.shipped)
        for batch in filter(len, batches):
            with about(f"In the batch from _Row {batch.columns[-1][0].as_py()} on"):
                for rows, added in self.added(index, verdicts, self._queries(batch)):
                    columns = [*batch.take(rows).columns, *added]
                    yield pa.record_batch(columns, _positions(len(columns)))

    def _queries(self, batch: pa.RecordBatch) -> Table:
        columns = {}
        for name, at in self.compared.items():
            try:
                # Spark lets any bytes be a string, and kernels trust that text is UTF-8.
                batch.column(at).validate(full=True)
            except pa.ArrowInvalid:
                raise InvalidInput(f"The column {name!r} has text that is not UTF-8. Decode it first.") from None
            columns[name] = from_typed(pa.chunked_array([batch.column(at)]), _LIMITS)
        return Frame.of(columns, len(batch)).to_table()

    def added(self, index: Index, verdicts: Verdicts | None, queries: Table) -> Iterator[tuple[Ints, list[pa.Array]]]:
        """In parts: each line's input row, and the added columns after `_Row`."""
        matches = find_matches(index, verdicts, queries, self.options, _LIMITS)
        for part in lookup_parts(Found(Frame.of({}, len(queries)), index, matches), self.options, typed=True):
            numbers, *added = (whole(column.text if column.typed is None else column.typed) for column in part.columns)
            yield numbers.to_numpy() - 1, [each.cast(_SPARK_TYPES.get(each.type, each.type)) for each in added]
