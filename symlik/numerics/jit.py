"""The three ways in which symlik compiles a function, all cached on disk.

Numba's own cache misses a change in an inlined helper, and its shared index can mix up two processes' entries.
Here each entry is one sealed file, named after everything that shaped it.
"""

import ctypes
import pickle
import sys
from collections.abc import Callable
from functools import cache as memoised
from functools import cached_property
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.caching import NullCache
from numba.core.ccallback import CFunc
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.serialize import dumps

from symlik.numerics import cache
from symlik.progress import announce

# Without the reference-counting runtime nothing can allocate, and code compiles and runs faster.
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_RUNTIME = ("symlik.model", "symlik.solve", "symlik.distribution", "symlik.batching")
_CONSTANTS = (int, float, tuple, np.dtype)


@memoised
def fingerprint(module_name: str) -> str:
    """A hash of a module's source, its constants, and the modules whose compiled functions it imports."""
    module = sys.modules[module_name]
    source = vars(module).get("__source__") or Path(str(module.__file__)).read_bytes()
    names = vars(module).items()
    constants = [(name, value) for name, value in names if isinstance(value, _CONSTANTS) and name.isupper()]
    functions = (getattr(value, "py_func", None) or getattr(value, "_defn", None) for _, value in names)
    imported = {function.__module__ for function in functions if callable(function)} | {__name__}
    return cache.digest(source, constants, [fingerprint(name) for name in sorted(imported - {module_name})])


class _DiskCache(NullCache):
    def __init__(self, function: Callable[..., Any], linked: bool = True) -> None:
        # Code that is only called by its address needs none of Numba's tables, which take long to load.
        self._function, self._linked = function, linked

    def _entry(self, signature: Any, codegen: Any) -> str:
        function = self._function
        shaped_by = (fingerprint(function.__module__), function.__qualname__, str(signature))
        versions = (numba.__version__, np.__version__, sys.version, codegen.magic_tuple())
        return f"{function.__name__[:40]}-{cache.digest(function.__module__, shaped_by, versions)}.bin"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        stored = cache.read(self._entry(sig, target_context.codegen()))
        if stored is None:
            if self._function.__module__.startswith(_RUNTIME):  # a family's kernels take only a moment
                announce("compiling the fitter for this machine. This happens once, and takes about ten seconds.")
            return None
        if self._linked:
            target_context.refresh()
        return CompileResult._rebuild(target_context, *pickle.loads(stored))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if not cres.library.has_dynamic_globals:
            cache.write(self._entry(sig, cres.codegen), dumps(cres._reduce()))


def _dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    dispatcher = numba.njit(no_cfunc_wrapper=True, **(_OPTIONS | options))(function)
    dispatcher._cache = _DiskCache(function)
    return dispatcher


def inlined(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """A helper that melts into its compiled callers. Python cannot call it."""
    if function is None:
        return lambda function: inlined(function, **options)
    return _dispatcher(function, **({"forceinline": True, "no_cpython_wrapper": True} | options))


def compiled(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """A function for Python to call. It releases the GIL, and works in arrays that it is given."""
    if function is None:
        return lambda function: compiled(function, **options)
    return _dispatcher(function, nogil=True, **options)


class Routine:
    """A function of integers (addresses and sizes), compiled when first needed and called by its address.

    Its callers therefore neither recompile it nor depend on it. Python calls it too, with the GIL released.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function

    @cached_property
    def address(self) -> int:
        signature = ((types.int64,) * self._function.__code__.co_argcount, types.void)
        with global_compiler_lock:
            if "_native" not in vars(self):
                native = CFunc(self._function, signature, locals={}, options=dict(_OPTIONS))
                native._cache = _DiskCache(self._function, linked=False)
                native.compile()
                self._native = native
        return int(self._native.address)

    @cached_property
    def call(self) -> Callable[..., None]:
        return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * self._function.__code__.co_argcount)(self.address)
