"""On a server's PYTHONPATH, this kills it just before its nth change to what is stored.

The file that `KILL_AFTER` names holds how many changes are still let through; without that file, all are. A change is
a commit in SQLite, or a rename or removal beside that file. So counting up tries every state that a crash can leave.
"""

import os
import signal
import sqlite3
import sys
import threading
from pathlib import Path

COUNTER = Path(os.environ["KILL_AFTER"])
_lock = threading.Lock()


def step():
    with _lock:
        if COUNTER.exists():
            left = int(COUNTER.read_text())
            if not left:
                os.kill(os.getpid(), signal.SIGKILL)
            COUNTER.write_text(str(left - 1))


def watch_files(event, arguments):
    path = str(arguments[0]) if event in ("os.rename", "os.remove") else ""
    if path.startswith(str(COUNTER.parent)) and Path(path).exists():
        step()


def connect(*arguments, connect=sqlite3.connect, **options):
    connection, written = connect(*arguments, **options), False

    def watch(statement):
        nonlocal written
        word = statement.split(None, 1)[0].upper()
        written |= word in ("INSERT", "UPDATE", "DELETE", "CREATE", "ALTER", "DROP")
        if written and (word == "COMMIT" or not connection.in_transaction):
            written = False
            step()

    connection.set_trace_callback(watch)
    return connection


sys.addaudithook(watch_files)
sqlite3.connect = sqlite3.dbapi2.connect = connect
