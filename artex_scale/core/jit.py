"""How kernels are compiled, and the arithmetic that they share.

Numba's cache notices an edit only in a kernel's own file. So a kernel calls nothing but its
neighbours and the helpers here, and an edit of those needs the `__pycache__` folders cleared.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Only contraction: any other fast-math flag lets a pixel's value depend on its place in a loop.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and keep the machine code in numba's cache."""
    try:
        return cast(Function, numba.njit(**_OPTIONS, cache=True)(function))
    except RuntimeError:  # nowhere to write, so each process compiles
        return cast(Function, numba.njit(**_OPTIONS)(function))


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
