"""`--workers N`: a parent that holds the socket and the data directory, and keeps N processes serving."""

import logging
import multiprocessing
import os
import shutil
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from likewise.config.logs import start_logging
from likewise.config.process_setup import configure, prepare
from likewise.config.settings import Settings
from likewise.errors import CannotStart
from likewise.state.data_directory import DataDirectory
from likewise_engine.errors import LikewiseError

log = logging.getLogger("likewise")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 10.0
"""Seconds before a worker that could not start is tried again; it doubles each time."""
_METRICS, _SHARED_MEMORY = "PROMETHEUS_MULTIPROC_DIR", "/dev/shm"


@dataclass
class _Worker:
    process: BaseProcess
    news: Connection
    """It sends None when it is ready, or else why it cannot start."""
    failures: int
    ready: bool = False


class Workers:
    def __init__(self, settings: Settings, directory: DataDirectory, listener: socket.socket) -> None:
        self._settings, self._directory, self._listener = settings, directory, listener
        self._workers: dict[int, _Worker] = {}
        self._due = dict.fromkeys(range(settings.workers), (0.0, 0))
        """When each missing worker is to be started, and how often that has failed."""
        self._started = False
        # Closing this pipe tells the workers to stop. Windows has no signal that would let them answer first.
        self._stopping, self._running = multiprocessing.Pipe(duplex=False)
        self._ledger: Any = multiprocessing.RawArray("q", settings.workers)

    def run(self, on_ready: Callable[[], None]) -> None:
        """Until a signal raises an exception."""
        # The files are sparse, and a store into one on a full disk would end its worker. So they are kept in memory.
        place = _SHARED_MEMORY if os.access(_SHARED_MEMORY, os.W_OK) else None
        os.environ[_METRICS] = tempfile.mkdtemp(prefix="likewise-metrics-", dir=place)
        try:
            while True:
                for number, (at, failures) in list(self._due.items()):
                    if at <= time.monotonic():
                        self._start(number, failures)
                pause = min((at - time.monotonic() for at, _ in self._due.values()), default=None)
                wait([each.process.sentinel if each.ready else each.news for each in self._workers.values()], pause)
                for number, worker in list(self._workers.items()):
                    self._attend(number, worker)
                if not self._started and all(worker.ready for worker in self._workers.values()):
                    self._started = True
                    on_ready()
        finally:
            self._stop()

    def _start(self, number: int, failures: int) -> None:
        # A fork would copy this process's threads' locks, and is not to be had everywhere.
        context = multiprocessing.get_context("spawn")
        news, sending = context.Pipe(duplex=False)
        arguments = (
            self._settings,
            self._directory,
            self._listener,
            sending,
            self._stopping,
            self._started,
            self._ledger,
            number,
        )
        process = context.Process(target=_work, args=arguments)
        process.start()
        sending.close()
        self._workers[number] = _Worker(process, news, failures)
        del self._due[number]

    def _attend(self, number: int, worker: _Worker) -> None:
        if worker.ready:
            if worker.process.is_alive():
                return
            log.error("The worker %d ended with %d, and is replaced", worker.process.pid, worker.process.exitcode)
            self._due[number] = 0.0, 0
        elif not worker.news.poll():
            return
        else:
            try:
                failure = worker.news.recv()
            except EOFError:
                failure = "A worker ended while it was starting. It may have run out of memory."
            if failure is None:
                worker.ready = True
                log.info("The worker %d is serving", worker.process.pid)
                return
            if not self._started:
                raise CannotStart(failure)
            log.error("A worker cannot start, and will try again. %s", failure)
            pause = min(_FIRST_PAUSE * 2 ** min(worker.failures, 8), _LONGEST_PAUSE)
            self._due[number] = time.monotonic() + pause, worker.failures + 1
        worker.process.join()
        worker.news.close()
        self._ledger[number] = 0
        del self._workers[number]

    def _stop(self) -> None:
        """Each worker answers the requests that it has. A second signal does not wait for that."""
        self._listener.close()
        processes = [worker.process for worker in self._workers.values()]
        try:
            self._running.close()
            for process in processes:
                process.join()
        finally:
            for process in processes:
                process.kill()
            _remove_metrics()


def _work(
    settings: Settings,
    directory: DataDirectory,
    listener: socket.socket,
    news: Any,
    stopping: Any,
    replaces: bool,
    ledger: Any,
    number: int,
) -> None:
    # Ctrl-C reaches every process of the terminal. Only the parent is to act on it.
    if hasattr(os, "setpgrp"):
        os.setpgrp()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_end_with_parent, args=[stopping], name="parent", daemon=True).start()
    prepare()
    start_logging(settings)
    try:
        configure(settings)
        from likewise.server.worker import run_service

        run_service(settings, directory, listener, lambda: news.send(None), not replaces, ledger, number)
    except LikewiseError as error:
        with suppress(OSError):
            news.send(str(error))
    except KeyboardInterrupt:
        pass


def _end_with_parent(stopping: Any) -> None:
    """A killed parent no longer holds the data directory, so another server may take it."""
    wait([stopping])
    signal.raise_signal(signal.SIGTERM)
    if parent := multiprocessing.parent_process():
        parent.join()
        _remove_metrics()
        os._exit(1)


def _remove_metrics() -> None:
    shutil.rmtree(os.environ[_METRICS], ignore_errors=True)
