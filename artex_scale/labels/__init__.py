"""Labels as users have them, brought to a scene's own pixels and to one legend."""

from artex_scale.labels.base import LabelBlock, Labels, LabelSources
from artex_scale.labels.files import open_labels
from artex_scale.labels.finding import label_files
from artex_scale.labels.pairing import day_of, pair_headers, require_alike, scenes_of_date
from artex_scale.labels.problems import Problem, report_problems

__all__ = [
    "LabelBlock",
    "LabelSources",
    "Labels",
    "Problem",
    "day_of",
    "label_files",
    "open_labels",
    "pair_headers",
    "report_problems",
    "require_alike",
    "scenes_of_date",
]
