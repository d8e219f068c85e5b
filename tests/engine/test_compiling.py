"""The warm-up and the cache of kernels."""

import json
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from likewise_engine.runtime import jit
from likewise_engine.warm_up import compile_for, is_compiled

from .samples import build, fuzzy, people

TESTS = Path(__file__).parents[1]
ENVIRONMENT = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (TESTS.parent / "indexes", TESTS)))}


def test_each_kernel_is_called_with_the_types_of_its_annotations(tmp_path):
    """Any other would be compiled while a request waits."""
    compile_for()
    assert is_compiled() and is_compiled("group")
    command = [sys.executable, "-X", "dev", "-m", "engine.every_operation", tmp_path / "index"]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"left out": [], "never called": [], "with other types": []}


SMALL = ["tables.postings._pack", "runtime.intrinsics.slot_of", "tables.json_list._commas"]
NO_MAIN_GUARD = f"""
import sys
from likewise_engine import warm_up
from likewise_engine.runtime import jit
warm_up.kernels_for(None)
warm_up.kernels_for = lambda task: {SMALL}
sys.executable = sys.argv[1]
warm_up.compile_for("lookup", lambda done, total: print(done, "of", total))
print("compiled here:", sum(len(kernel.signatures) for kernel in jit.KERNELS.values()))
print("cached:", sum(bool(jit.load(name) and jit.KERNELS[name].stats.cache_hits) for name in {SMALL}))
"""


def first_use(folder, python=sys.executable):
    (folder / "script.py").write_text(NO_MAIN_GUARD)
    # What a user keeps in the current folder is not imported.
    (folder / "work").mkdir(exist_ok=True)
    (folder / "work" / "numba.py").write_text("raise ImportError")
    environment = ENVIRONMENT | {"LIKEWISE_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, folder / "script.py", python]
    return subprocess.Popen(command, env=environment, cwd=folder / "work", stdout=subprocess.PIPE, text=True)


def test_of_two_first_uses_one_has_other_processes_compile(tmp_path):
    both = [first_use(tmp_path), first_use(tmp_path)]
    assert sorted(each.communicate()[0] for each in both) == [
        "1 of 3\n2 of 3\n3 of 3\ncompiled here: 0\ncached: 3\n",
        "compiled here: 0\ncached: 3\n",
    ]


@pytest.mark.parametrize("python", ["missing", shutil.which("false")])
def test_a_process_that_can_start_no_other_compiles_by_itself(python, tmp_path):
    assert first_use(tmp_path, python).communicate()[0].startswith("compiled here: 3\n")


def test_a_constant_index_counts_from_the_end():
    @jit.for_python
    def swap_ends(values, first):
        values[first], values[-1] = values[-1], values[first]

    values = np.arange(4)
    swap_ends(values, 1)
    assert values.tolist() == [0, 3, 2, 1]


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
for scorer in ("jaro_winkler", "levenshtein"):
    index = build([*rows, {"id": 99, "name": "Ada Byron " * 5}], [{"name": "name", "scorer": scorer}])
    found += sorted(each[:3] for each in fuzzy(index, asked[:1], limit=29)[0].candidates)
json.dump([found, sorted(grouped(rows[:8] + asked, columns).items())], sys.stdout)
"""


def test_kernels_run_as_plain_python_and_give_the_same_answers():
    (compiled, groups), (plain, plain_groups) = (
        json.loads(subprocess.check_output([sys.executable, "-c", SOME_ANSWERS], env=ENVIRONMENT | variables))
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
