"""Compiles Numba kernels, with a disk cache that tracks all the source code they depend on."""

import ast
import contextlib
import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from numba import njit
from numba.core.caching import FunctionCache


class _DependencyCache(FunctionCache):
    """A cache whose key includes the source of imported modules.

    Numba checks only the kernel's own file, although it inlines callees and constants.
    """

    def _index_key(self, signature: object, codegen: object) -> tuple[object, str]:
        source_hash = _hash_module_sources(self._py_func.__module__)
        return super()._index_key(signature, codegen), source_hash


def compile_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` with `njit`, releasing the GIL and caching the code on disk.

    Without a writable cache directory, each process compiles it again.
    """
    dispatcher = njit(nogil=True)(function)
    with contextlib.suppress(RuntimeError):  # Numba found no writable cache directory
        dispatcher._cache = _DependencyCache(function)
    return cast(F, dispatcher)


def compile_helper[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` for inlining. Only kernels may call it, and it must allocate no array.

    Numba otherwise counts references to each array argument, atomically, at every call.
    """
    decorator = njit(_nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
    return cast(F, decorator(function))


@cache
def _hash_module_sources(module_name: str) -> str:
    """Hash the source of `module_name` and, recursively, of its imports from the same package."""
    module = sys.modules[module_name]
    source = Path(str(module.__file__)).read_bytes()
    digest = hashlib.sha256(source)
    for name in sorted(_list_imported_modules(source)):
        if name.partition(".")[0] == module_name.partition(".")[0]:
            digest.update(_hash_module_sources(name).encode())
    return digest.hexdigest()


def _list_imported_modules(source: bytes) -> set[str]:
    """Return the modules that the top-level `from` imports in `source` refer to."""
    names = set()
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.ImportFrom) and statement.module:
            for alias in statement.names:
                value = getattr(sys.modules[statement.module], alias.name)
                names.add(value.__name__ if isinstance(value, ModuleType) else statement.module)
    return names
