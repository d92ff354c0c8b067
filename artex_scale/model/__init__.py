"""A trained model: all that is needed to repeat the processing, and to learn more later."""

import os

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import Location, redact
from artex_scale.model.artex import ArtexModel
from artex_scale.model.base import Model
from artex_scale.model.caelli import CaelliModel
from artex_scale.model.file import read_model_file
from artex_scale.model.migration import from_format_1, from_format_2, mended, with_extrapolation
from artex_scale.model.schema import restore

__all__ = ["ArtexModel", "CaelliModel", "Model", "load_model"]

_KINDS = {model.kind: model for model in (ArtexModel, CaelliModel)}


def load_model(source: Location | Model) -> Model:
    """Open a model file, from a disk or a URL. Nothing in it is ever run."""
    if isinstance(source, Model):
        return source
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
