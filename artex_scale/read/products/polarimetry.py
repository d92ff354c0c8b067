"""A polarimetric matrix as bands that do not depend on the basis in which it was stored.

The matrix is turned to the Pauli basis. Its diagonal gives three powers, and the rest gives the
real and imaginary parts of three coherences, so nothing is lost. A model takes the logarithm of a
band, so a part c of a coherence is given as exp(gain × c).
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from artex_scale.core.jit import f32, fast_exp, kernel
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.read import names
from artex_scale.read.product import Product
from artex_scale.scene import Channel, Convention, read_channels
from artex_scale.scene.fill import USUAL_FILL
from artex_scale.scene.units import to_amplitude

_H = np.sqrt(0.5)
_ROWS = 64  # at a time, since the terms of a whole tile would take much memory
#: Of coherences with HV, which are near 0 on natural ground and vary with the heading of its rows.
_CROSS_GAIN = 0.25
#: The share of the total power that is added to each, so that rounding cannot decide a coherence.
_FLOOR = 1e-3
_NEGATIVE_FILL = [code for code in USUAL_FILL if code < 0]

#: Other powers that a model may have been trained on, as combinations of the Pauli components,
#: which are HH + VV, HH − VV and 2 HV, all over √2.
_OTHER_POWERS = {
    **dict.fromkeys(("HH", "C11"), (_H, _H, 0)),
    **dict.fromkeys(("VV", "C33"), (_H, -_H, 0)),
    **dict.fromkeys(("HV", "VH"), (0, 0, _H)),
    "C22": (0, 0, 1),
}

#: From the elements of each stored vector to the Pauli components, or to two channels.
_BASES = {
    "T2": [[_H, _H], [_H, -_H]],
    "T3": np.eye(3),
    "T4": np.eye(3, 4),
    "C2": np.eye(2),
    "C3": [[_H, 0, _H], [_H, 0, -_H], [0, 1, 0]],
    "C4": [[_H, 0, 0, _H], [_H, 0, 0, -_H], [0, _H, _H, 0]],
}
_CHANNELS = ("HH", "HV", "VH", "VV", "RH", "RV")
_SINCLAIR = {"S11": "HH", "S12": "HV", "S21": "VH", "S22": "VV"}

#: A term on or above the diagonal: one plane, real or complex, or else its two parts.
Term = tuple[Channel, ...]


@dataclass(frozen=True)
class MatrixBands:
    """`Pixels` worked out from the upper triangle of a matrix, or from a scattering vector.

    Each plane has a row of `forms`: its weights on the real and imaginary part of each term of the
    triangle. The first `size` planes are the diagonal. Next come those that `coherences` divide
    by two of the diagonal, each with its gain.
    """

    terms: tuple[Term, ...]
    is_vector: bool
    size: int
    forms: tuple[tuple[float, ...], ...]
    coherences: tuple[tuple[int, int, float], ...]

    def read(self, indexes: Sequence[int], window: Window, out: Planes) -> None:
        forms = np.array(self.forms[: max(*indexes, self.size + len(self.coherences) - 1) + 1])
        for rows in window.strips(_ROWS):
            parts = np.array(list(self._parts(rows))).reshape(-1, rows.size)
            planes = np.empty((len(forms), rows.size), np.float32)
            _combine(parts, forms, planes)
            _normalise(planes, self.size, np.array(self.coherences))
            chosen = planes[list(indexes)].reshape(-1, *rows.shape)
            out[:, *rows.relative_to(window).slices] = chosen

    def _parts(self, window: Window) -> Iterator[Planes]:
        terms = [_read_term(term, window) for term in self.terms]
        if not self.is_vector:
            return (part for term in terms for part in term)
        pairs = combinations_with_replacement(terms, 2)
        return (part for (a, b), (c, d) in pairs for part in (a * c + b * d, b * c - a * d))


def _read_term(term: Term, window: Window) -> Planes:
    """The real and the imaginary part, which are NaN at nodata."""
    parts = np.zeros((2, *window.shape), np.float32)
    if "complex" in term[0].dtype:
        values = np.empty((1, *window.shape), np.complex64)
        term[0].pixels.read([term[0].index], window, values)
        parts[0], parts[1], term = values[0].real, values[0].imag, term * 2
    else:
        parts[: len(term)] = read_channels(term, window)
    for part, c in zip(parts, term, strict=False):
        # 0 is an ordinary value of a term. Where all of them are 0, the bands are nodata.
        to_amplitude(part, None, scale=c.scale, offset=c.offset, nodata=c.nodata or np.nan)
    if len(term) == 1:  # a power, which only fill can make so negative
        parts[0, np.isin(parts[0], _NEGATIVE_FILL)] = np.nan
    return parts


@kernel
def _combine(parts: Planes, forms: NDArray, planes: Planes) -> None:
    """The weighted sums of the parts, which are NaN where any part is."""
    total = np.empty(parts.shape[1])
    for plane in range(len(forms)):
        total[:] = 0
        for part in range(len(parts)):
            weight, values = forms[plane, part], parts[part]
            for i in range(len(total) if weight != 0 or plane == 0 else 0):
                total[i] += weight * values[i]
        for i in range(len(total)):
            planes[plane, i] = total[i] + f32(0) * planes[0, i] if plane else total[i]


@kernel
def _normalise(planes: Planes, size: int, coherences: NDArray) -> None:
    floor = np.zeros(planes.shape[1], np.float32)
    for plane in range(size):
        for i in range(len(floor)):
            floor[i] += f32(_FLOOR) * abs(planes[plane, i])
    for k in range(len(coherences)):
        first, second = planes[int(coherences[k, 0])], planes[int(coherences[k, 1])]
        gain, values = f32(coherences[k, 2]), planes[size + k]
        for i in range(len(floor)):
            norm = np.sqrt(max(first[i], f32(0)) + floor[i]) * np.sqrt(
                max(second[i], f32(0)) + floor[i]
            )
            coherence = min(max(values[i] / norm, f32(-1)), f32(1))
            values[i] = fast_exp(gain * coherence) if norm > 0 else f32(np.nan)


@dataclass(frozen=True)
class _Matrix:
    kind: str
    terms: tuple[Term, ...]
    basis: NDArray
    #: The names of the two channels of a 2 × 2 matrix, where they are known.
    channels: tuple[str, ...] = ()


def with_matrix_bands(product: Product) -> Product:
    """The product with those bands in place of its matrix, if it holds the whole of one."""
    held = {channel.name.upper(): channel for channel in product.channels}
    matrix = _numbered(held) or _named(held) or _scattering(product.channels)
    if matrix is None:
        return product
    size, basis = len(matrix.basis), matrix.basis
    letter, others = ("T", _OTHER_POWERS) if size == 3 else ("C", {})
    diagonal = matrix.channels or [f"{letter}{n}{n}" for n in range(1, size + 1)]
    forms = {name: _form(row, row).real for name, row in zip(diagonal, basis, strict=True)}
    coherences = []
    for i, j in combinations(range(size), 2):
        form, name = _form(basis[i], basis[j]), f"coherence{i + 1}{j + 1}"
        forms |= {f"{name}_re": form.real, f"{name}_im": form.imag}
        coherences += [(i, j, _CROSS_GAIN if j == 2 else 1.0)] * 2
    forms |= {name: _form(row @ basis, row @ basis).real for name, row in others.items()}

    weights = tuple(tuple(form.round(12).tolist()) for form in forms.values())
    is_vector = len(matrix.terms) == basis.shape[1]
    pixels = MatrixBands(matrix.terms, is_vector, size, weights, tuple(coherences))
    convention = Convention(f"a {matrix.kind} matrix", "power", is_binding=True)
    bands = [Channel(name, pixels, i, convention=convention) for i, name in enumerate(forms)]
    stored = [channel for term in matrix.terms for channel in term]
    rest = [channel for channel in product.channels if all(channel is not c for c in stored)]
    own, spare = (*bands[: size * size], *rest), (*bands[size * size :], *stored)
    product = replace(product, channels=own, alternatives=spare)
    return product.guessing(f"it is a {matrix.kind} matrix", "it has all the terms")


def _form(u: NDArray, v: NDArray) -> NDArray[np.complex128]:
    """u M v* for a Hermitian M, as weights on the two parts of each term of its upper triangle."""
    weights = np.outer(u, np.conj(v))
    rows, columns = np.triu_indices(len(weights))
    upper, lower = weights[rows, columns], weights[columns, rows] * (rows != columns)
    return np.column_stack([upper + lower, 1j * (upper - lower) * (rows != columns)]).ravel()


def _term(held: Mapping[str, Channel], name: str, *, is_real: bool) -> Term | None:
    if (channel := held.get(name)) and is_real != ("complex" in channel.dtype):
        return (channel,) if channel.units in (None, "power") or not is_real else None
    parts = held.get(f"{name}_REAL"), held.get(f"{name}_IMAG")
    return (parts[0], parts[1]) if parts[0] and parts[1] else None


def _triangle(
    held: Mapping[str, Channel], elements: Sequence[str], prefix: str = ""
) -> tuple[Term, ...]:
    """All of a matrix's terms, or none."""
    pairs = combinations_with_replacement(elements, 2)
    terms = [_term(held, prefix + i + j, is_real=i == j) for i, j in pairs]
    return tuple(term for term in terms if term) if all(terms) else ()


