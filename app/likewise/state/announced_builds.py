"""Builds that are about to replace an index on every server.

Once a new snapshot is committed, a server must have built it before it answers again. So the writer announces it first,
all build it side by side while the old index answers, and the commit waits for them.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from sqlalchemy import select

from likewise.options import IndexDefinition
from likewise.state.database import DatabaseDown
from likewise.state.schema import announced_builds
from likewise.state.store import Record, Store

_PAUSE = 0.05


class Announcement(NamedTuple):
    record: Record
    parts: int


def announced(store: Store) -> dict[str, Announcement]:
    """What other processes have announced, by snapshot."""
    found = {}
    for row in store.ask(announced_builds.select().where(announced_builds.c.process != store.process)):
        if row.process == store.maker(row.snapshot):
            definition = IndexDefinition.model_validate_json(row.definition)
            found[row.snapshot] = Announcement(
                Record(row.name, row.identity, definition, row.snapshot, 0, 0), row.parts
            )
    return found


@contextmanager
def taking_part(store: Store, build: Announcement) -> Iterator[None]:
    """For the snapshot's maker, this is the announcement."""
    record = build.record
    own = {"snapshot": record.snapshot, "process": store.process}
    about = {"name": record.name, "identity": record.identity, "definition": record.definition.model_dump_json()}
    with store.transaction() as connection:
        connection.execute(announced_builds.insert(), own | about | {"parts": build.parts})
    try:
        yield
    finally:
        with suppress(DatabaseDown), store.transaction() as connection:
            connection.execute(announced_builds.delete().filter_by(**own))


def wait_for_others(store: Store, snapshot: str, seconds: float) -> None:
    query = select(announced_builds.c.process).where(
        announced_builds.c.snapshot == snapshot, announced_builds.c.process != store.process
    )
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and any(store.locks.is_alive(process) for (process,) in store.ask(query)):
        time.sleep(_PAUSE)


def forget(store: Store, snapshot: str) -> None:
    with store.transaction() as connection:
        connection.execute(announced_builds.delete().where(announced_builds.c.snapshot == snapshot))


def snapshots(store: Store) -> set[str]:
    return {snapshot for (snapshot,) in store.ask(select(announced_builds.c.snapshot))}
