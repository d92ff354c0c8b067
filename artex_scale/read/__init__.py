"""Scenes from files, products and arrays."""

from artex_scale.core.errors import OutsideAreaError
from artex_scale.read.multidate.series import Series, as_series
from artex_scale.read.opening import (
    open_scene,
    open_scenes,
    read_headers,
    scene_from_array,
    source_fingerprint,
    with_baseline_read,
)
from artex_scale.read.product import Headers
from artex_scale.read.scene_options import SceneOptions
from artex_scale.read.sources import (
    Source,
    Stack,
    group_scenes,
    is_product,
    scene_name,
    source_paths,
)

__all__ = [
    "Headers",
    "OutsideAreaError",
    "SceneOptions",
    "Series",
    "Source",
    "Stack",
    "as_series",
    "group_scenes",
    "is_product",
    "open_scene",
    "open_scenes",
    "read_headers",
    "scene_from_array",
    "scene_name",
    "source_fingerprint",
    "source_paths",
    "with_baseline_read",
]
