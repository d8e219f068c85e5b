"""Throw-away database servers for the tests and benchmarks, installed first if they are missing."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from scripts.packages import IS_ROOT, apt_install

PASSWORD = "the-database-password"
_PATIENCE = 120
_PACKAGES = {"postgres": "postgresql", "pgbouncer": "pgbouncer", "mariadbd": "mariadb-server-core mariadb-client-core"}
_MYSQLD = Path(sys.prefix) / "mysql/bin/mysqld"
# PostgreSQL refuses to run as root.
_USER: dict[str, Any] = {"user": "nobody", "group": 65534, "extra_groups": []} if IS_ROOT else {}


def _find(program: str) -> str | None:
    versions = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    return shutil.which(program, path=os.pathsep.join([*versions, os.environ.get("PATH", ""), "/usr/sbin"]))


def install_mysql() -> bool:
    """Whether it is there now. Debian has no package of it, so it comes from conda-forge."""
    if not _MYSQLD.exists() and (conda := shutil.which("micromamba") or shutil.which("conda")):
        print("Installing MySQL", file=sys.stderr)
        place = ("--prefix", str(_MYSQLD.parent.parent), "--override-channels", "--channel", "conda-forge")
        subprocess.call([conda, "create", "--yes", "--quiet", *place, "mysql-server=9"], stdout=sys.stderr)
    return _MYSQLD.exists()


@cache
def install(*servers: str) -> None:
    """Make sure that these servers' programs are there; by default, all."""
    packages = " ".join(_PACKAGES[server] for server in servers or _PACKAGES if not _find(server)).split()
    if not packages or apt_install(packages):
        return
    raise RuntimeError(
        "The database servers could not be installed. Install PostgreSQL 15 or later, PgBouncer and MariaDB, and put "
        "`postgres`, `pgbouncer` and `mariadbd` on the PATH. "
        f"On Debian or Ubuntu: sudo apt install {' '.join(packages)}"
    )


class DatabaseServer:
    """It listens on a free port of 127.0.0.1, and keeps that port when it is started again."""

    program: str
    ready: str
    stop_signal: int
    user = _USER

    def __init__(self, folder: Path, options: Sequence[str]) -> None:
        self.folder, self.data, self.options = folder, folder / "data", list(options)
        self._process: subprocess.Popen[bytes] | None = None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def create(self) -> None:
        raise NotImplementedError

    def arguments(self) -> list[str]:
        raise NotImplementedError

    def run(self, *command: str | Path) -> None:
        """Run a program as the server's user."""
        program = _find(str(command[0])) or command[0]
        done = subprocess.run([program, *command[1:]], cwd=self.folder, capture_output=True, text=True, **self.user)
        if done.returncode:
            raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")

    def start(self) -> None:
        log, command = self.folder / "log", [_find(self.program) or self.program, *self.arguments(), *self.options]
        with log.open("wb") as file:
            self._process = subprocess.Popen(command, cwd=self.folder, stdout=file, stderr=file, **self.user)
        deadline = time.monotonic() + _PATIENCE
        while self.ready not in (said := log.read_text("utf-8", "replace")):
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self.program} did not start:\n{said}")
            time.sleep(0.02)

    def stop(self) -> None:
        if self._process:
            self._process.send_signal(self.stop_signal)
            try:
                self._process.wait(_PATIENCE)
            finally:
                self._process.kill()


