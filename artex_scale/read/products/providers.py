"""What each provider's product is called, what its numbers mean, and what else comes with it.

To add a product, add a row to `PROVIDERS`.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple, get_args

import numpy as np

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import join
from artex_scale.core.stage import Planes
from artex_scale.core.window import Window
from artex_scale.read import names
from artex_scale.read.formats import markup
from artex_scale.read.formats.containers import ProductFile
from artex_scale.read.product import Product, layer_of
from artex_scale.read.sources import folder
from artex_scale.scene import Backscatter, Channel, Convention, Correction
from artex_scale.scene.units import UNITS, Units

PICTURES = (".png", ".jpg", ".jpeg")

#: Metadata as plain text, under the path to each item in small letters, joined by dots.
Items = dict[str, str]

_DEEPEST = 8


@dataclass(frozen=True)
class Provider:
    """The files of one product all start with the same base, which `base` finds in their names."""

    name: str
    base: str
    units: Units
    backscatter: Backscatter
    #: The rest of the name of each file that holds no backscatter. Pictures never do.
    side_files: str = "(?!)"
    #: For each layer, what may follow the base in its file's name. `{x}` is that group of `base`.
    layers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    #: What turns a stored number into calibrated amplitude, where that is the same in all products.
    gain: float = 1.0
    #: Otherwise, the metadata item that holds the calibration factor, and the power to raise it to.
    factor: tuple[str, float] | None = None
    #: The metadata items that spell the polarisation, where a file's name does not.
    polarisation: tuple[tuple[str, ...], ...] = ()
    #: The files of its metadata. `{stem}` is the raster's name, and `{base}` the start of that.
    metadata: tuple[str, ...] = ()


def _jaxa_mosaic(name: str, years: str, decibels: float) -> Provider:
    """γ⁰ = 10 log₁₀ DN² + `decibels`."""
    return Provider(
        name,
        rf"[NS]\d\d[EW]\d{{3}}_{years}(?=(_sl)?_([HV]{{2}}|date|linci|mask)(?P<mode>_F\w{{5}})?)",
        "amplitude",
        "gamma0",
        side_files=r"(_sl)?_(date|linci|mask).*",
        layers={
            "local_incidence": ("_linci{mode}", "_sl_linci{mode}"),
            "mask": ("_mask{mode}", "_sl_mask{mode}"),
        },
        gain=10 ** (decibels / 20),
        metadata=("{base}{mode}.xml",),
    )


def _hyp3(units: Units, backscatter: Backscatter) -> Provider:
    """Its names have the initial of each: `gpuned` is gamma0 as power."""
    return Provider(
        "HyP3 RTC",
        rf"S1[A-Z]_\w\w_\d+T\d+_[A-Z]+_RTC\d+_G_{backscatter[0]}{units[0]}[a-z]{{4}}_\w{{4}}",
        units,
        backscatter,
        side_files=r"_(area|dem|inc_map|ls_map|rgb|shape)",
        layers={
            "incidence": ("_inc_map",),
            "height": ("_dem",),
            "area": ("_area",),
            "mask": ("_ls_map",),
        },
    )


PROVIDERS = (
    *(_hyp3(units, kind) for units in UNITS if units != "grey" for kind in get_args(Backscatter)),
    Provider(
        "OPERA RTC-S1",
        r"OPERA_L2_RTC-S1(-STATIC)?_.+?_v\d+\.\d+",
        "power",
        "gamma0",
        side_files=r"_(mask|browse.*|.*incidence_angle|number_of_looks|rtc_anf.*)",
        layers={"mask": ("_mask",)},
    ),
    Provider(
        "CARD4L NRB",
        r"s1_rtc_\w+?_\d{4}_\d\d_\d\d",
        "power",
        "gamma0",
        side_files=r"_(angle|area|mask)",
        layers={"local_incidence": ("_ANGLE",), "area": ("_AREA",), "mask": ("_MASK",)},
    ),
    Provider(
        "Sentinel-1 NRB",
        r"s1[a-z]-\w\w-[no]rb-\d{8}t\d{6}(-[0-9a-z]{4,6})+",
        "power",
        "gamma0",
        side_files=r"-(?![hv]{2}-g-lin$).+",  # other scalings of the same pixels, and annotation
    ),
    _jaxa_mosaic("JERS-1 mosaic", r"(19)?9\d", -84.66),
    _jaxa_mosaic("ALOS PALSAR mosaic", r"(20)?\d\d", -83),
    Provider(
        "ALOS-2 ScanSAR",
        r"ALOS2\d{9}-\d{6}_\w{4}2\.2\w{3}",
        "amplitude",
        "gamma0",
        side_files=r"_(LIN|MSK)",
        layers={"local_incidence": ("_LIN",), "mask": ("_MSK",)},
        gain=10 ** (-83 / 20),
        metadata=("{base}_summary.xml",),
    ),
    Provider(
        "RCM CEOS-ARD",
        r"RCM\d_OK\w+?CP\w?_\d{8}_\d{6}(?=_(?!C[HV]))",
        "power",
        "gamma0",
        side_files=r"_(?!R[RL](_db)?$).+",
    ),
    Provider(  # σ⁰ = factor × DN²
        "ICEYE",
        r"ICEYE_",
        "amplitude",
        "sigma0",
        side_files=r".*(QUICKLOOK.*|_(QLK|THM|CSI|VID|SLC))",
        factor=("calibration_factor", 0.5),
        polarisation=(("polarization",), ("sar:polarizations",)),
        metadata=("{stem}.xml", "{stem}.json"),
    ),
    Provider(  # σ⁰ = (factor × DN)²
        "Capella",
        r"CAPELLA_C\d+_",
        "amplitude",
        "sigma0",
        side_files=r".*_(preview|thumb)",
        factor=("collect.image.scale_factor", 1),
        polarisation=(("transmit_polarization", "receive_polarization"),),
        metadata=("{stem}_extended.json",),
    ),
    Provider("NISAR GCOV", r"NISAR_[LS]2_\w\w_GCOV_", "power", "gamma0", side_files=r".*_QA(_.*)?"),
)


class ProductName(NamedTuple):
    """A file whose name is that of a provider's product."""

    provider: Provider
    base: re.Match[str]
    suffix: str

    @property
    def product(self) -> str:
        """The start that its name shares with the other files of the product."""
        return self.base.string[: self.base.end()]

    @property
    def is_side_file(self) -> bool:
        rest = self.base.string[self.base.end() :]
        is_listed = re.fullmatch(self.provider.side_files, rest, re.IGNORECASE)
        return bool(is_listed) or self.suffix.lower() in PICTURES

    def metadata_files(self) -> list[str]:
        parts = {"stem": self.base.string, "base": self.product, **self.base.groupdict("")}
        return [form.format(**parts) for form in self.provider.metadata]

    def layer_files(self) -> Iterator[tuple[str, str]]:
        """Each layer's name, with each name that its file may have."""
        for layer, endings in self.provider.layers.items():
            for ending in endings:
                yield layer, self.product + ending.format(**self.base.groupdict("")) + self.suffix


