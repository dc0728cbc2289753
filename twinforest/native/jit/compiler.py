"""The decorators that all kernels use, and their disk cache.

Kernels never allocate: callers pass every array. That lets them run without reference counting, which
would otherwise cost more than the arithmetic in small nodes.
"""

import contextlib
import copy
import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import filelock
import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import overload

from twinforest.core.cache import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])

_NATIVE = Path(__file__).parent.parent
_SHARED_FOLDERS = ("jit", "random")
# The numpy error model lets division by zero give inf and NaN, as in R's packages.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class _SharedCache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import all that it can compile, which kernels without its runtime do not need."""
        with contextlib.suppress(OSError):
            return self._load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Without a lock, two processes that save different versions of a kernel can give both one file name."""
        # A cache that cannot be written, as on a full disk, only costs the next process a compilation.
        with contextlib.suppress(OSError), filelock.FileLock(Path(self.cache_path, "lock")):
            super().save_overload(signature, compiled)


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
    """Compile an entry point: callable from Python, run without the GIL, and cached on disk."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    previous = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_cache_folder_of(function.__module__.split(".")[2]))
    try:
        compiled._cache = _SharedCache(function)
    except RuntimeError:
        pass  # No folder is writable, so each process compiles for itself.
    finally:
        numba.config.CACHE_DIR = previous
    return compiled


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return numba.njit(**_HELPER_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """A helper for hot loops, which is always compiled into its caller."""
    return numba.njit(forceinline=True, **_HELPER_OPTIONS)(function)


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


@functools.cache
def _cache_folder_of(subpackage: str) -> Path:
    """numba notices edits only in a kernel's own file, so the folder is named for all that it can call."""
    digest = hashlib.sha256()
    for folder in (*_SHARED_FOLDERS, subpackage):
        for source in sorted((_NATIVE / folder).rglob("*.py")):
            digest.update(source.read_bytes())
    return cache_folder() / "kernels" / f"{subpackage}-{digest.hexdigest()[:16]}"


class _CompilationNotice(event.Listener):
    """Says once why the first call is slow. Loading from the cache raises no such event."""

    given = False

    def on_start(self, compilation: Any) -> None:
        if not self.given and compilation.data["dispatcher"].py_func.__module__.startswith("twinforest."):
            self.given = True
            print(
                "twinforest: compiling for this processor. It takes up to half a minute; later runs reuse it.",
                file=sys.stderr,
            )

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