class Postgres(DatabaseServer):
    program, ready, stop_signal = "postgres", "database system is ready to accept", signal.SIGINT

    def url(self, database: str = "postgres", user: str = "postgres") -> str:
        return f"postgresql://{user}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def create(self) -> None:
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        login = ("--username=postgres", "--auth=password", "--pwfile=password")
        self.run("initdb", "--no-sync", "--encoding=UTF8", "--locale=C", *login, self.data)

    def arguments(self) -> list[str]:
        return ["-D", str(self.data), "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]


class PgBouncer(Postgres):
    """Pools the transactions of the PostgreSQL server at the port `behind`."""

    # It has nothing to save. A shell's background job ignores SIGQUIT, and newer versions wait after SIGTERM.
    program, ready, stop_signal = "pgbouncer", "process up", signal.SIGKILL
    behind: int

    def create(self) -> None:
        (self.folder / "users").write_text(f'"postgres" "{PASSWORD}"')
        (self.folder / "pool.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.behind}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {self.port}\nunix_socket_dir =\nauth_type = plain\nauth_file = users\n"
            "pool_mode = transaction\nserver_round_robin = 1\n"
        )
        for name in ("users", "pool.ini"):
            (self.folder / name).chmod(0o644)

    def arguments(self) -> list[str]:
        return ["pool.ini"]


class MariaDB(DatabaseServer):
    program, ready, stop_signal = "mariadbd", "ready for connections", signal.SIGTERM
    _SMALL = ("--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0", "--character-set-server=utf8mb4")

    def url(self, database: str = "mysql") -> str:
        return f"mysql://root:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def create(self) -> None:
        self.run("mariadb-install-db", "--no-defaults", f"--datadir={self.data}", "--skip-test-db", *self._SMALL)
        self._set_password()

    def _set_password(self) -> None:
        (self.folder / "start.sql").write_text(f"ALTER USER root@localhost IDENTIFIED BY '{PASSWORD}';\n")
        (self.folder / "start.sql").chmod(0o644)

    def arguments(self) -> list[str]:
        place = (f"--datadir={self.data}", f"--socket={self.folder / 'socket'}", f"--init-file={self.folder}/start.sql")
        return ["--no-defaults", *place, "--bind-address=127.0.0.1", f"--port={self.port}", *self._SMALL]


class MySQL(MariaDB):
    """Without TLS. Call `install_mysql` first."""

    # Another user may be unable to reach the program.
    program, user = str(_MYSQLD), {}
    _SMALL = ("--innodb-redo-log-capacity=8M", "--innodb-flush-log-at-trx-commit=0", "--user=root")

    def create(self) -> None:
        self.run(self.program, "--no-defaults", "--initialize-insecure", f"--datadir={self.data}", *self._SMALL)
        self._set_password()

    def arguments(self) -> list[str]:
        return [*super().arguments(), "--mysqlx=OFF", "--tls-version=", "--skip-log-bin", "--performance-schema=OFF"]


@contextmanager
def _running(server: DatabaseServer, copy_of: Postgres | None = None) -> Iterator[None]:
    try:
        if server.program in _PACKAGES:
            install(server.program)
        if server.user:
            shutil.chown(server.folder, server.user["user"])
        if copy_of:
            server.run("pg_basebackup", "-d", copy_of.url(), "-D", server.data, "--checkpoint=fast", "--no-sync", "-R")
        else:
            server.create()
        server.start()
        yield
    finally:
        server.stop()
        shutil.rmtree(server.folder)


@contextmanager
def postgres(*options: str, standby_of: Postgres | None = None) -> Iterator[Postgres]:
    server = Postgres(Path(tempfile.mkdtemp(prefix="likewise-postgres-")), options)
    with _running(server, standby_of):
        yield server


@contextmanager
def pgbouncer(behind: Postgres) -> Iterator[PgBouncer]:
    server = PgBouncer(Path(tempfile.mkdtemp(prefix="likewise-pgbouncer-")), ())
    server.behind = behind.port
    with _running(server):
        yield server


@contextmanager
def mariadb() -> Iterator[MariaDB]:
    server = MariaDB(Path(tempfile.mkdtemp(prefix="likewise-mariadb-")), ())
    with _running(server):
        yield server


@contextmanager
def mysql() -> Iterator[MySQL]:
    server = MySQL(Path(tempfile.mkdtemp(prefix="likewise-mysql-")), ())
    with _running(server):
        yield server


if __name__ == "__main__":
    try:
        install()
    except RuntimeError as error:
        print(f"{error}\nThe tests that need them will fail.", file=sys.stderr)
    install_mysql()
