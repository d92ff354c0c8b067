"""What the names of files and bands say about their contents."""

import re
from collections.abc import Iterable
from itertools import product
from typing import get_args

from artex_scale.scene import Backscatter
from artex_scale.scene.units import Units

#: In the order that bands take when nothing else decides. Those with R are compact polarimetry.
POLARISATIONS = ("HH", "HV", "VV", "VH", "RH", "RV", "RR", "RL")

#: Finds `x_vv`, `Sigma0VV`, `sigma0vv`, `VVdB`, `VV2` and NISAR's `VVVV`, but not `savvy`.
POLARISATION = re.compile(
    r"(?:(?<![a-zA-Z0-9])|(?<=[a-z]0)|(?<=(?i:sigma|gamma))|(?<=[a-z])(?=[HV]{2}))"
    r"((?i:[hv]{2})|R[HVRL])\1?"
    r"(?=(?i:db|pol|\d)?(?![a-zA-Z0-9]))"
)
#: TerraSAR-X, Envisat and SICD put a mark between what was sent and what was received.
_PARTED = re.compile(r"(?<![A-Za-z0-9])([HV])[/:]([HV])(?![A-Za-z0-9])")

_UNNAMED = re.compile(r"(band|layer|lyr)[ _.]?\d+", re.IGNORECASE)
_UNITS: dict[Units, str] = {
    "db": r"(.*[\s_(\[]|.*[hv]{2})?(db|decibels?)[)\]]?",
    "power": r"(linear[ _])?(power|intensity)|m2[ /.]m-?2",
    "amplitude": r"amplitude|magnitude",
    "grey": r"gr[ea]y",
}
_LAYERS = {
    "local_incidence": r".*local_?inciden(ce|t).*|(p?lia|linci|local_?inc(_?angle)?)",
    "incidence": r".*incidence.*|ia|inc|inc_?(map|ang|angle)|angle|incident_?angle|theta",
    "height": r"height|elevation|dem",
}
#: Not backscatter either: masks, terrain, geometry, the processor's own factors, and phases.
_OTHER = re.compile(
    r".*mask(?!ed).*|valid(ity)?|qa|quality|flags?|layover.*|shadow|ls_map|date|epoch"
    r"|slope|aspect|lat(itude)?|lon(gitude)?|(scattering|contributing)_?area|area|.*looks"
    r"|rtc_.*(anf|factor).*|(look|azimuth|heading|slope|aspect|alpha|orientation)_?angle"
    r"|phase(_.*)?|.*_(real|imag)"
)
_INDEX = re.compile(r"(?<![a-z])(m?nd[a-z]{1,2}i|(e|m?sa|dp?r|r)vi|nbr)(?![a-z])", re.IGNORECASE)
_OPTICAL_OR_WEATHER = re.compile(
    r"(red|green|blue|nir|swir|lst|temperature|precipitation|wind)(?![a-z])", re.IGNORECASE
)
#: What tools put after a band's name: a number, a date, a statistic or a unit.
_ENDING = re.compile(r"(_?\d|_(mean|median|first|mosaic|deg(rees)?|rad(ians)?))+$")

_TERM_SUFFIXES = ("BIN", "IMG", "TIF", "TIFF")
_WHOLE_MATRICES = [{"S11", "S12", "S21", "S22"}] + [
    {f"{letter}{i}{j}" for i in range(1, size + 1) for j in range(i, (size if crossed else i) + 1)}
    for letter, size, crossed in product("CT", (2, 3, 4), (False, True))
]


def unnamed(position: int) -> str:
    return f"band {position + 1}"


def is_unnamed(name: str) -> bool:
    return not name or _UNNAMED.fullmatch(name) is not None


def polarisation(text: str) -> str | None:
    """The one polarisation that a name mentions: `Sigma0_vv_db` gives VV, `VV-VH` nothing."""
    found = {word.upper() for word in POLARISATION.findall(_PARTED.sub(r"\1\2", text))}
    return found.pop() if len(found) == 1 else None


def rank(name: str) -> int:
    """Where a band comes if nothing else decides."""
    return (*POLARISATIONS, None).index(polarisation(name))


def polarisations(bands: Iterable[str]) -> frozenset[str]:
    return frozenset(filter(None, map(polarisation, bands)))


def stated_units(text: object) -> Units | None:
    """The units that a metadata item states, if they are any of ours."""
    text = str(text).strip().lower()
    return next((units for units, form in _UNITS.items() if re.fullmatch(form, text)), None)


def stated_backscatter(name: str) -> Backscatter | None:
    """The coefficient that a band is named for, as SNAP's `Gamma0_VV` is."""
    kinds = (kind for kind in get_args(Backscatter) if kind in name.lower().replace("_", ""))
    return next(kinds, None)


def is_matrix_term(name: str) -> bool:
    """Whether it is a term of a polarimetric matrix, like T22, C12_imag or s21."""
    return re.fullmatch(r"[CTS][1-4]{2}(_real|_imag)?", name, re.IGNORECASE) is not None


def is_backscatter(name: str) -> bool:
    """Whether a band is named as a polarisation, or as something made from a matrix."""
    return bool(polarisation(name) or is_matrix_term(name) or name.startswith("coherence"))


def is_index(name: str) -> bool:
    return bool(_INDEX.search(name)) and not polarisation(name)


def is_no_radar(name: str, *, beside_radar: bool = False) -> bool:
    """By its name. Beside polarisations, that is any name but one of a band made from them."""
    is_radar = is_backscatter(name) or re.search("(?i)[hv]{2}|ratio|span|sigma|gamma|beta", name)
    is_other = (beside_radar and not is_unnamed(name)) or _OPTICAL_OR_WEATHER.match(name)
    return is_index(name) or bool(is_other and not is_radar)


def matrix_files(names: Iterable[str]) -> list[str]:
    """Those of a folder's files that are the terms of one matrix, if the folder is that.

    A term that is stored in two parts, as `T12_real` is, settles it. Otherwise tiles and chips can
    have the same names, so the rasters must be a whole matrix or its diagonal, and nothing else.
    """
    parts = {name: name.upper().rpartition(".") for name in sorted(names)}
    rasters = {n: stem for n, (stem, _, suffix) in parts.items() if suffix in _TERM_SUFFIXES}
    terms = {name: stem for name, stem in rasters.items() if is_matrix_term(stem)}
    held = set(terms.values())
    is_alone = all(name in terms or parts[name][2] in ("BIN", "IMG") for name in rasters)
    is_matrix = any("_" in stem for stem in held) or (is_alone and held in _WHOLE_MATRICES)
    return list(terms) if is_matrix and len(held) > 1 else []


def layer_name(name: str) -> str | None:
    """The usual name for a word that means no backscatter, such as `incidence` for `IA`."""
    name = name.lower().replace(" ", "_")
    usual = (usual for usual, form in _LAYERS.items() if re.fullmatch(form, name))
    return next(usual, name if _OTHER.fullmatch(name) else None)


def layer_in(name: str) -> str | None:
    """As `layer_name`, for a band's name with a prefix or an ending, as in Earth Engine's 0_angle.

    The last word decides, so `VV_angle` is a layer and `angle_corrected_VV` is backscatter.
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    words = _ENDING.sub("", re.sub(r"[\W_]+", "_", spaced.lower()).strip("_")).split("_")
    tails = ["_".join(words[start:]) for start in range(len(words))]
    if polarisation(name):
        tails = tails[-1:]
    found = next(filter(None, map(layer_name, tails)), None)
    return found if found is None or found in _LAYERS else name.lower().replace(" ", "_")
