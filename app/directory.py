"""The data directory: its owner's alone, and one server's at a time."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from app.errors import CannotStart

DATABASE = "likewise.db"


class DataDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.database = path / DATABASE
        self._index_files = path / "index-files"
        self._lock = FileLock(path / "likewise.lock", mode=0o600, thread_local=False)
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            # A mounted volume may belong to someone else. What is put into it is private all the same.
            with suppress(PermissionError):
                path.chmod(0o700)
            self._lock.acquire(blocking=False)
            self._index_files.mkdir(mode=0o700, exist_ok=True)
            self.database.touch(mode=0o600)
            self.database.chmod(0o600)
        except Timeout:
            raise CannotStart(
                f"Another Likewise is using the data directory {path}. Stop it, or give this one another --data-dir."
            ) from None
        except OSError as error:
            raise CannotStart(f"The data directory {path} cannot be used: {error.strerror}.") from None

    def index_file(self, snapshot: str) -> Path:
        return self._index_files / f"{snapshot}.index"

    def remove_index_file(self, snapshot: str) -> None:
        # Windows keeps a file that a lookup still has mapped. The next start removes it.
        with suppress(OSError):
            self.index_file(snapshot).unlink()

    def keep_only(self, snapshots: Collection[str]) -> None:
        """Remove the index files, whole or half written, that a crash left behind."""
        used = {self.index_file(snapshot) for snapshot in snapshots}
        for path in self._index_files.iterdir():
            if path not in used and path.is_file():
                path.unlink()
