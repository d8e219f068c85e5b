"""Running a pipeline without a server, on a data directory's indexes."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from app.catalog import Catalog
from app.directory import DATABASE, DataDirectory
from app.formats.json_reader import split_body
from app.options import parse_options
from app.pipelines.runner import Pipelines
from app.pipelines.steps import Pipeline
from app.settings import Settings
from app.sources.registry import Sources
from indexes.errors import InvalidInput


def read_pipeline(path: Path) -> Pipeline:
    """The file is the body of a PUT, or the answer to a GET."""
    try:
        values, _ = split_body(path.read_bytes(), ["name"])
    except OSError as error:
        raise InvalidInput(f"It cannot be read: {error.strerror}.") from None
    return parse_options(Pipeline, values=values)


@contextmanager
def opened(settings: Settings) -> Iterator[Pipelines]:
    os.umask(0o077)
    with (
        closing(Catalog(DataDirectory(settings.data_dir.expanduser()))) as catalog,
        closing(Sources(settings, catalog)) as sources,
    ):
        catalog.open()
        sources.open()
        yield Pipelines(sources)


@contextmanager
def opened_for(pipeline: Pipeline, settings: Settings) -> Iterator[Pipelines]:
    """A pipeline that names no index leaves the data directory alone, and so runs beside a server."""
    if any(step.lookup or step.fuzzy_lookup or step.insert for step in pipeline.steps):
        # Unlike Path.exists, this does not raise for a folder that cannot be read.
        if not os.path.exists(settings.data_dir.expanduser() / DATABASE):  # noqa: PTH110
            raise InvalidInput(f"There are no indexes in {settings.data_dir}. Set --data-dir to where they are.")
        with opened(settings) as pipelines:
            yield pipelines
    else:
        with (
            TemporaryDirectory(prefix="likewise-") as folder,
            opened(Settings.model_validate({"data_dir": folder})) as pipelines,
        ):
            yield pipelines
