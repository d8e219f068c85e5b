"""The warm-up and the cache of kernels."""

import json
import multiprocessing
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from likewise_engine.runtime import jit
from likewise_engine.warm_up import is_compiled, warm_up

from .samples import build, fuzzy, people

EVERY_OPERATION = """
import pathlib, random, sys
import numpy as np, pyarrow as pa
from numba.core.dispatcher import Dispatcher
from likewise_engine import index_file
from likewise_engine.lookup.compare_pairs import compare
from likewise_engine.tables.table import Table
from likewise_engine.warm_up import warm_up
from engine.samples import *

def signatures():
    modules = [module for name, module in sys.modules.items() if name.startswith("likewise_engine.")]
    kernels = {k for module in modules for k in vars(module).values() if isinstance(k, Dispatcher)}
    return {f"{kernel.__name__}{signature}" for kernel in kernels for signature in kernel.signatures}

warm_up()
before, rng, path = signatures(), random.Random(1), pathlib.Path(sys.argv[1])
for size in (0, 1, 400):
    rows = people(rng, size)
    rows += [dirty(rng, row) | {"id": -1 - row["id"]} for row in rows]
    for columns in (["name"], [{"name": "name", "scorer": "token_set"}, "street", {"name": "city", "match": "exact"}]):
        for entity in (None, "street"):
            index_file.save(build(rows, columns, entity=entity), path, {})
            loaded = index_file.load(path)[0]
            changed = loaded.changed(Table.from_rows(people(rng, 9)), Table.from_rows([{"id": 20}]))
            for index in (loaded, changed, build(rows, columns)):
                for asked in ([], rows[:9]):
                    fuzzy(index, asked), fuzzy(index, asked, limit=3, exhaustive=True, on=["name"], min_similarity=1)
                    exact(index, asked), exact(index, asked, ignore_case=True, limit=3)
                table = index.rows()
                index.find(table), Table.from_arrow(table.to_arrow(), table.kinds)
        for least in (None, 0.0, 0.3, 0.7, 1.0):
            grouped(rows, columns, least)
    for scorer in ("auto", "jaro"):
        compare(Table.from_rows(rows, ["name", "street"]), scorer)
Table.from_arrow(pa.table({"a": ["", None], "b": [None, None]})).take(np.zeros(1, np.int32))
print(*sorted(signatures() - before), sep="\\n", end="")
"""


def test_nothing_is_compiled_after_the_warm_up(tmp_path):
    warm_up()
    assert is_compiled()
    tests = Path(__file__).parents[1]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (tests.parent / "indexes", tests)))}
    command = [sys.executable, "-X", "dev", "-c", EVERY_OPERATION, tmp_path / "index"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


@pytest.mark.parametrize("exists", [True, False])
def test_a_cache_that_cannot_be_written_is_still_read(exists, tmp_path, monkeypatch):
    def read_only(**_):
        raise PermissionError

    if exists:
        (tmp_path / "words").mkdir()
        (tmp_path / "words" / "kernel.nbi").write_text("compiled")
    monkeypatch.setenv("LIKEWISE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(jit.tempfile, "TemporaryFile", read_only)
    directory = jit.cache_directory.__wrapped__()
    assert directory != tmp_path
    assert [path.read_text() for path in directory.glob("words/*")] == ["compiled"] * exists


SOME_ANSWERS = """
import json, random, sys
from engine.samples import *
rng = random.Random(1)
rows = people(rng, 28)
rows = [row | {"born": f"19{at + 40}-03-{at % 9 + 1}", "item": f"Oil {at} ml"} for at, row in enumerate(rows)]
asked = [dirty(rng, row) | {"id": -1 - row["id"]} for row in rows[:6]]
asked = [row | {"born": f"{at % 9 + 1}/3/{at + 40}", "item": f"0il {at / 1000} l"} for at, row in enumerate(asked)]
columns = ["name", "street", "city", "born", "item"]
found = [each.candidates[0][:3] for each in fuzzy(build(rows, columns), asked)]
json.dump([found, sorted(grouped(rows[:8] + asked, columns).items())], sys.stdout)
"""


def test_kernels_run_as_plain_python_and_give_the_same_answers():
    tests = Path(__file__).parents[1]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (tests.parent / "indexes", tests)))}
    (compiled, groups), (plain, plain_groups) = (
        json.loads(subprocess.check_output([sys.executable, "-c", SOME_ANSWERS], env=environment | variables))
        for variables in ({}, {"NUMBA_DISABLE_JIT": "1"})
    )
    assert plain_groups == groups
    assert plain == [
        [keys, similarity, pytest.approx(confidence, abs=2e-3)] for keys, similarity, confidence in compiled
    ]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows cannot fork.")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_process_can_look_rows_up():
    rows = people(random.Random(1), 600)
    index = build(rows)
    expected = fuzzy(index, rows)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(fuzzy(index, rows) != expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
