"""A trained model: all that is needed to repeat the processing, and to learn more later."""

import os
from pathlib import Path

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import Location, redact
from artex_scale.model.artex import ArtexModel
from artex_scale.model.base import Model
from artex_scale.model.caelli import CaelliModel
from artex_scale.model.file import read_model_file
from artex_scale.model.migration import from_format_1, from_format_2, mended, with_extrapolation
from artex_scale.model.schema import restore
from artex_scale.model.water import FILE, NAME, WaterModel

__all__ = ["ArtexModel", "CaelliModel", "Model", "is_built_in", "load_model"]

_KINDS = {model.kind: model for model in (ArtexModel, CaelliModel, WaterModel)}


def load_model(source: Location | Model, *, baseline: bool = False) -> Model:
    """Open a model file, from a disk or a URL. Nothing in it is ever run.

    `"water"` is the built-in model, unless a file has that name. It has more classes if it is to be
    given a `baseline`.
    """
    model = source if isinstance(source, Model) else _read(FILE if is_built_in(source) else source)
    return model.with_baseline(baseline) if isinstance(model, WaterModel) else model


def is_built_in(source: object) -> bool:
    return isinstance(source, str) and source == NAME and not Path(source).is_file()


def _read(source: Location) -> Model:
    if not isinstance(source, str | os.PathLike):
        raise ArtexError(f"A {type(source).__name__} is no model: give one that artex trained.")
    header, arrays, version = read_model_file(source)
    try:
        if header["kind"] not in _KINDS:
            raise ValueError("it is of an unknown kind")
        for migrate in (from_format_1, from_format_2)[version - 1 :]:
            header = migrate(header, arrays)
        model: Model = restore(_KINDS[header["kind"]], header, arrays)
        if version < 3 and isinstance(model, ArtexModel) and model.settings.preset == "default":
            model = mended(with_extrapolation(model) if version == 1 else model)
        return model
    except (ArtexError, LookupError, TypeError, ValueError) as error:
        raise ArtexError(
            f"The model {redact(source)} is damaged ({str(error).rstrip('.')}): "
            "copy it again or train it anew."
        ) from None