def recognise(file_name: str) -> ProductName | None:
    """The product that a file belongs to by its name, to which a user may have added a prefix."""
    suffix = found[0] if (found := re.search(r"\.[A-Za-z]\w{1,3}$", file_name)) else ""
    for provider in PROVIDERS:
        if base := re.search(provider.base, file_name.removesuffix(suffix), re.IGNORECASE):
            return ProductName(provider, base, suffix)
    return None


def member_beside(location: str, name: str) -> ProductFile | None:
    """The file of this name in the same folder, if there is one."""
    with suppress(FileNotFoundError, PermissionError):  # a server may hide what it lacks
        return ProductFile.at(join(folder(location), name))
    return None


def described(product: Product, name: str, beside: Callable[[str], ProductFile | None]) -> Product:
    """The raster called `name` with its provider's units, calibration, polarisation and layers.

    A file that was renamed is still known by a calibration factor in its tags.
    """
    file, items = recognise(name), _tag_items(product.tags)
    provider = file.provider if file else next((p for p in PROVIDERS if _gain(p, items)), None)
    if not provider or (file and file.is_side_file):
        return product
    if file and not _gain(provider, items):
        for member in filter(None, map(beside, file.metadata_files())):
            items = _file_items(member) | items
            if provider.factor:
                product = replace(product, files=(*product.files, member.version))
            else:  # it tells only the time and the orbit
                product = replace(product, tags=items)
    if _item(items, "amplitude_mapping.function") == "power":
        product = replace(product, channels=tuple(_raised(c, items) for c in product.channels))
    gain = _gain(provider, items) if provider.factor else provider.gain
    convention = Convention(provider.name, provider.units, gain)
    channels = [c if layer_of(c) else replace(c, convention=convention) for c in product.channels]
    if len(channels) == 1 and not names.polarisation(channels[0].name):
        channels[0] = replace(channels[0], name=_polarisation(provider, items) or channels[0].name)
    layers = ((layer, beside(name)) for layer, name in (file.layer_files() if file else ()))
    side_layers = {layer: member.raster for layer, member in layers if member}
    correction = Correction(provider.backscatter) if file else product.correction
    return replace(
        product, channels=tuple(channels), side_layers=side_layers, correction=correction
    )


