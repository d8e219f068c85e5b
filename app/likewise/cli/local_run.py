"""Running a pipeline without a server, on the indexes of a data directory or a shared database."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from likewise.catalog.catalog import Catalog
from likewise.config.settings import Settings
from likewise.formats.json_reader import split_body
from likewise.jobs.records import Records
from likewise.options import parse_options
from likewise.pipelines.runner import Pipelines
from likewise.pipelines.steps import Pipeline
from likewise.pipelines.storage import PipelineStore
from likewise.reviews.learner import learn
from likewise.reviews.queue import Reviews
from likewise.sources.registry import Sources
from likewise.state.data_directory import DATABASE, InUse, reserved
from likewise_engine.errors import InvalidInput


def read_pipeline(path: Path) -> Pipeline:
    """The file is the body of a PUT, or the answer to a GET."""
    try:
        values, _ = split_body(path.read_bytes(), ["name"])
    except OSError as error:
        raise InvalidInput(f"It cannot be read: {error.strerror}.") from None
    return parse_options(Pipeline, values=values)


@contextmanager
def opened(settings: Settings, pipeline: Pipeline | None = None) -> Iterator[tuple[Pipelines, Records]]:
    """With the indexes that a pipeline needs, or all."""
    database = settings.database.get_secret_value() if settings.database else None
    with ExitStack() as stack:
        try:
            directory = stack.enter_context(reserved(settings.data_dir.expanduser(), as_cache=bool(database)))
        except InUse:
            if not database:
                raise
            # It is only a cache, so a run beside a server can do without.
            folder = stack.enter_context(TemporaryDirectory(prefix="likewise-"))
            directory = stack.enter_context(reserved(Path(folder)))
        catalog = stack.enter_context(closing(Catalog(directory, database, settings.weights("lookup"))))
        sources = stack.enter_context(closing(Sources(settings, catalog)))
        catalog.open(PipelineStore(catalog.store).linked(pipeline).indexes if pipeline else None)
        sources.open()
        # No server has done it, if one was stopped right after a decision, or this is a new version.
        for entry in catalog.entries():
            learn(catalog, entry.record.name)
        reviews = stack.enter_context(closing(Reviews(settings, catalog)))
        records = Records(catalog.store, directory.path / "jobs", settings.limits)
        yield Pipelines(sources, reviews, settings.weights("group")), records


@contextmanager
def opened_for(pipeline: Pipeline, settings: Settings, is_recorded: bool) -> Iterator[tuple[Pipelines, Records]]:
    """A run that has nothing to read or keep in the data directory leaves it alone, and so runs beside a server."""
    reads = pipeline.indexes or pipeline.attaches
    # Unlike Path.exists, this does not raise for a folder that cannot be read.
    if reads and not settings.database and not os.path.exists(settings.data_dir.expanduser() / DATABASE):  # noqa: PTH110
        raise InvalidInput(f"There are no indexes in {settings.data_dir}. Set --data-dir to where they are.")
    if reads or is_recorded:
        with opened(settings, pipeline) as both:
            yield both
    else:
        with TemporaryDirectory(prefix="likewise-") as folder:
            own = {"data_dir": folder, "group_weights": settings.group_weights, "connections": settings.connections}
            with opened(Settings.model_validate(own)) as both:
                yield both