def _numbered(held: Mapping[str, Channel]) -> _Matrix | None:
    """As PolSARpro and SNAP write them: T11, T12_real, T12_imag and so on."""
    for letter in "TC":
        size = sum(f"{letter}{n}{n}" in held for n in "1234")
        if size > 1 and (terms := _triangle(held, "1234"[:size], letter)):
            return _Matrix(f"{letter}{size}", terms, np.array(_BASES[f"{letter}{size}"]))
    return None


def _named(held: Mapping[str, Channel]) -> _Matrix | None:
    """As NISAR writes them: HHHH, HHHV and so on, with no factor of √2."""
    channels = [name for name in _CHANNELS if name * 2 in held]
    for order in (channels, channels[::-1]):
        if len(order) > 1 and (terms := _triangle(held, order)):
            if len(order) == 2:
                first = sorted(order, key=names.POLARISATIONS.index)
                return _Matrix(
                    "C2", terms, np.eye(2)[[order.index(c) for c in first]], tuple(first)
                )
            return _Matrix(f"C{len(order)}", terms, _to_pauli(order))
    return None


def _scattering(channels: Sequence[Channel]) -> _Matrix | None:
    """Complex HH and VV, with HV or VH or both, of one date."""
    complex_ = [channel for channel in channels if "complex" in channel.dtype]
    found = {_SINCLAIR.get(c.name.upper()) or names.polarisation(c.name): c for c in complex_}
    order = [name for name in _CHANNELS[:4] if name in found]
    if len(order) < 3 or len(order) != len(complex_) or not {"HH", "VV"} <= set(order):
        return None
    return _Matrix("scattering", tuple((found[name],) for name in order), _to_pauli(order))


def _to_pauli(channels: Sequence[str]) -> NDArray:
    """HV and VH are the same but for noise, so their mean is taken."""
    hh, vv = (np.array([name == wanted for name in channels], float) for wanted in ("HH", "VV"))
    cross = 1 - hh - vv
    return _H * np.array([hh + vv, hh - vv, 2 * cross / cross.sum()])
