"""How a model's parts are written to its file and read back.

Each part is a dataclass, and each field is stored under its own name. So those names are the
format: to change one, raise `file.VERSION` and add a step to `migration.py`. A field that has a
default may be added freely, but a default may not change, since the fingerprint leaves it out.
`tests/stored/keys.txt` lists every key.
"""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import date, datetime
from functools import cache, partial
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray]

_hints = cache(get_type_hints)


def flatten(value: object, arrays: Arrays, name: str = "", *, decisive: bool = False) -> Any:
    """JSON for `value`, in which each array is the name under which it is added to `arrays`.

    With `decisive`, fields that have `compare=False` or their default value are left out.
    """
    if isinstance(value, np.ndarray):
        arrays[name.lstrip(".")] = value
        return name.lstrip(".")
    inner = partial(flatten, arrays=arrays, decisive=decisive)
    if is_dataclass(value):
        kept = (field for field in fields(value) if field.compare or not decisive)
        parts = {f: inner(getattr(value, f.name), name=f"{name}.{f.name}") for f in kept}
        return {f.name: p for f, p in parts.items() if not (decisive and p == inner(f.default))}
    if isinstance(value, tuple):
        return [inner(item, name=f"{name}.{i}") for i, item in enumerate(value)]
    if isinstance(value, date):
        return value.isoformat()
    return value.item() if isinstance(value, np.generic) else value


def restore(kind: Any, data: Any, arrays: Mapping[str, NDArray]) -> Any:
    """Undo `flatten`, for a value of the type `kind`. A key that is absent takes its default.

    Data of another shape raises LookupError, TypeError or ValueError.
    """
    origin, options = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return None if data is None and NoneType in options else restore(options[0], data, arrays)
    if isinstance(kind, type) and is_dataclass(kind):
        stored = {field.name: data[field.name] for field in fields(kind) if field.name in data}
        return kind(**{f: restore(_hints(kind)[f], part, arrays) for f, part in stored.items()})
    if kind in (date, datetime):
        return kind.fromisoformat(data)
    if origin is tuple:
        kinds = options[:1] * len(data) if options[-1] is ... else options
        return tuple(restore(k, item, arrays) for k, item in zip(kinds, data, strict=True))
    if origin in (np.ndarray, NDArray):
        (dtype,) = get_args(options[-1]) or options
        return arrays[data].astype(dtype, casting="no", copy=False)
    if kind is float and type(data) in (int, float) and math.isfinite(data):
        return data
    if (
        data in options
        if origin is Literal
        else kind is not float and type(data) is (origin or kind)
    ):
        return data
    raise TypeError(f"{str(data)[:20]!r} stands where {getattr(kind, '__name__', kind)} should")
