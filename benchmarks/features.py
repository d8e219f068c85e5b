"""Workbooks, decisions and wide rows, each through a server of its own with default settings."""

import io
import json
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import xlsxwriter
from python_calamine import CalamineWorkbook

from benchmarks import figures
from benchmarks.client import INDEX, build
from benchmarks.figures import Figures, timed
from benchmarks.server import Server, serve
from benchmarks.workload import Workload, rows_of

_XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
_WIDE_COLUMNS, _WIDE_ROWS, _WIDE_WRITES = 2000, 100, 30


def _cost(server: Server, path: str, body: bytes, media: str = "application/json") -> tuple[bytes, float, float]:
    """The answer, its seconds, and the server's CPU seconds."""
    server.reconnect()
    before = server.cpu_seconds()
    answer, seconds = timed(partial(server.call, "POST", path, body, media))
    return answer, seconds, server.cpu_seconds() - before


def _xlsx(server: Server, workload: Workload, folder: Path) -> Figures:
    """Rows of the reference are looked up by their keys. The workbook has shared texts, as Excel saves it."""
    build(server, workload, workload.table)
    asked = rows_of(workload.table.slice(0, len(workload.queries)))
    with xlsxwriter.Workbook(file := io.BytesIO(), {"strings_to_urls": False, "strings_to_formulas": False}) as book:
        sheet = book.add_worksheet()
        for line, row in enumerate([workload.table.column_names, *asked]):
            sheet.write_row(line, 0, row)
    runs = [_cost(server, f"{INDEX}/lookup?on=id", file.getvalue(), _XLSX) for _ in range(3)]
    answers, seconds, cpu = zip(*runs, strict=True)
    header, *rows = CalamineWorkbook.from_filelike(io.BytesIO(answers[0])).get_sheet_by_index(0).to_python()
    if [row[header.index("_Key")] for row in rows] != [row[0] for row in asked]:
        raise RuntimeError("The answer in xlsx has other keys than were asked for.")
    return {figures.XLSX: len(rows) / statistics.median(seconds), figures.XLSX_CPU: len(rows) / statistics.median(cpu)}


def _decisions(server: Server, workload: Workload, folder: Path) -> Figures:
    """Each query is its true row, or else is not the first row. Learning, whose memory is fixed, has run before."""
    first, columns = workload.keys[0], workload.columns
    build(server, workload, workload.table)
    decisions = [
        {"row": dict(zip(columns, row[1:], strict=True)), **({"is": min(keys)} if keys else {"is_not": [first]})}
        for row, keys in zip(workload.queries, workload.truth, strict=True)
        if any(map(str.isalnum, "".join(row[1:])))
    ]
    _cost(server, f"{INDEX}/decisions", json.dumps({"decisions": decisions[:1000]}).encode())
    server.call("POST", f"{INDEX}/refresh")
    stored, memory = _stored(folder), server.own_bytes()
    _, seconds, cpu = _cost(server, f"{INDEX}/decisions", json.dumps({"decisions": decisions}).encode())
    server.call("POST", f"{INDEX}/refresh")
    return {
        figures.DECIDING: seconds,
        figures.DECIDING_CPU: cpu / len(decisions) * 100_000,
        figures.DECISION_STORED: (_stored(folder) - stored) / len(decisions),
        figures.DECISION_MEMORY: (server.own_bytes() - memory) / len(decisions),
    }


def _stored(folder: Path) -> int:
    """Without SQLite's log, which holds a passing copy."""
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file() and not path.name.endswith("-wal"))


def _wide(server: Server, workload: Workload, folder: Path) -> Figures:
    def body(*numbers: int) -> bytes:
        rows = [
            {"id": number, "name": workload.queries[number % len(workload.queries)][1]}
            | {f"field {at}": f"value {number * at}" for at in range(_WIDE_COLUMNS - 2)}
            for number in numbers
        ]
        return json.dumps({"rows": rows}).encode()

    server.call("PUT", INDEX, json.dumps({"key": "id", "columns": ["name"]}).encode())
    server.call("PUT", f"{INDEX}/rows", body(*range(_WIDE_ROWS)))
    before = server.cpu_seconds()
    times = [server.microseconds(f"{INDEX}/rows", body(_WIDE_ROWS + at)) for at in range(_WIDE_WRITES)]
    return {
        figures.WIDE_WRITE: statistics.median(times) / 1000,
        figures.WIDE_WRITE_CPU: (server.cpu_seconds() - before) * 1000 / _WIDE_WRITES,
    }


PARTS: dict[str, Callable[[Server, Workload, Path], Figures]] = {"xlsx": _xlsx, "decisions": _decisions, "wide": _wide}


def measure(part: str, workload: Workload, scratch: Path) -> Figures:
    with serve("likewise", "serve", "--data-dir", str(scratch)) as server:
        return PARTS[part](server, workload, scratch)
