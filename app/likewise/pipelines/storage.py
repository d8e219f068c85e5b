"""Pipelines in the service's database, and what their inserts remember."""

from collections.abc import Callable
from functools import lru_cache

from sqlalchemy import select

from likewise.errors import NotFound
from likewise.pipelines.steps import Pipeline
from likewise.state.schema import pipelines, spellings
from likewise.state.store import Store
from likewise_engine.runtime.arrays import Ints

_AT_ONCE = 900
"""Parameters in one statement; SQLite's older limit is 999."""

_parsed = lru_cache(64)(Pipeline.model_validate_json)


class PipelineStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    def all(self) -> dict[str, Pipeline]:
        stored = {name: _parsed(definition) for name, definition in sorted(self._store.ask(pipelines.select()))}
        return {name: _linked(pipeline, stored.get) for name, pipeline in stored.items()}

    def get(self, name: str) -> Pipeline:
        if not (pipeline := self._find(name)):
            raise no_such_pipeline(name)
        return self.linked(pipeline)

    def linked(self, pipeline: Pipeline) -> Pipeline:
        """With the pipelines that it attaches as they are now, so that access is checked for those that then run."""
        return _linked(pipeline, self._find)

    def _find(self, name: str) -> Pipeline | None:
        found = self._store.ask(select(pipelines.c.definition).where(pipelines.c.name == name))
        return _parsed(found[0].definition) if found else None

    def put(self, name: str, pipeline: Pipeline) -> None:
        with self._store.transaction("pipelines") as connection:
            connection.execute(pipelines.delete().where(pipelines.c.name == name))
            connection.execute(pipelines.insert(), {"name": name, "definition": pipeline.as_given()})

    def delete(self, name: str) -> None:
        with self._store.transaction("pipelines") as connection:
            if not connection.execute(pipelines.delete().where(pipelines.c.name == name)).rowcount:
                raise no_such_pipeline(name)

    def remember(self, identity: str, pairs: Ints) -> None:
        """Each pair is the fingerprints of a duplicate and of its original, which is inserted into this index."""
        originals = dict(pairs.tolist())
        if not originals:
            return
        with self._store.transaction("pipelines") as connection:
            duplicates = list(originals)
            for at in range(0, len(duplicates), _AT_ONCE):
                known = spellings.c.duplicate.in_(duplicates[at : at + _AT_ONCE])
                connection.execute(spellings.delete().where(spellings.c.identity == identity, known))
            rows = [{"identity": identity, "duplicate": each, "original": originals[each]} for each in duplicates]
            connection.execute(spellings.insert(), rows)

    def recall(self, identity: str, fingerprints: Ints) -> dict[int, int]:
        """The originals of those that were once duplicates, and perhaps of others."""
        query = select(spellings.c.duplicate, spellings.c.original).where(spellings.c.identity == identity)
        with self._store.reading() as connection:
            # Where the index has fewer than are asked for, reading all is quicker.
            found = {row.duplicate: row.original for row in connection.execute(query.limit(len(fingerprints) + 1))}
            if len(found) > len(fingerprints):
                for at in range(0, len(fingerprints), _AT_ONCE):
                    wanted = spellings.c.duplicate.in_(fingerprints[at : at + _AT_ONCE].tolist())
                    found |= {row.duplicate: row.original for row in connection.execute(query.where(wanted))}
        return found


def _linked(pipeline: Pipeline, find: Callable[[str], Pipeline | None]) -> Pipeline:
    """A cycle, or a pipeline that is missing, is left for the plan to refuse."""
    attached, wanted = dict[str, Pipeline](), pipeline.attaches
    while wanted:
        if (name := wanted.pop(0)) not in attached and (found := find(name)):
            attached[name] = found
            wanted += found.attaches
    return pipeline.linked(attached) if attached else pipeline


def no_such_pipeline(name: str) -> NotFound:
    return NotFound(f"There is no pipeline {name!r}. GET /v1/pipelines lists them, and PUT creates one.")
