"""What the store needs from a database."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from sqlalchemy import Connection, CursorResult, Executable

from likewise.errors import Unavailable


class DatabaseDown(Unavailable):
    """The service's own database has failed. The message holds no row and no password."""


class Sql(Protocol):
    def execute(self, statement: Executable, parameters: Any = None) -> CursorResult[Any]: ...

    def exec_driver_sql(self, statement: str, parameters: Sequence[tuple[Any, ...]]) -> object:
        """For many rows, where preparing each would take as long as storing it. `?` stands for each value."""


class ProcessLocks(Protocol):
    """Locks between processes, which a process loses when it dies. They do not tell its threads apart."""

    generation: int
    """Grows when the process has lost all its locks."""

    def acquire(self, number: int) -> bool:
        """Never waits."""

    def release(self, number: int) -> None: ...

    def is_held(self, number: int) -> bool:
        """Whether another process may have it."""


class StateDatabase(Protocol):
    locks: ProcessLocks

    def set_up(self, migrate: Callable[[Connection], None]) -> None:
        """Call `migrate` in a transaction, while no other process does."""

    def writing(self, topic: str | None) -> AbstractContextManager[Sql]:
        """A transaction. Those on one topic run one after the other."""

    def reading(self) -> AbstractContextManager[Sql]:
        """All its statements see the same moment."""

    def ask(self, query: Executable) -> Sequence[Any]:
        """The rows of one small query, which gives up soon."""

    async def revisions(self, names: Collection[str] | None) -> dict[str, str]:
        """Those of these indexes, or of all. Every request asks this, on the server's event loop."""

    def scrub(self, waits: bool = True) -> bool:
        """Remove what is left on disk of deleted rows, as far as that is up to us. False if a reader is in the way."""

    def close(self) -> None: ...