@dataclass(frozen=True)
class _Raised:
    """The `Pixels` of a band's true values to a power. A stored 0 stays no return."""

    band: Channel
    power: float

    def read(self, indexes: Sequence[int], window: Window, out: Planes) -> None:
        self.band.pixels.read(indexes, window, out)
        true = np.maximum(out * self.band.scale + self.band.offset, 0) ** self.power
        out[:] = np.where(out == self.band.nodata, np.nan, true * (out != 0))


def _raised(band: Channel, items: Items) -> Channel:
    """ICEYE may store (scale × amplitude) to the power of an exponent."""
    keys = (f"amplitude_mapping.parameters.{name}" for name in ("scale", "exponent"))
    scale, exponent = (_item(items, key) for key in keys)
    pixels = _Raised(band, 1 / float(exponent or 0.25))
    return replace(band, pixels=pixels, scale=1 / float(scale or 1), offset=0.0, nodata=np.nan)


def _gain(provider: Provider, items: Items) -> float | None:
    if provider.factor:
        key, exponent = provider.factor
        with suppress(ValueError):
            if 1e-30 < (factor := float(_item(items, key))) < 1e6:
                return factor**exponent
    return None


def _polarisation(provider: Provider, items: Items) -> str | None:
    spellings = ("".join(_item(items, key) for key in keys) for keys in provider.polarisation)
    return next(filter(None, map(names.polarisation, spellings)), None)


def _item(items: Items, key: str) -> str:
    """The first item whose path ends so, after any prefix of a namespace."""
    endings = f".{key}", f":{key}"
    return next((text for path, text in items.items() if f".{path}".endswith(endings)), "")


def _tag_items(tags: Mapping[str, str]) -> Items:
    """A tag may hold a whole JSON document."""
    items = {key.lower(): text for key, text in tags.items()}
    for key, text in tags.items():
        with suppress(ValueError, RecursionError):
            items |= _leaves(json.loads(text), key.lower()) if text.startswith("{") else ()
    return items


def _file_items(member: ProductFile) -> Items:
    content = member.head(markup.LARGEST_XML + 1)
    try:
        if not str(member).lower().endswith(".xml"):
            return dict(_leaves(json.loads(content), ""))
        elements = markup.parse(content).iter()
        return {e.tag.rpartition("}")[2].lower(): (e.text or "").strip() for e in elements}
    except (ValueError, RecursionError) as error:
        raise ArtexError(f"{member} is damaged ({error}); download it again.") from None


def _leaves(value: object, path: str, depth: int = 0) -> Iterator[tuple[str, str]]:
    if not isinstance(value, dict):
        yield path, str(value) if not isinstance(value, list) or len(value) < 5 else ""
    elif depth < _DEEPEST:
        for key, inner in value.items():
            yield from _leaves(inner, f"{path}.{key.lower()}", depth + 1)
