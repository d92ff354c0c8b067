"""Scenes from files, products and arrays."""

from artex_scale.read.multidate.series import Series, as_series
from artex_scale.read.opening import open_scene, open_scenes, read_headers, with_baseline_read
from artex_scale.read.product import Headers
from artex_scale.read.scene_options import SceneOptions
from artex_scale.read.sources import Source, Stack, scene_name, source_paths

__all__ = [
    "Headers",
    "SceneOptions",
    "Series",
    "Source",
    "Stack",
    "as_series",
    "open_scene",
    "open_scenes",
    "read_headers",
    "scene_name",
    "source_paths",
    "with_baseline_read",
]
