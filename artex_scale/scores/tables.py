"""Scores as plain data, for JSON, spreadsheets and reports. What is undefined is `None`."""

import csv
import io
import math
from collections.abc import Iterable
from typing import Any

from artex_scale.core.legend import Legend, to_hex
from artex_scale.scores.accuracy import Confusion, Reliability

#: An object of JSON.
Json = dict[str, Any]


def plain(value: Any) -> Any:
    """A NumPy number as a Python one, and NaN as `None`."""
    number = value.item() if hasattr(value, "item") else value
    return None if isinstance(number, float) and not math.isfinite(number) else number


def overall_scores(confusion: Confusion) -> Json:
    return {
        "pixels": plain(confusion.counts.sum()),
        "accuracy": plain(1 - confusion.error),
        "error": plain(confusion.error),
        "balanced_error": plain(confusion.balanced_error),
        "mean_iou": plain(confusion.mean_iou),
        "mean_f1": plain(confusion.mean_f1),
        "kappa": plain(confusion.kappa),
    }


def describe_scores(
    confusion: Confusion, legend: Legend, reliability: Reliability | None = None
) -> Json:
    """Every score of a confusion matrix, with its classes and axes named."""
    columns = {
        "code": legend.codes,
        "name": legend.names,
        "colour": map(to_hex, legend.colours),
        "labelled": confusion.labelled,
        "mapped": confusion.mapped,
        "users_accuracy": confusion.users_accuracy,
        "producers_accuracy": confusion.producers_accuracy,
        "f1": confusion.f1,
        "iou": confusion.iou,
    }
    bins = reliability and {
        "pixels": reliability.pixels,
        "confidence": reliability.confidence,
        "accuracy": reliability.accuracy,
    }
    return overall_scores(confusion) | {
        "calibration_error": reliability and plain(reliability.calibration_error),
        "classes": rows_of(columns),
        "confusion": {
            "rows": "labelled as",
            "columns": "mapped as",
            "names": list(legend.names),
            "counts": confusion.counts.tolist(),
        },
        "reliability": bins and [row for row in rows_of(bins) if row["pixels"]],
    }


def rows_of(columns: Json) -> list[Json]:
    rows = zip(*columns.values(), strict=True)
    return [dict(zip(columns, map(plain, row), strict=True)) for row in rows]


def to_csv(rows: Iterable[Iterable[object]]) -> bytes:
    """UTF-8 with the mark that Excel needs for accents. No text in it can act as a formula."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_inert, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")


def _inert(value: object) -> object:
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
