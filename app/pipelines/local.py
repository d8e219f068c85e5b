"""Running a pipeline without a server, on a data directory's indexes."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from app.catalog import Catalog
from app.directory import DataDirectory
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
