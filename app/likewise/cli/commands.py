"""`likewise match`, `group`, `evaluate` and `run`: the service's operations on local files."""

import gc
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from likewise.answers.render import group_answer, lookup_answer
from likewise.cli.reports import group_report, match_report
from likewise.config.settings import Settings
from likewise.formats import media
from likewise.formats.compression import compress_pieces
from likewise.formats.files import open_file
from likewise.formats.upload import Upload
from likewise.library.paths import read_whole, whole_file
from likewise.library.progress import compile_kernels, progress_line
from likewise.limits.caps import Limits
from likewise.matching.evaluation import measure_groups, measure_quality
from likewise.matching.grouping import group_rows
from likewise.matching.operations import about, index_reference, look_up
from likewise.options import (
    Evaluation,
    FileInput,
    FileOutput,
    GroupEvaluation,
    Grouping,
    Match,
    parse_options,
    refuse_file_options,
)
from likewise.tables.column_names import find_name
from likewise_engine.definition import Comparison
from likewise_engine.errors import InvalidInput
from likewise_engine.lookup.matches import DECISIONS
from likewise_engine.model.network import Task
from likewise_engine.runtime.parallel import Progress

Texts = Sequence[tuple[str, str]]
Compared = TypeVar("Compared", bound=Comparison)

_STANDARD = Path("-")
_OTHER_FORMATS = (".ods", ".xls", ".xlsb", ".xlsm", ".xml", ".zip")


def match(reference: Path, rows: Path, output: Path | None, texts: Texts, settings: Settings) -> None:
    limits, options = settings.limits, _with_kinds(Match, texts)
    form = _format(output, options)
    with _writing(output, [reference, rows]) as write:
        uploads = [_open(path, options, limits) for path in (reference, rows)]
        _compile()
        with _progress("Indexing"), about(_label(reference)):
            index = index_reference(uploads[0], options, limits, settings.weights("lookup"))
        with _progress("Matching") as progress, about(_label(rows)):
            found = look_up(index, uploads[1], options, limits, form != media.JSON, progress)
        write(lookup_answer(found, options, form))
    counts = np.bincount(found.matches.decisions, minlength=len(DECISIONS))
    decisions = ", ".join(f"{count:,} {name}" for name, count in zip(DECISIONS, counts, strict=True))
    print(f"{_counted(len(found.rows), 'row')}: {decisions}", file=sys.stderr)


def group(rows: Path, output: Path | None, texts: Texts, settings: Settings) -> None:
    limits, options = settings.limits, _with_kinds(Grouping, texts)
    form = _format(output, options)
    with _writing(output, [rows]) as write:
        upload = _open(rows, options, limits)
        _compile("group")
        with _progress("Grouping") as progress, about(_label(rows)):
            grouped = group_rows(upload, options, limits, form != media.JSON, progress, settings.weights("group"))
        write(group_answer(grouped, options, form))
    print(f"{_counted(len(grouped.rows), 'row')} in {_counted(grouped.count, 'group')}", file=sys.stderr)


def evaluate(reference: Path, rows: Path, truth: Path, as_json: bool, texts: Texts, settings: Settings) -> None:
    limits, options = settings.limits, _with_kinds(Evaluation, texts)
    uploads = [(_label(path), _open(path, options, limits)) for path in (reference, rows)]
    # The true pairs always have a header of their own.
    uploads.append((_label(truth), _open(truth, options.model_copy(update={"header": None}), limits)))
    _compile()
    with _progress("Matching") as progress:
        quality = measure_quality(uploads, options, limits, progress, settings.weights("lookup"))
    print(msgspec.json.encode(quality).decode() if as_json else match_report(quality))


def evaluate_groups(rows: Path, as_json: bool, texts: Texts, settings: Settings) -> None:
    limits, options = settings.limits, _with_kinds(GroupEvaluation, texts)
    upload = _open(rows, options, limits)
    _compile("group")
    with _progress("Grouping") as progress, about(_label(rows)):
        quality = measure_groups(upload, options, limits, progress, settings.weights("group"))
    print(msgspec.json.encode(quality).decode() if as_json else group_report(quality))


