"""Runs in the service's database: each one's rows and options, and never its result."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, func, select

from likewise.errors import Conflict, NotFound
from likewise.limits.caps import Limits
from likewise.runs.options import GroupSetup, MatchSetup
from likewise.state.database import Sql
from likewise.state.schema import indexes, run_parts, runs
from likewise.state.store import Store, insert_in_parts
from likewise.tables.frame import Frame
from likewise.tables.stored_parts import decode_frame, encode_frame

DAY = 86_400


class RunDecision(Struct, frozen=True):
    """A decision about a grouped file's rows."""

    id: int
    together: Sequence[int] | None
    apart: Sequence[int] | None
    by: str | None
    retry_key: str | None


@dataclass(frozen=True)
class Run:
    id: str
    owner: str
    """The id of the caller who made it."""
    title: str
    name: str | None
    identity: str | None
    """With `name`, those of the index that it is matched against. A grouped file has none."""
    options: MatchSetup | GroupSetup
    size: int
    delimiter: str | None
    """The uploaded file's, if it had one."""
    has_header: bool
    """Without one, a column that no row has is blank."""
    created: float
    opened: float
    decisions: Sequence[RunDecision] = ()
    last_decision: int = 0


def no_such_run() -> NotFound:
    return NotFound("There is no such run. It may have expired, or have been deleted, alone or with its index.")


class RunStore:
    def __init__(self, store: Store, limits: Limits) -> None:
        self._store, self._limits = store, limits

    def add(self, run: Run, rows: Frame, also: Callable[[Sql], None]) -> None:
        """`also` writes in the same transaction."""
        data, most = encode_frame(rows), self._limits.stored_runs
        # Indexes are deleted on this topic, so none goes between the check and the commit.
        with self._store.transaction("jobs") as connection:
            if run.identity and not connection.execute(select(indexes.c.name).filter_by(identity=run.identity)).first():
                raise NotFound(f"The index {run.name!r} has been deleted.")
            own = select(func.count()).where(runs.c.owner == run.owner, self._kept())
            if connection.execute(own).scalar_one() >= most:
                raise Conflict(
                    f"The limit is {most:,} stored runs for each key. "
                    "Delete some, or change the setting limits.stored_runs."
                )
            connection.execute(runs.insert(), _values(run))
            insert_in_parts(connection, run_parts.insert().values(run=run.id, identity=run.identity), data)
            also(connection)

    def get(self, id: str) -> Run:
        for row in self._store.ask(runs.select().where(runs.c.id == id, self._kept())):
            return _run(row)
        raise no_such_run()

    def listed(self, owner: str | None) -> list[Run]:
        """The newest first. With None, everybody's."""
        query = runs.select().where(self._kept()).order_by(runs.c.created.desc())
        return list(map(_run, self._store.ask(query if owner is None else query.filter_by(owner=owner))))

    def count(self) -> int:
        return int(self._store.ask(select(func.count()).where(self._kept()))[0][0])

    def rows(self, run: Run) -> Frame:
        with self._store.reading() as connection:
            query = select(run_parts.c.data).filter_by(run=run.id).order_by(run_parts.c.part)
            if not (data := b"".join(connection.execute(query).scalars())):
                raise no_such_run()
        return decode_frame(data)

    def change(self, id: str, change: Callable[[Run], Run]) -> Run:
        """`change` gets the run as it is stored now, so that changes made at the same time all hold."""
        with self._store.transaction("runs") as connection:
            if not (row := connection.execute(runs.select().filter_by(id=id)).first()):
                raise no_such_run()
            run = replace(change(_run(row)), opened=time.time())
            connection.execute(runs.update().filter_by(id=id), _values(run))
        return run

    def delete(self, ids: Sequence[str]) -> None:
        for id in ids:
            with self._store.transaction("runs") as connection:
                connection.execute(runs.delete().filter_by(id=id))
                connection.execute(run_parts.delete().filter_by(run=id))
        if ids:
            self._store.database.scrub(waits=False)

    def sweep(self) -> None:
        self.delete([id for (id,) in self._store.ask(select(runs.c.id).where(~self._kept()))])

    def _kept(self) -> ColumnElement[bool]:
        return runs.c.opened > time.time() - self._limits.run_days * DAY


def _values(run: Run) -> dict[str, Any]:
    decisions = msgspec.json.encode(run.decisions).decode()
    return vars(run) | {"options": run.options.model_dump_json(), "decisions": decisions}


def _run(row: Any) -> Run:
    options = (MatchSetup if row.identity else GroupSetup).model_validate_json(row.options)
    decisions = msgspec.json.decode(row.decisions, type=tuple[RunDecision, ...])
    return Run(**{**row._mapping, "options": options, "decisions": decisions})
