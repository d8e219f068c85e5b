import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from benchmarks.workload import Workload


def test_the_benchmark_runs_and_likewise_is_accurate(tmp_path):
    command = [sys.executable, "-m", "benchmarks", "--rows", "1000", "--seconds", "0.2"]
    command += ["--only", "likewise,tantivy,cdist", "--chart", tmp_path / "chart.svg"]
    output = subprocess.run(command, cwd=Path(__file__).parent.parent, stdout=subprocess.PIPE, text=True, check=True)
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in output.stdout.splitlines() if "|" in line]
    header, _, *body = lines
    table = {label: dict(zip(header[1:], cells, strict=True)) for label, *cells in body}

    def percent(label, system="Likewise"):
        return float(table[label][system].removesuffix("%"))

    assert all(row["Likewise"] for label, row in table.items() if "same queries" not in label)
    assert float(table["Fuzzy lookups/s, CSV batch"]["Times better"]) > 0
    assert percent("Right at top 1") >= 98
    assert percent("Likewise at top 1 on the same queries", "tantivy") >= percent("Right at top 1", "tantivy") > 85
    assert percent("Precision of match") >= 95
    assert percent("Recall of match") >= 60
    assert float(table["Pair F1"]["Likewise"]) >= 0.8
    assert float(table["Pair F1 with 1% duplicates"]["Likewise"]) >= 0.5
    assert {"Likewise", "tantivy", "cdist"} <= set(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())


def test_a_threshold_cannot_part_equal_scores():
    workload = Workload(None, [], truth=[{"1"}, {"2"}, set(), {"4"}])
    keys = ["1", "2", "3", "4"]

    assert workload.recall_at(0.99, keys, [0.9, 0.8, 0.7, 0.6]) == 2 / 3
    assert workload.recall_at(0.99, keys, [0.9, 0.8, 0.8, 0.6]) == 1 / 3
    assert workload.recall_at(0.75, keys, [0.9, 0.8, 0.8, 0.6]) == 1


def test_the_benchmark_of_entities_runs_and_the_log_explains_every_new_id():
    command = [sys.executable, "-m", "benchmarks.entities", "--rows", "300", "--runs", "1"]
    output = subprocess.run(command, cwd=Path(__file__).parent.parent, stdout=subprocess.PIPE, text=True, check=True)
    figures = dict(line.strip("| ").split(" | ") for line in output.stdout.splitlines()[2:])
    assert len(figures) == 14 and figures["Of those, not explained by the log"] == "0"


def test_the_benchmark_of_a_followed_table_runs():
    command = [sys.executable, "-m", "benchmarks.following", "--rows", "1000", "--seconds", "1"]
    output = subprocess.run(command, cwd=Path(__file__).parent.parent, stdout=subprocess.PIPE, text=True, check=True)
    figures = dict(line.strip("| ").split(" | ") for line in output.stdout.splitlines()[4:])
    assert len(figures) == 14 and float(figures["From commit to visible, median ms"]) > 0
