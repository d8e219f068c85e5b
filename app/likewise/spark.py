"""Lookups on Spark: the driver builds a saved index once, and every executor maps the same file."""

import atexit
import os
import pickle
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark import SparkContext, SparkFiles, TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.functions import monotonically_increasing_id
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import StructType, TimestampType

from likewise.answers.flat import lookup_parts
from likewise.library.columns import Columns, positions
from likewise.library.progress import compile_kernels
from likewise.limits.caps import Limits
from likewise.matching import operations
from likewise.matching.decisions import Verdicts
from likewise.matching.saved_index import read_saved, verdicts_of
from likewise.options import ExactLookup, FileInput, FuzzyLookup, parse_options
from likewise.tables.column_names import find_name, fold
from likewise.tables.frame import STRING, whole
from likewise.tables.spellings import has_time_zones
from likewise_engine import index_file
from likewise_engine.errors import InvalidInput, UnusableIndexFile
from likewise_engine.index import Index
from likewise_engine.model.network import load_weights, save_weights
from likewise_engine.runtime.arrays import Ints
from likewise_engine.runtime.parallel import use_cores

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
    task = _Task(shipped, parsed, rows.columns, _without_zones(rows, index, parsed))
    # Looking up no rows checks the names, and gives the added columns.
    nothing = pa.record_batch([pa.nulls(0)] * len(task.names), task.names)
    ((_, added),) = task.added(index, None, nothing)
    header = [*task.names, *added.column_names]

    # Spark would read a dot in a name as a path, so the columns go by their positions until the end.
    names, given = _positions(len(header)), len(task.names)
    numbered = rows.toDF(*names[:given]).withColumn(names[given], monotonically_increasing_id() + 1)
    schema = StructType(list(numbered.schema))
    for name, column in zip(names[given + 1 :], added.columns[1:], strict=True):
        schema.add(name, from_arrow_type(column.type))
    numbered = numbered.select("*", *(numbered[at].cast("timestamp_ntz").alias(f"local{at}") for at in task.local))
    return numbered.mapInArrow(task.run, schema).toDF(*header)


def _without_zones(rows: DataFrame, index: Index, options: ExactLookup | FuzzyLookup) -> list[int]:
    """The columns of timestamps that are compared as the session shows them, since the reference's have no zone."""
    mapped: dict[str, Sequence[str]] = {fold(name): bounds for name, bounds in (options.between or {}).items()}
    mapped |= {fold(name): [target] for name, target in (options.map or {}).items() if isinstance(target, str)}
    found = []
    for at, field in enumerate(rows.schema):
        if isinstance(field.dataType, TimestampType):
            targets = (find_name(target, index.names) for target in mapped.get(fold(field.name), [field.name]))
            zoned = [has_time_zones(index, name) for name in targets if name]
            found += [at] if zoned and not any(zoned) else []
    return found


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
    compile_kernels()
    index, definition, decisions = read_saved(saved)
    verdicts = verdicts_of(index, decisions, definition.learn)
    # An executor that joins later still fetches the files from here.
    folder = Path(tempfile.mkdtemp(prefix="likewise-spark-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    name = f"likewise-{uuid.uuid4().hex}"
    shipped = _Shipped(f"{name}.index", f"{name}.decisions", None if index.weights is None else f"{name}.npy")
    index_file.save(index, folder / shipped.index, {})
    (folder / shipped.decisions).write_bytes(pickle.dumps((decisions, verdicts and verdicts.correction)))
    if index.weights is not None:
        with (folder / f"{name}.npy").open("wb") as file:
            save_weights(index.weights, file)
    for path in folder.iterdir():
        context.addFile(str(path))
    return index_file.load(folder / shipped.index)[0], shipped


@lru_cache(8)
def _load(shipped: _Shipped) -> tuple[Index, Verdicts | None]:
    """Spark keeps a Python worker for task after task, and the worker keeps this."""
    try:
        compile_kernels()
        weights = load_weights("lookup", Path(SparkFiles.get(shipped.weights))) if shipped.weights else None
        index, _ = index_file.load(Path(SparkFiles.get(shipped.index)), weights)
    except UnusableIndexFile as error:
        raise UnusableIndexFile(
            f"{error} The executors need the same versions of Python, Likewise and its libraries as the driver."
        ) from None
    decisions, correction = pickle.loads(Path(SparkFiles.get(shipped.decisions)).read_bytes())
    if verdicts := verdicts_of(index, decisions, learn=False):
        verdicts.correction = correction
    return index, verdicts


@dataclass(frozen=True)
class _Task:
    shipped: _Shipped
    options: ExactLookup | FuzzyLookup
    names: list[str]
    local: list[int]

    def run(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """A batch has the input's columns, `_Row`, and then those in `local` once more, without their zone."""
        context = TaskContext.get()
        use_cores(context.cpus() if context else 1)
        index, verdicts = _load(self.shipped)
        for batch in filter(len, batches):
            given, compared = batch.select(range(len(self.names) + 1)), batch
            for extra, at in enumerate(self.local, given.num_columns):
                compared = compared.set_column(at, batch.schema.names[at], batch.column(extra))
            with operations.about(f"In the batch from _Row {given.columns[-1][0].as_py()} on"):
                for rows, added in self.added(index, verdicts, compared):
                    columns = [*given.take(rows).columns, *map(whole, added.columns[1:])]
                    yield pa.record_batch(columns, _positions(len(columns)))

    def added(self, index: Index, verdicts: Verdicts | None, batch: pa.RecordBatch) -> Iterator[tuple[Ints, pa.Table]]:
        """In parts: each line's input row, and the added columns."""
        upload = Columns(self.names, len(batch), lambda at: pa.chunked_array([batch.column(at)]), _LIMITS)
        found = operations.look_up(index, upload, self.options, _LIMITS, True, None, verdicts)
        for part in lookup_parts(replace(found, rows=positions(len(batch))), self.options, typed=True):
            lines = part.to_arrow()
            fields = [field.with_type(_SPARK_TYPES.get(field.type, field.type)) for field in lines.schema]
            yield lines.column(0).to_numpy(), lines.cast(pa.schema(fields)).remove_column(0)
