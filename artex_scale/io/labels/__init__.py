"""Labels as users have them, brought to a scene's own pixels and to one legend."""

from artex_scale.io.labels.base import Frame, LabelBlock, Labels, LabelSource, Problem, Unlabelled
from artex_scale.io.labels.pairing import is_vector_file, open_labels, pair_labels, report_problems

__all__ = [
    "Frame",
    "LabelBlock",
    "LabelSource",
    "Labels",
    "Problem",
    "Unlabelled",
    "is_vector_file",
    "open_labels",
    "pair_labels",
    "report_problems",
]
