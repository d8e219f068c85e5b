"""Compiling the kernels ahead of their first call."""

import hashlib
import sys
from functools import cache
from pathlib import Path

import numba
from filelock import FileLock
from numba.core.registry import cpu_target

from likewise_engine.definition import Column, Definition, FuzzyOptions
from likewise_engine.index import Index
from likewise_engine.lookup.fuzzy import fuzzy_lookup
from likewise_engine.model.network import Task
from likewise_engine.runtime.compilers import compile_apart
from likewise_engine.runtime.jit import INTERPRETED, KERNELS, SEPARATE, all_kernels, cache_directory, load, source_stamp
from likewise_engine.runtime.parallel import Progress
from likewise_engine.tables.table import Table

COMPILING_NOTICE = "Compiling the matching kernels. This happens once, and takes 10 to 20 seconds"
_LARGEST = "retrieval.search._search"
_OCCASIONAL = (
    *("lookup.compare_pairs", "lookup.correction", "lookup.exact", "lookup.filters", "lookup.range_join"),
    *("grouping.sketches", "grouping.survivorship", "lookup.hash_inputs", "tables.json_list"),
    *("similarity.all_pairs", "similarity.rapidfuzz_scorers", "tables.postings._shared_lists"),
)
_LEFT_OUT: dict[Task | None, tuple[str, ...]] = {
    "lookup": ("grouping", *_OCCASIONAL),
    "group": ("lookup.decide.decide", *_OCCASIONAL),
    None: (),
}
"""The kernels that a task does not wait for. One that is called all the same is compiled then, in about a second."""


@cache
def _marker(task: Task | None) -> Path:
    machine = cpu_target.target_context.codegen().magic_tuple(), numba.__version__, sys.implementation.cache_tag
    digest = hashlib.sha256(repr(machine).encode()).hexdigest()[:16]
    return cache_directory() / f"compiled-{source_stamp()}-{digest}-{task or 'all'}"


def kernels_for(task: Task | None) -> list[str]:
    """The large ones come first, so that the cores finish together."""
    names = [name for name in all_kernels() if not name.startswith(_LEFT_OUT[task])]
    return sorted(
        names, key=lambda name: (name != _LARGEST, name not in SEPARATE, -len(KERNELS[name].__code__.co_code))
    )


def is_compiled(task: Task | None = None) -> bool:
    return INTERPRETED or _marker(task).exists()


def compile_for(task: Task | None = None, progress: Progress | None = None) -> None:
    """Fill the cache for a task, or for all. Of a machine's processes, one does this and the others wait for it."""
    if is_compiled(task):
        return
    with FileLock(cache_directory() / "compiling.lock"):
        if not is_compiled(task):
            compile_apart(kernels_for(task), progress)
            for each in [task] if task else _LEFT_OUT:
                _marker(each).touch()


def warm_up() -> None:
    """Load every kernel, and all else that a first lookup would have to."""
    compile_for()
    for name in kernels_for(None):
        load(name)
    rows = Table.from_rows([{"name": "Ada Byron"}])
    fuzzy_lookup(Index.build(Definition(key=("name",), columns=(Column(name="name"),)), rows), rows, FuzzyOptions())
