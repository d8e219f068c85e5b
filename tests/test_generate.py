import csv
import gzip
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def generate(out, hash_seed):
    command = [sys.executable, "-m", "training.generate", out, "--seed", "5", "--sets", "6"]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": hash_seed}, check=True)
    return {path.relative_to(out): path.read_bytes() for path in out.rglob("*.gz")}


def read(path):
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_seed_gives_the_same_labelled_sets(tmp_path):
    assert generate(tmp_path / "a", "1") == generate(tmp_path / "b", "2")

    lookups, groups = (list((tmp_path / "a" / task).iterdir()) for task in ("lookup", "group"))
    assert (len(lookups), len(groups)) == (8, 10)
    for folder in lookups:
        reference, queries, truth = (read(folder / f"{name}.csv.gz") for name in ("reference", "queries", "truth"))
        assert list(reference[0]) == list(queries[0])
        assert [row["id"] for row in reference] == [str(key + 1) for key in range(len(reference))]
        assert {pair["reference_id"] for pair in truth} <= {row["id"] for row in reference}
        assert set() < {pair["query_id"] for pair in truth} < {row["id"] for row in queries}
    for folder in groups:
        records = read(folder / "records.csv.gz")
        first, *columns, last = records[0]
        assert (first, last) == ("id", "entity") and columns
        assert all(record["entity"] for record in records)
