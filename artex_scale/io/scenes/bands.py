"""Sorting a product's planes into bands of backscatter and layers of other values."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from artex_scale.errors import ArtexError
from artex_scale.io.scenes import names
from artex_scale.scene import Channel

#: What tools write for nodata when they leave no tag.
_USUAL_FILL = {"float32": -9999.0, "float64": -9999.0, "int16": -32768.0}


def spare_layers(channels: Sequence[Channel]) -> dict[str, Channel]:
    """The planes that are not backscatter, under their usual names. A lone plane is a band."""
    found = {names.layer_name(channel.name): channel for channel in reversed(channels)}
    return {name: channel for name, channel in reversed(found.items()) if name and None in found}


def find_layer(source: str, layers: Mapping[str, Channel], name: str) -> Channel:
    if name not in layers:
        raise ArtexError(
            f"{source} has no {name} layer; give one with --layer {name}=FILE, "
            f"or with --layer {name}=NUMBER if it is one of the bands."
        )
    return layers[name]


def backscatter(
    source: str, channels: Sequence[Channel], taken: Sequence[Channel]
) -> list[Channel]:
    """The bands, each with a name of its own. `taken` are planes that the user made layers."""
    bands = [c for c in channels if not names.layer_name(c.name)] or list(channels)
    bands = [band for band in bands if not any(band is layer for layer in taken)]
    if not bands:
        raise ArtexError(f"{source} has no band left to classify; take fewer of them as --layer.")
    seen: Counter[str] = Counter()
    named = []
    for position, band in enumerate(bands):
        name = names.polarisation(band.name) or band.name
        name = names.unnamed(position) if names.is_unnamed(name) else name
        seen[name.casefold()] += 1
        repeat = seen[name.casefold()]  # a name that comes again belongs to another date
        name = name if repeat == 1 else f"{name}_{repeat}"
        named.append(replace(band, name=name, date=band.date or 1 - repeat))
    return named


def with_nodata(channel: Channel, nodata: Any = None) -> Channel:
    """The channel with the user's nodata value, or else its own, or else the usual fill."""
    if nodata is not None:
        return replace(channel, nodata=np.nan if nodata == "none" else nodata)
    if np.isnan(channel.nodata):
        return replace(channel, nodata=_USUAL_FILL.get(channel.dtype, np.nan))
    return channel
