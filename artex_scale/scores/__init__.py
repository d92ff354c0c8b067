"""How good a map is: arithmetic on counts, with no files and no pixels."""

from artex_scale.scores.areas import AreaEstimates, Estimate, estimate_areas, undersampled
from artex_scale.scores.confusion import Confusion
from artex_scale.scores.reliability import Reliability

__all__ = [
    "AreaEstimates",
    "Confusion",
    "Estimate",
    "Reliability",
    "estimate_areas",
    "undersampled",
]
