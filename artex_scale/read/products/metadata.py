"""What a provider's product says of itself, in a raster's tags and in the files beside it."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import join
from artex_scale.read import names
from artex_scale.read.formats import markup
from artex_scale.read.formats.containers import ProductFile
from artex_scale.read.product import Product, layer_of
from artex_scale.read.products.providers import PROVIDERS, Provider, recognise
from artex_scale.read.sources import folder
from artex_scale.scene import Convention, Correction

#: Metadata as plain text, under the path to each item in small letters, joined by dots.
Items = dict[str, str]

_DEEPEST = 8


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
    if file and provider.factor and not _gain(provider, items):
        for member in filter(None, map(beside, file.metadata_files())):
            items = _file_items(member) | items
            product = replace(product, files=(*product.files, member.version))
    gain = _gain(provider, items) if provider.factor else provider.gain
    convention = Convention(provider.name, file.units if file else "amplitude", gain)
    channels = [c if layer_of(c) else replace(c, convention=convention) for c in product.channels]
    if len(channels) == 1 and not names.polarisation(channels[0].name):
        channels[0] = replace(channels[0], name=_polarisation(provider, items) or channels[0].name)
    layers = ((layer, beside(name)) for layer, name in (file.layer_files() if file else ()))
    side_layers = {layer: member.raster for layer, member in layers if member}
    correction = Correction(file.backscatter) if file else product.correction
    return replace(
        product, channels=tuple(channels), side_layers=side_layers, correction=correction
    )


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
