"""From LLVM's code to the machine's.

numba optimises each function as if any caller might use it in any way, and again within each caller. Here a kernel and
all that it calls are optimised once, as one closed program.
"""

from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen

_LARGE = 20
"""Basic blocks."""


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """Only tidy up, so that the code is small to copy and its blocks can be counted."""
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.add_jump_threading_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())


class Part(_Library):
    """The code of a function that only kernels call. It becomes machine code only within them."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class Whole(_Library):
    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            # LLVM may then drop the arguments that a function does not use, which are most of each array's description.
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = "internal"
                # It merges whatever has one caller, and takes minutes over the huge function that comes of it.
                if sum(1 for _ in function.blocks) > _LARGE and b"alwaysinline" not in b" ".join(function.attributes):
                    function.add_function_attribute("noinline")
            elif function.name.startswith("_ZN7cpython"):
                # This only unpacks Python's arguments.
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")
        # Most loops are over a word's letters or a cell's words. Unrolled they take far longer to compile, for nothing.
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_unrolling, tuning.loop_vectorization, tuning.slp_vectorization = False, True, False
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)

    def _finalize_final_module(self) -> None:
        for link in self._reload_init:
            link()
        super()._finalize_final_module()

    def _get_module_for_linking(self) -> Any:
        """This is cached beside the machine code. Nothing is merged with a kernel, so its entries' names will do."""
        entries = [each for each in self._final_module.functions if each.linkage == llvm.Linkage.external]
        names = [each.name for each in entries if not each.is_declaration]
        return llvm.parse_assembly("\n".join(f'@"{name}" = global i8 0' for name in names))
