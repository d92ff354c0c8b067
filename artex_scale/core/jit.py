"""How kernels are compiled, and the arithmetic that they share.

Numba notices an edit only in a kernel's own file. So a kernel calls nothing but its neighbours
and the helpers here, and the cache folder is named after this file's contents.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.runtime import rtsys
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])

# Only contraction: any other fast-math flag lets a pixel's value depend on its place in a loop.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
_CACHE = (
    Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("artex-scale"))
    / hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]
)


class _MachineCode(CompileResultCacheImpl):
    """Leaves unread what only the compiler needs, which is more than half the cost of loading."""

    def reduce(self, cres: Any) -> tuple[object, ...]:
        (name, kind, (code, bitcode)), *rest, environments = super().reduce(cres)
        module = llvm.parse_bitcode(bitcode)
        values = *module.functions, *module.global_variables
        symbols = {value.name for value in values if not value.is_declaration}
        library = name, kind, (code, llvm.parse_assembly("").as_bitcode())
        # The empty environments of Numba's own functions would import their modules.
        needed = [e for e in environments if e.consts or "numba." not in e.globals["__name__"]]
        return symbols, bitcode, library, *rest, needed

    def rebuild(self, target_context: Any, payload: Any) -> Any:
        symbols, bitcode, *rest = payload
        target_context.codegen()._engine._defined_symbols |= symbols
        cres = super().rebuild(target_context, rest)
        # For a kernel that calls this one, and is still to be compiled.
        cres.library._get_module_for_linking = partial(llvm.parse_bitcode, bitcode)
        return cres


class _Cache(FunctionCache):
    """Loads machine code without the compiler and SciPy, which would take half a second."""

    _impl_class = _MachineCode

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and keep the machine code in the user's cache."""
    compiled: Any = numba.njit(**_OPTIONS)(function)
    config: Any = numba.config
    users_folder, config.CACHE_DIR = config.CACHE_DIR, str(_CACHE)
    with suppress(RuntimeError):  # nowhere to write: compile in each process instead
        compiled._cache = _Cache(function)
    config.CACHE_DIR = users_folder
    return compiled


def inline(function: Function) -> Function:
    """A helper that is compiled into the kernels that call it."""
    return cast(Function, numba.njit(**_OPTIONS, forceinline=True)(function))


f32 = np.float32


@inline
def fast_exp(x: np.float32) -> np.float32:
    """e^x within 3e-7, in a form that vectorises. It stops at e^-80, short of the denormals."""
    x = min(max(x, f32(-80.0)), f32(80.0))
    twos = np.floor(x * f32(1.44269504) + f32(0.5))
    r = x - twos * f32(0.693359375) + twos * f32(2.12194440e-4)
    series = f32(1 / 120) + r * f32(1 / 720)
    series = f32(1 / 6) + r * (f32(1 / 24) + r * series)
    series = f32(1.0) + r * (f32(1.0) + r * (f32(0.5) + r * series))
    return series * np.int32((np.int32(twos) + 127) << 23).view(np.float32)


@inline
def fast_log(x: np.float32) -> np.float32:
    """ln x within 1e-6 for a positive, finite x, in a form that vectorises."""
    bits = f32(x).view(np.int32)
    twos = np.int32(bits - 0x3F3504F3) >> 23  # leaves a mantissa between √½ and √2
    mantissa = np.int32(bits - (twos << 23)).view(np.float32)
    s = (mantissa - f32(1.0)) / (mantissa + f32(1.0))
    s2 = s * s
    series = f32(2.0) + s2 * (f32(2 / 3) + s2 * (f32(2 / 5) + s2 * f32(2 / 7)))
    return s * series + f32(np.int32(twos)) * f32(0.69314718)
