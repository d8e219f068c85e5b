"""The data directory: its owner's alone, and one server's at a time."""

import shutil
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from likewise.errors import CannotStart

DATABASE = "likewise.db"
_CACHE = "only-a-cache"
_LONGEST_BUILD = 3600
"""Seconds, far above the build of the largest index that the limits allow. An older file is nobody's work."""


class InUse(CannotStart):
    pass


@dataclass(frozen=True)
class DataDirectory:
    """`reserved` gives one, and a server passes it on to its workers."""

    path: Path
    locks: Path | None
    """The folder of the workers' lock files, if there are several."""
    since: float

    def own_database(self) -> Path:
        path = self.path / DATABASE
        with _usable(self.path):
            if (self.path / _CACHE).exists() and not path.exists():
                raise CannotStart(
                    f"The data directory {self.path} is the cache of a server with the setting `database`, and "
                    "without it no index would be served. Set `database`, or use another --data-dir."
                )
            # Closing the file would drop the locks that SQLite holds on it in this process.
            if not path.exists():
                path.touch(mode=0o600)
            path.chmod(0o600)
        return path

    def mark_as_cache(self) -> None:
        with suppress(OSError):
            (self.path / _CACHE).touch()

    def index_file(self, snapshot: str) -> Path:
        return self.path / "index-files" / f"{snapshot}.index"

    def remove_index_file(self, snapshot: str) -> None:
        # Windows keeps a file that a lookup still has mapped. The next start removes it.
        with suppress(OSError):
            self.index_file(snapshot).unlink()

    def keep_only(self, used: Callable[[], Collection[str]], is_abandoned: Callable[[str], bool]) -> None:
        """Remove the index files, whole or half written, that no index uses or is about to."""
        left = []
        for path in self.index_file("").parent.iterdir():
            snapshot = path.name.partition(".")[0]
            with suppress(OSError):
                is_old = path.stat().st_mtime < max(self.since, time.time() - _LONGEST_BUILD)
                if is_old or is_abandoned(snapshot):
                    left.append((path, snapshot, is_old))
        # Asked last, so that a file whose snapshot has come into use meanwhile stays.
        in_use = used()
        for path, snapshot, is_old in left:
            # Another worker may be writing the file of a snapshot that is in use.
            if snapshot not in in_use or (is_old and path != self.index_file(snapshot)):
                with suppress(OSError):
                    path.unlink()

    @contextmanager
    def alone(self, name: str) -> Iterator[None]:
        """Keeps the workers from doing the same work at once."""
        with ExitStack() as stack:
            if self.locks:
                # On a full disk they do it anyway.
                with suppress(OSError):
                    stack.enter_context(FileLock(self.locks / name, mode=0o600))
            yield


@contextmanager
def reserved(path: Path, workers: int = 1, as_cache: bool = False) -> Iterator[DataDirectory]:
    lock, locks = FileLock(path / "likewise.lock", mode=0o600, thread_local=False), path / "locks"
    with _usable(path):
        if as_cache and (path / DATABASE).exists():
            raise InUse(
                f"The data directory {path} has a database of its own, {DATABASE}, which would not be served with "
                "the setting `database`. Use another --data-dir, or leave that setting out."
            )
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A mounted volume may belong to someone else. What is put into it is private all the same.
        with suppress(PermissionError):
            path.chmod(0o700)
        lock.acquire(blocking=False)
        (path / "index-files").mkdir(mode=0o700, exist_ok=True)
        shutil.rmtree(locks, ignore_errors=True)
        if workers > 1:
            locks.mkdir(mode=0o700, exist_ok=True)
    try:
        yield DataDirectory(path, locks if workers > 1 else None, time.time())
    finally:
        lock.release()


@contextmanager
def _usable(path: Path) -> Iterator[None]:
    try:
        yield
    except Timeout:
        raise InUse(
            f"Another Likewise is using the data directory {path}. Stop it, or give this one another --data-dir."
        ) from None
    except OSError as error:
        raise CannotStart(f"The data directory {path} cannot be used: {error.strerror}.") from None
