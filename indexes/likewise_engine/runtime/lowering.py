"""The machine code that numba makes for kernels.

numba compiles each function as if any caller might use it in any way. Here a kernel and all that it calls are optimised
once, as one closed program. That took compiling from 133 s and 740 MB to 73 s and 510 MB when it was measured.
"""

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen, compiler, compiler_machinery, typed_passes

_LARGE = 20
"""Basic blocks."""


class _Part(codegen.JITCodeLibrary):  # type: ignore[misc]
    """The code of a function that only kernels call. It becomes machine code only within them."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _no_entry(*_: object) -> Callable[..., None]:
    def refuse(*_: object) -> None:
        raise TypeError("Only kernels may call this function.")

    return refuse


class _Whole(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        # LLVM may then drop the arguments that a function does not use, which are most of each array's description.
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = "internal"
                # It merges whatever has one caller, and takes minutes over the huge function that comes of it.
                if sum(1 for _ in function.blocks) > _LARGE and b"alwaysinline" not in b" ".join(function.attributes):
                    function.add_function_attribute("noinline")
        super()._optimize_final_module()


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "likewise_lowering"

    def run_pass(self, state: Any) -> Any:
        is_part = state.flags.no_cpython_wrapper
        state.library = (_Part if is_part else _Whole)(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        if is_part:
            state.targetctx = state.targetctx.subtarget(get_executable=_no_entry)
        return super().run_pass(state)


class Compiler(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, text) for step, text in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]
