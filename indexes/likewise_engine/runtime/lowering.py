"""From a kernel's Python to LLVM's code, with only those of numba's passes that kernels need."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba.core import cgutils, compiler, compiler_machinery, lowering, typed_passes, types, untyped_passes
from numba.core.ir import Assign
from numba.core.typing import templates
from numba.extending import lower_builtin

from likewise_engine.runtime.machine_code import Part, Whole
from likewise_engine.runtime.signatures import argument_types, numba_type

_DATA, _SHAPE = 4, 5
"""Fields of numba's description of an array."""


class _Lower(lowering.Lower):  # type: ignore[misc]
    """numba copies each variable and each array's description through the stack. That is most of the code it makes."""

    def _find_singly_assigned_variable(self) -> None:
        """These stay in registers: the variables that are set once, and certainly before each use."""
        analysed, self._blk_local_varmap = self.func_ir.variable_lifetime, dict[str, Any]()
        set_in = defaultdict(list)
        for label, block in self.blocks.items():
            for assignment in block.find_insts(Assign):
                set_in[assignment.target.name].append(label)
        self._singly_assigned_vars = once = {name for name, labels in set_in.items() if len(labels) == 1}
        for label, passed in analysed.cfg.dominators().items():
            used = analysed.usedefs.usemap[label] & once
            once -= {name for name in used if not (set_in[name][0] < label and set_in[name][0] in passed)}

    def _element(self, array: Any, index: Any, signature: Any) -> Any:
        """The address of `array[index]`, or None for any other kind of subscript."""
        kind, index_kind = signature.args[:2]
        if not (isinstance(kind, types.Array) and kind.ndim == 1 and kind.layout == "C" and kind.aligned):
            return None
        if index_kind not in (types.intp, types.uintp) or getattr(self.typeof(index.name), "literal_value", 0) < 0:
            return None
        # Only a constant counts from the end. Testing each index for its sign would slow kernels by about 7%.
        builder, described, at = self.builder, self.loadvar(array.name), self._cast_var(index, index_kind)
        if self.context.enable_boundscheck:
            cgutils.do_boundscheck(self.context, builder, at, builder.extract_value(described, [_SHAPE, 0]))
        return builder.gep(builder.extract_value(described, _DATA), [at])

    def lower_getitem(self, result: Any, expression: Any, array: Any, index: Any, signature: Any) -> Any:
        if (address := self._element(array, index, signature)) is None:
            return super().lower_getitem(result, expression, array, index, signature)
        element = signature.args[0].dtype
        return self.context.cast(
            self.builder, self.context.unpack_value(self.builder, element, address), element, result
        )

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        if (address := self._element(array, index, signature)) is None:
            return super().lower_setitem(array, index, value, signature)
        element = signature.args[0].dtype
        stored = self.context.cast(self.builder, self._cast_var(value, signature.args[2]), signature.args[2], element)
        return self.context.pack_value(self.builder, element, stored, address)

    def lower_expr(self, result: Any, expression: Any) -> Any:
        record = expression.op == "getattr" and self.typeof(expression.value.name)
        if not (isinstance(record, types.Record) and isinstance(result, types.NestedArray)):
            return super().lower_expr(result, expression)
        element, offset = self.context.get_data_type(result.dtype), record.offset(expression.attr)
        data = cgutils.get_record_member(self.builder, self.loadvar(expression.value.name), offset, element)
        fields = None, None, result.nitems, result.size, None, result.shape, result.strides
        return self.builder.insert_value(self.context.get_value_type(result)(fields), data, _DATA)


def _no_entry(*_: object) -> Callable[..., None]:
    def refuse(*_: object) -> None:
        raise TypeError("Only kernels may call this function.")

    return refuse


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "likewise_lowering"
    lowering_class = _Lower

    def run_pass(self, state: Any) -> Any:
        state.library = state.pipeline.library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        if isinstance(state.library, Part):
            state.targetctx = state.targetctx.subtarget(get_executable=_no_entry)
        return super().run_pass(state)


class Compiler(compiler.CompilerBase):  # type: ignore[misc]
    """Kernels have no closures, `with` blocks or array expressions, and own nothing that must be freed."""

    library: type = Whole

    def define_pipelines(self) -> list[Any]:
        pipeline = compiler_machinery.PassManager("kernel")
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.GenericRewrites,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            _Lowering,
            typed_passes.NoPythonBackend,
        ):
            pipeline.add_pass(step)
        pipeline.finalize()
        return [pipeline]


class PartCompiler(Compiler):
    library = Part


def call_by_symbol(function: Callable[..., Any], symbol: str, link: Callable[[], None]) -> None:
    """Kernels that call `function` call this symbol instead. `link` defines it, and is cached with each of them."""

    @cache
    def declared() -> Any:
        return numba_type(function.__annotations__["return"])(*argument_types(function))

    class Declared(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, given: Any, named: Any) -> Any:
            return self._select([declared()], given, named)

    templates.infer_global(function, types.Function(Declared))

    @lower_builtin(function, types.VarArg(types.Any))  # type: ignore[attr-defined, untyped-decorator]
    def call(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        context.active_code_library._reload_init.add(link)
        kinds = signature.return_type, signature.args
        callee = cgutils.get_or_insert_function(builder.module, context.call_conv.get_function_type(*kinds), symbol)
        status, result = context.call_conv.call_function(builder, callee, *kinds, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return result
