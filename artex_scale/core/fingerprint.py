"""A digest of everything that decides an output, by which finished work is recognised."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from datetime import date, timedelta
from enum import Enum
from typing import cast

import numpy as np

from artex_scale.core.locations import redact


def fingerprint(*parts: object) -> str:
    """32 hex digits that are the same for equal values, in any process and on any machine.

    Dataclasses are taken whole, but for fields with `compare=False`, so a new field cannot be
    forgotten. A type that is not known here raises `TypeError` unless it has `__dask_tokenize__`.
    URLs count without their signatures, which change from day to day.
    """
    digest = hashlib.sha256()
    _describe(parts, lambda piece: digest.update(b"%d:%s" % (len(piece), piece)))
    return digest.hexdigest()[:32]


def _describe(value: object, add: Callable[[bytes], object]) -> None:
    if value is None or type(value) in (bool, int, float):  # most values, so they are tried first
        add(repr(value).encode())
    elif type(value) in (list, tuple):
        _describe_each(cast(Sequence, value), add)
    elif isinstance(value, str | os.PathLike):
        add(ascii(redact(value) if "://" in str(value) else str(value)).encode())
    elif isinstance(value, int | float | bytes | Enum | date | timedelta):
        add(repr(value.item() if isinstance(value, np.generic) else value).encode())
    elif isinstance(value, np.generic | np.dtype):
        _describe(value.item() if isinstance(value, np.generic) else value.name, add)
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        add(repr((value.dtype.name, value.shape)).encode())
        add(value.tobytes())
    elif hasattr(value, "to_wkt"):  # a CRS, which is also a mapping
        _describe(value.to_wkt(), add)
    elif hasattr(value, "to_gdal"):  # an affine transform
        _describe(value.to_gdal(), add)
    elif hasattr(value, "iloc"):  # a frame of pandas or GeoPandas
        _describe(value.to_csv(), add)  # type: ignore[attr-defined]
    elif hasattr(value, "dims"):  # an xarray object
        from dask.base import tokenize

        add(tokenize(value).encode())
    elif hasattr(value, "__dask_tokenize__"):
        _describe(value.__dask_tokenize__(), add)
    elif is_dataclass(value):
        names = sorted(field.name for field in fields(value) if field.compare)
        _describe_each([(name, getattr(value, name)) for name in names], add)
    elif isinstance(value, Mapping):
        _describe_each(sorted(value.items(), key=lambda item: str(item[0])), add)
    elif isinstance(value, list | tuple):
        _describe_each(value, add)
    else:
        raise TypeError(f"{type(value).__name__} has no fingerprint")


def _describe_each(values: Sequence[object], add: Callable[[bytes], object]) -> None:
    add(b"[%d" % len(values))
    for value in values:
        _describe(value, add)
