"""Scenes from files, products and arrays."""

from artex_scale.io.scenes.extras import OutsideAreaError
from artex_scale.io.scenes.opening import open_scene, scene_from_array, source_fingerprint
from artex_scale.io.scenes.options import SceneOptions
from artex_scale.io.scenes.sources import (
    Source,
    Stack,
    group_scenes,
    is_product,
    scene_name,
    source_paths,
)

__all__ = [
    "OutsideAreaError",
    "SceneOptions",
    "Source",
    "Stack",
    "group_scenes",
    "is_product",
    "open_scene",
    "scene_from_array",
    "scene_name",
    "source_fingerprint",
    "source_paths",
]
