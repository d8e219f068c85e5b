import gzip
import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest
from servers import COMMAND, environment, likewise, lines, serve

REFERENCE = "id,name,city\n7,John Sward,Redmond\n8,Priya Natarajan,Portland\n"
INPUT = "Name;City\nPriya Natarajn;Portland\nXu Qwfp;Ulaanbaatar\nPriya Natarajn;Portland\n"
MATCH = ["match", "reference.csv.gz", "input.csv", "--columns", "name,city", "--key", "id"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "reference.csv.gz").write_bytes(gzip.compress(REFERENCE.encode()))
    (tmp_path / "input.csv").write_text(INPUT)
    return tmp_path


def test_match_prints_csv_and_counts(folder):
    run = likewise(*MATCH, cwd=folder)
    assert [line["_Key"] for line in lines(run.stdout)] == ["8", "", "8"]
    assert run.stderr.splitlines()[-1] == "3 rows: 2 match, 0 review, 1 no_match"
    assert "\r" not in run.stderr


def test_match_writes_a_gzipped_file_and_shows_progress_on_a_terminal(folder):
    screen, terminal = pty.openpty()
    command = [*COMMAND, *MATCH, "--only", "match", "-o", "out.csv.gz"]
    subprocess.run(command, cwd=folder, env=environment(), stderr=terminal, check=True)
    os.close(terminal)
    shown = b""
    with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as file:
        while piece := file.read(1024):
            shown += piece
    assert b"100%" in shown
    assert [line["_Row"] for line in lines(gzip.decompress((folder / "out.csv.gz").read_bytes()).decode())] == [
        "1",
        "3",
    ]


def test_group_reads_standard_input_and_writes_json(folder):
    run = likewise("group", "-", "--columns", "name,city", "-o", "out.json", input=INPUT, cwd=folder)
    assert (run.stdout, run.stderr.splitlines()[-1]) == ("", "3 rows in 2 groups")
    first, other, twin = json.loads((folder / "out.json").read_text())["results"]
    assert first["key_out"] == twin["key_out"] != other["key_out"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--columns", "name,id", "-o", "out.csv"], "input.csv: The header lacks the column 'id'"),
        (["--limit", "none", "-o", "out.csv"], "'limit'"),
        (["-o", "input.csv"], "also an input"),
        (["-o", "nowhere/out.csv"], "cannot be written"),
        (["-o", "out.xls"], ".xls files"),
    ],
)
def test_an_error_is_one_plain_line_and_leaves_every_file_as_it_was(folder, arguments, cause):
    (folder / "out.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    run = likewise(*MATCH, *arguments, cwd=folder)
    assert (run.returncode, run.stdout) == (1, "")
    assert cause in run.stderr.splitlines()[-1]
    assert "Traceback" not in run.stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_help_imports_nothing_heavy():
    run = likewise("match", "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "--columns" in run.stdout
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"numba", "numpy", "pyarrow", "pydantic", "fastapi"}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("prot = 1", "'prot'"),
        ("[limits]\nrows = 1", "'limits.rows'"),
        ("workers = 0", "'workers'"),
        ('api_key = "sécret"', "'api_key'"),
        ("port = ", "line 1"),
    ],
)
def test_a_wrong_setting_stops_the_start(tmp_path, settings, cause):
    (tmp_path / "likewise.toml").write_text(settings + "\n", "utf-8")
    run = likewise("serve", "--config", tmp_path / "likewise.toml", "--data-dir", tmp_path / "data")
    assert (run.returncode, cause in run.stderr, "sécret" in run.stderr) == (1, True, False)


def test_a_taken_port_is_a_plain_error(server, tmp_path):
    run = likewise("serve", "--data-dir", tmp_path, env={"LIKEWISE_PORT": str(server.port)})
    assert (run.returncode, "--port" in run.stderr, "Traceback" in run.stderr) == (1, True, False)


def test_the_address_of_a_kubernetes_service_is_no_port(server, tmp_path):
    (tmp_path / "likewise.toml").write_text(f"port = {server.port}")
    variables = {"LIKEWISE_PORT": "tcp://127.0.0.1:80", "LIKEWISE_SERVICE_PORT": "80"}
    run = likewise("serve", "--data-dir", tmp_path, "--config", tmp_path / "likewise.toml", env=variables)
    assert str(server.port) in run.stderr


def test_the_demo_answers_and_leaves_nothing_behind(tmp_path):
    with serve(tmp_path, "--demo") as server:
        row = {"name": "Jonh Sward", "street": "12 Larkspur St", "zip": "98052"}
        assert server.call("POST", "/v1/indexes/customers/fuzzy-lookup", {"rows": [row]})["results"][0]["key"] == 1
        server.process.terminate()
        assert server.process.wait(30) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["log"]
