"""How kernels are compiled and cached.

Kernels allocate nothing, so they run without numba's reference counting, whose atomic updates would cost more than
the matching itself. Callers pass in every output and all working memory.
"""

import atexit
import hashlib
import os
import pkgutil
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba
import platformdirs
from numba.core import caching, types
from numba.core.types.misc import unliteral
from numba.extending import intrinsic

from likewise_engine.runtime.interpreted import interpreted
from likewise_engine.runtime.lowering import Compiler, PartCompiler, call_by_symbol
from likewise_engine.runtime.signatures import argument_types

Function = TypeVar("Function", bound=Callable[..., Any])
INTERPRETED = bool(numba.config.DISABLE_JIT)
_PACKAGE = Path(__file__).parents[1]
KERNELS: dict[str, Any] = {}
"""All that is compiled ahead, by module and name, as far as the modules are imported."""
SEPARATE: list[str] = []


@cache
def cache_directory() -> Path:
    """`LIKEWISE_CACHE_DIR` or the user's cache; when that cannot be written, a temporary copy of its kernels."""
    path = Path(os.environ.get("LIKEWISE_CACHE_DIR") or platformdirs.user_cache_dir("likewise"))
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError:
        copy = Path(tempfile.mkdtemp(prefix="likewise-kernels-"))
        atexit.register(shutil.rmtree, copy, ignore_errors=True)
        # numba reads no cache that it cannot write. `copytree` would make the copy read-only too.
        with suppress(OSError):
            for file in (*path.glob("*/*.nb[ic]"), *path.glob("compiled-*")):
                target = copy / file.relative_to(path)
                target.parent.mkdir(exist_ok=True)
                target.write_bytes(file.read_bytes())
        return copy
    return path


@cache
def source_stamp() -> str:
    """A hash of the whole engine."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py")))).hexdigest()[:16]


class _Locator(caching.UserWideCacheLocator):  # type: ignore[misc]
    """numba looks only at a kernel's own file, and would keep stale code after a callee elsewhere has changed."""

    def get_source_stamp(self) -> str:
        return source_stamp()

    def get_cache_path(self) -> str:
        return str(cache_directory() / source_stamp())


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    class _impl_class(caching.CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes = (_Locator,)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Unlike numba's own, this does not first set up the compiler, which takes 0.5 s and 65 MB."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def _widened(kind: Any) -> Any:
    kind = unliteral(kind)
    if isinstance(kind, types.Integer) and kind != types.uint64:
        return types.int64
    return types.float64 if isinstance(kind, types.Float) else kind


def _compile(function: Function, pipeline: type = PartCompiler, **options: object) -> Function:
    if INTERPRETED:
        return function
    # A function would otherwise inherit `forceinline` from its first caller.
    options.setdefault("forceinline", False)
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
    compiled = numba.njit(pipeline_class=pipeline, **options)(function)
    # Left alone, numba compiles a callee again for each constant and each width of number that it is given.
    template = compiled.get_call_template
    compiled.get_call_template = lambda arguments, named: template(tuple(map(_widened, arguments)), named)
    if pipeline is PartCompiler:
        compiled._insert = lambda *_: None
    return cast(Function, compiled)


def _cached(function: Function, **options: object) -> Any:
    compiled: Any = _compile(function, Compiler, **options)
    compiled._cache = _Cache(function)
    return compiled


def _name(function: Callable[..., Any]) -> str:
    return f"{function.__module__.removeprefix(_PACKAGE.name + '.')}.{function.__name__}"


def for_python(function: Function) -> Function:
    """A kernel for tests and training, also of an `inner` function. It is compiled when called, for any types."""
    function = getattr(function, "py_func", function)
    return cast(Function, interpreted(function) if INTERPRETED else _cached(function))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and no kernel does."""
    compiled = for_python(function)
    if not INTERPRETED:
        KERNELS[_name(function)] = compiled
    return compiled


def all_kernels() -> dict[str, Any]:
    for module in pkgutil.walk_packages([str(_PACKAGE)], f"{_PACKAGE.name}."):
        import_module(module.name)
    return KERNELS


def load(name: str) -> Any:
    """Take one of `KERNELS` from the cache, or compile it into there, for the types that its annotations name."""
    compiled = KERNELS[name]
    arguments = argument_types(compiled.py_func)
    compiled.compile(arguments)
    return compiled.overloads[arguments]


def fixed_kernel(function: Function) -> Function:
    """A kernel whose arguments always have the same types. Only the first call checks them, or all under `-X dev`.

    Working out the types of all of an index's arrays takes over half as long as looking up a row.
    """
    compiled: Any = kernel(function)
    entry = None

    def call(*arguments: object) -> Any:
        nonlocal entry
        if entry is None:
            entry = compiled.compile(tuple(map(numba.typeof, arguments)))
        return entry(*arguments)

    return cast(Function, compiled if sys.flags.dev_mode or INTERPRETED else call)


def inner(function: Function) -> Function:
    """Compile a function that only other kernels call. Each of them gets its own copy of the machine code."""
    return _compile(function, no_cpython_wrapper=True)


def separate(function: Function) -> Function:
    """Like `inner`, for a large function that many kernels call. It is compiled once, and called by its address."""
    if not INTERPRETED:
        name = _name(function)
        KERNELS[name] = _cached(function, no_cpython_wrapper=True)
        SEPARATE.append(name)
        call_by_symbol(function, name, partial(_link, function.__module__, name))
    return function


def _link(module: str, name: str) -> None:
    if not llvm.address_of_symbol(name):
        import_module(module)
        loaded = load(name)
        llvm.add_symbol(name, loaded.library.get_pointer_to_function(loaded.fndesc.llvm_func_name))


def inlined(function: Function) -> Function:
    """Like `inner`, but merged into its callers. A call with all of an index's arrays copies hundreds of words."""
    return _compile(function, no_cpython_wrapper=True, forceinline=True)


def vectorised(function: Function) -> Function:
    """Like `inner`, for arithmetic whose sums may be reordered to fit the processor's vectors."""
    return _compile(function, no_cpython_wrapper=True, fastmath={"reassoc", "contract", "nsz"})


def instruction(emit: Callable[..., Any]) -> Callable[[Function], Function]:
    """Kernels get the machine code of this numba intrinsic in place of the function, which says what it does."""

    def replace(plain: Function) -> Function:
        return plain if INTERPRETED else cast(Function, intrinsic(emit))

    return replace
