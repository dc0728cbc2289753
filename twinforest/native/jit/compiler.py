"""The decorators that all kernels use.

Kernels never allocate: callers pass every array. That lets them run without reference counting, which
would otherwise cost more than the arithmetic in small nodes.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import overload, register_jitable

from twinforest.native.jit.cache import KernelCache
from twinforest.native.jit.checking import CHECKED

Function = TypeVar("Function", bound=Callable[..., Any])

# The numpy error model lets division by zero give inf and NaN, as in R's packages.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "boundscheck": CHECKED}


class _LibraryForLinking(JITCodeLibrary):
    """Code that only ever runs inside a kernel. numba would optimise and assemble it at every level of calls."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _HelperCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        codegen = copy.copy(self.state.targetctx.codegen())
        codegen.set_env = lambda *_: None  # It would write to the machine code that is never made.
        self.state.library = _LibraryForLinking(codegen, function.__qualname__)
        return super().compile_extra(function)


_HELPER_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True, "pipeline_class": _HelperCompiler}


def kernel(function: Function) -> Function:
    """Compile an entry point: called only from Python, by position, run without the GIL, and cached on disk."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    compiled._cache = KernelCache(function)
    if numba.version_info.short > (0, 60):
        return compiled

    # numba 0.60 picks machine code by a summary of each argument's type, and loses the start of a long summary. It can
    # then run the code for classes on numbers, silently. Asking for the full types is slower, but exact.
    @functools.wraps(function)
    def call_exactly(*arguments: Any) -> Any:
        return compiled.compile(tuple(map(numba.typeof, arguments)))(*arguments)

    return cast(Function, call_exactly)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return numba.njit(**_HELPER_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """A helper for hot loops, which is always compiled into its caller."""
    return numba.njit(forceinline=True, **_HELPER_OPTIONS)(function)


def shared(function: Function) -> Function:
    """A function that Python runs as it is written, and that kernels call as a helper."""
    return register_jitable(**_HELPER_OPTIONS)(function)


def strategy(declaration: Function) -> Function:
    """Declare a step whose code is chosen, at compile time, by the NamedTuple class of its first argument.

    The declaration's own body serves the classes that have no other.
    Passing compiled functions as arguments would defeat the disk cache; this does not.
    """
    implementations: dict[type, Callable[..., Any]] = {}
    _IMPLEMENTATIONS[declaration] = implementations

    @functools.wraps(declaration)
    def choose(chooser: Any, *_: Any) -> Callable[..., Any]:
        return implementations.get(chooser.instance_class, declaration)

    overload(declaration, jit_options={**_HELPER_OPTIONS, "forceinline": True}, strict=False)(choose)
    return declaration


def implements(declaration: Callable[..., Any], chooser: type) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        _IMPLEMENTATIONS[declaration][chooser] = function
        return function

    return register


_IMPLEMENTATIONS: dict[Callable[..., Any], dict[type, Callable[..., Any]]] = {}