def run(definition: Path, rows: Path | None, output: Path | None, texts: Texts, settings: Settings) -> None:
    # Only this command needs the service's database, whose library is slow to import.
    from likewise.cli.local_run import opened_for, read_pipeline
    from likewise.cli.retries import Retry
    from likewise.pipelines.run_state import CHANGED, OUTCOMES
    from likewise.pipelines.steps import Run

    given = dict(texts)
    if (key := given.pop("idempotency_key", None)) is not None and not key.strip():
        raise InvalidInput("--idempotency-key is blank. Give a key, or leave it out.")
    options = parse_options(Run, given.items())
    with about(str(definition)):
        pipeline = read_pipeline(definition)
    if bool(rows) == bool(pipeline.input):
        raise InvalidInput("The pipeline has an `input`, so give no INPUT." if rows else "Give the INPUT file.")
    if pipeline.input:
        refuse_file_options(options, "Give its outputs an `only` or a `map`")
    form = media.JSON if pipeline.input else _format(output, options)
    with _writing(output, [definition, rows or definition]) as write:
        data = _read(rows, settings.limits) if rows else b""
        sent = open_file(data, media.format_of(rows.name), options, settings.limits) if rows else None
        retry = Retry.of(definition.stem, key, pipeline, options, form, data) if key else None
        del data
        _compile()
        with opened_for(pipeline, settings, bool(retry)) as (pipelines, records):
            linked, upload = pipelines.store.linked(pipeline), pipelines.rows_for(pipeline, sent, settings.limits)
            recorded = retry.attempt(records, pipelines.was_committed, linked.indexes) if retry else nullcontext()
            with recorded as attempt, _progress("Running") as progress:
                result = pipelines.run(linked, upload, options, form, progress, attempt, definition.stem)
            write([*result.answer, b"\n"] if pipeline.input else result.answer)
    if attempt and attempt.committed and not len(result.outcomes):
        print("An earlier run with this key was committed. This is its answer.", file=sys.stderr)
        return
    for at, count in enumerate(result.steps):
        expired = f", {count.expired:,} expired" if count.expired else ""
        print(f"Step {at} ({count.step}): {count.entered:,} in, {count.out:,} out{expired}", file=sys.stderr)
    for written in result.written:
        print(f"{written.table}: {_counted(written.rows, 'row')}", file=sys.stderr)
    shown = OUTCOMES if pipeline.steps[-1].merge else OUTCOMES[:CHANGED]
    counts = np.bincount(result.outcomes, minlength=len(shown))
    outcomes = ", ".join(f"{count:,} {name}" for name, count in zip(shown, counts, strict=True))
    remarks = " (a dry run)" * options.dry_run + " (an index is stale)" * result.stale
    print(f"{_counted(len(result.outcomes), 'row')}: {outcomes}{remarks}", file=sys.stderr)


def _with_kinds(model: type[Compared], texts: Texts) -> Compared:
    """`--kinds` spares writing all of `--columns` as JSON."""
    given = dict(texts)
    kinds = given.pop("kinds", None)
    options = parse_options(model, given.items())
    if not kinds:
        return options
    columns = {column.name: column.model_dump(exclude_unset=True) for column in options.columns}
    for pair in kinds.split(","):
        name, _, kind = pair.rpartition("=")
        if not (compared := find_name(name, options.names)):
            raise InvalidInput(f"--kinds has {pair!r}. Write NAME=KIND, for one of: {', '.join(options.names)}.")
        columns[compared]["kind"] = kind.strip()
    del given["columns"]
    return parse_options(model, given.items(), {"columns": list(columns.values())})


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _label(path: Path) -> str:
    return "standard input" if path == _STANDARD else str(path)


def _compile(task: Task = "lookup") -> None:
    gc.freeze()
    gc.enable()
    compile_kernels(task)


def _read(path: Path, limits: Limits) -> bytes | bytearray:
    with about(_label(path)):
        return read_whole(sys.stdin.buffer if path == _STANDARD else path, limits)


def _open(path: Path, options: FileInput, limits: Limits) -> Upload:
    return open_file(_read(path, limits), media.format_of(path.name), options, limits)


def _format(output: Path | None, options: FileOutput) -> str:
    name = output.name if output else ""
    if (suffix := media.suffix_of(name)) in _OTHER_FORMATS:
        raise InvalidInput(f"Likewise does not write {suffix} files. Use one of: {', '.join(media.SUFFIXES)}.")
    if media.format_of(name) == media.JSON:
        refuse_file_options(options, "Name the output .csv")
    return media.format_of(name)


@contextmanager
def _writing(output: Path | None, inputs: Sequence[Path]) -> Iterator[Callable[[Iterable[bytes]], None]]:
    """The output is opened before the work, so that a wrong path does not waste it."""
    if output is None or output == _STANDARD:
        output = None
    elif output.is_file() and any(path.exists() and path.samefile(output) for path in inputs):
        raise InvalidInput(f"The output {output} is also an input. Give it another name.")
    gzipped = output is not None and output.suffix.lower() == ".gz"
    try:
        with whole_file(output) if output else nullcontext(sys.stdout.buffer) as file:
            yield lambda pieces: file.writelines(compress_pieces(pieces) if gzipped else pieces)
            file.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InvalidInput(f"{output or 'Standard output'} cannot be written: {error.strerror}.") from None


def _progress(activity: str) -> AbstractContextManager[Progress | None]:
    return progress_line(activity) if sys.stderr.isatty() else nullcontext()
