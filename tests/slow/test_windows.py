"""Windows' Python and wheels, under Wine. Run it with `python3 scripts/run.py windows`."""

import random
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager

import httpx
import pytest
from servers import ASYNC, CSV, PATIENCE, ROOT, Server, finished, lines

from scripts import wine

CHECKOUT = wine.FOLDER / "checkout"
"""A copy, since the demo makes a `.venv` of its own. That stays from run to run."""
PYTHON = CHECKOUT / ".venv/Scripts/python.exe"
WITH_CTRL_C = """
import os, signal, threading, time
from likewise.cli.main import main

def press():
    while not os.path.exists("ctrl-c"):
        time.sleep(0.1)
    signal.raise_signal(signal.SIGINT)

threading.Thread(target=press, daemon=True).start()
main()
"""


def run(*arguments, cwd, program=PYTHON, given=b""):
    command = ["wine", program, *arguments]
    done = subprocess.run(command, cwd=cwd, env=wine.environment(), input=given, capture_output=True, timeout=1800)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout


@pytest.fixture(scope="module", autouse=True)
def checkout():
    for folder in ("app", "indexes", "scripts"):
        shutil.rmtree(CHECKOUT / folder, ignore_errors=True)
        shutil.copytree(ROOT / folder, CHECKOUT / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, CHECKOUT)
    run("scripts/run.py", "demo", "--help", cwd=CHECKOUT, program=wine.PYTHON)


@contextmanager
def serving(folder, *command):
    log, pipe = folder / "log", subprocess.PIPE
    # Under Wine, Python can open its standard streams only if they are pipes.
    process = subprocess.Popen(
        ["wine", *command], cwd=folder, env=wine.environment(), stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT
    )
    with log.open("wb") as file, process, subprocess.Popen(["cat"], stdin=process.stdout, stdout=file):
        try:
            with Server(process, log, folder / "data") as server:
                yield server
                assert "ERROR" not in server.log and "WARNING" not in server.log, server.log
        finally:
            # This ends the programs of our own Wine prefix, and no others.
            subprocess.run(["wineserver", "--kill"], env=wine.environment())


def soon(condition):
    deadline = time.monotonic() + PATIENCE / 5
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_the_readmes_demo(tmp_path):
    with serving(tmp_path, wine.PYTHON, CHECKOUT / "scripts/run.py", "demo", "--port", "0") as server:
        row = {"name": "Jonh Sward", "street": "12 Larkspur St", "city": "Redmond"}
        for index in ("customers", "live_customers"):
            assert server.call("POST", f"/v1/indexes/{index}/fuzzy-lookup", {"rows": [row]})["results"][0]["key"] == 1
        assert "javascript" in server.get("/console/main.js").headers["content-type"]


def test_the_commands_and_the_python_api(tmp_path):
    (tmp_path / "Kunden ü.csv").write_text("id,name\r\n7,Zoë Müller\r\n8,Priya Natarajan\r\n", "utf-8")
    (tmp_path / "steps.json").write_text('{"steps": [{"dedupe": {"on": ["name"]}}]}')
    rows, program = "name\nZOË MÜLLER\nZOË MÜLLER\n".encode(), PYTHON.with_name("likewise.exe")

    def likewise(*arguments):
        return run(*arguments, cwd=tmp_path, program=program, given=rows)

    (tmp_path / "out.xlsx").write_text("to be replaced")
    likewise("match", "Kunden ü.csv", "-", "--columns", "name", "--key", "id", "-o", "out.xlsx")
    grouped = likewise("group", "out.xlsx", "--columns", "name")
    assert b"\r" not in grouped
    assert [(line["name"], line["_Key"], line["_key_out"]) for line in lines(grouped.decode())] == [
        ("ZOË MÜLLER", "7", "1")
    ] * 2
    ran = likewise("run", "steps.json", "-", "--data-dir", "data")
    assert [line["_Outcome"] for line in lines(ran.decode())] == ["new", "duplicate"]
    (tmp_path / "api.py").write_text(
        "import likewise\n"
        'likewise.Index("Kunden ü.csv", columns=["name"], key="id").save("saved")\n'
        'index = likewise.Index.load("saved")\n'
        'index.save("saved")\n'
        'print(index.fuzzy_lookup([{"name": "Natarajan, Priya"}])[0]["_Key"])\n',
        "utf-8",
    )
    assert run("api.py", cwd=tmp_path).strip() == b"8"


def people(seed):
    """Enough for the index's file to be mapped."""
    draw = random.Random(seed)
    return "id,name\n" + "".join(f"{at},{draw.getrandbits(40):x} {draw.getrandbits(40):x}\n" for at in range(20_000))


def test_several_workers_rebuild_and_stop(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
        shop.executescript("CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT); INSERT INTO t VALUES (1, 'Ada')")
    (tmp_path / "likewise.toml").write_text('data_dir = "data"\nconnections.shop.url = "sqlite:///shop.db"')
    command = PYTHON, "-c", WITH_CTRL_C, "serve", "--port", "0", "--config", "likewise.toml", "--workers"
    path, files = "/v1/indexes/people", tmp_path / "data/index-files"

    def last_key(server, rows):
        """Each call has a new connection, which either worker may accept."""
        url, body = f"{server.base_url}{path}/lookup", "name\n" + rows.rpartition(",")[2]
        return lines(httpx.post(url, content=body, headers=CSV, timeout=PATIENCE, trust_env=False))[0]["_Key"]

    with serving(tmp_path, *command, "2") as server:
        server.call("PUT", path, {"key": "id", "columns": ["name"]})
        for seed, method in enumerate(["PUT", "PUT", "POST"]):
            server.call(method, f"{path}/rows", content=(rows := people(seed)), headers=CSV)
            assert {last_key(server, rows) for _ in range(10)} == {"19999"}
        soon(lambda: len(list(files.iterdir())) == 1)
        assert next(files.iterdir()).stat().st_size > 1 << 20
        assert finished(server, server.post(f"{path}/lookup", content=rows, headers=CSV | ASYNC))["state"] == "done"
        source = {"connection": "shop", "table": "t", "sync": "triggers"}
        assert server.call("PUT", "/v1/indexes/live", {"columns": ["name"], "source": source})["rows"] == 1
        assert "likewise_request" in server.get("/metrics").text
        (tmp_path / "ctrl-c").touch()
        server.process.wait(PATIENCE / 5)
    (tmp_path / "ctrl-c").unlink()
    with serving(tmp_path, *command, "1") as server:
        assert last_key(server, rows) == "19999"
        server.call("DELETE", path)
        soon(lambda: len(list(files.iterdir())) == 1)
