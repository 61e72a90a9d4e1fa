"""Compiling a kernel once and keeping it on disk."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering

TAILORED = "tailored"  # in the name of a vector type whose kernel knows its shape


class _RolledLower(Lower):
    def setup_function(self, fndesc: Any) -> None:
        super().setup_function(fndesc)
        if TAILORED not in str(fndesc.argtypes):
            self.function.attributes.add("optsize")
            if not fndesc.inline:
                self.function.attributes.add("noinline")


class _PartLibrary(JITCodeLibrary):
    """A library that is only linked. Numba would otherwise compile a part both alone and in each caller."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = str(self.codegen.target_data)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_specific(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # which keeps a copy
        for function in self.get_defined_functions():
            function.linkage = "available_externally"
        super()._finalize_specific()


@register_pass(mutates_CFG=True, analysis_only=False)
class _RolledLowering(NativeLowering):
    _name = "bptorch_rolled_lowering"
    lowering_class = _RolledLower

    def run_pass(self, state: Any) -> bool:
        if state.flags.no_cpython_wrapper:
            state.library = _PartLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        return bool(super().run_pass(state))


class _RolledCompiler(CompilerBase):
    """Stops LLVM unrolling short, already vectorised loops, which slows them and doubles compile time."""

    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_RolledLowering if step is NativeLowering else step, text) for step, text in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


_OPTIONS: dict[str, Any] = {
    "_nrt": False,  # the kernels allocate nothing, so they count no references
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": _RolledCompiler,
}

# For the kernels' parts: never called from Python, and either merged into their caller or left as a call.
_PART: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
inline: Any = njit(forceinline=True, **_PART)
routine: Any = njit(forceinline=False, **_PART)  # explicit, or it would inherit its first caller's option


class _Cache(FunctionCache):
    """A file that is damaged, or that cannot be written, costs only the time to compile again."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # unpickling may raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):
            super().save_overload(*arguments)


@cache
def _sources() -> bytes:
    """All the code that a kernel is built from; numba itself only watches the entry point's file."""
    package = Path(__file__).parents[2]
    patterns = ("solvers/**/*.py", "nn/rate_rules.py", "settings.py")
    paths = [path for pattern in patterns for path in sorted(package.glob(pattern))]
    return b"".join(path.read_bytes() for path in paths)


def compiled(function: Callable[..., Any], variant: str) -> Any:
    """The function as machine code that releases the GIL, for one ``variant`` of its argument types.

    Each variant has cache files of its own: in a shared index, parallel runs can claim the same slot.
    """
    copy = FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ = (
        f"{function.__name__}_{hashlib.sha256(_sources() + variant.encode()).hexdigest()[:16]}"
    )
    kernel: Any = njit(nogil=True, **_OPTIONS)(copy)
    with suppress(RuntimeError):  # neither the package nor the user's cache folder can be written
        kernel._cache = _Cache(copy)  # as ``enable_caching`` does
    return kernel
