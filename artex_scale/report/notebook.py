"""How models and results show themselves in a notebook."""

from artex_scale.core.legend import to_hex
from artex_scale.report.archive import gallery
from artex_scale.report.html import render
from artex_scale.report.model_facts import ModelFacts
from artex_scale.report.wording import caveats, counted
from artex_scale.scores.tables import Json, rows_of

_MOST_SCENES = 12


def model_html(model: ModelFacts) -> str:
    legend = model.legend
    return _fragment(
        title=f"Model of {len(legend)} classes",
        classes=rows_of({"name": legend.names, "colour": map(to_hex, legend.colours)}),
        facts=model.rows,
        lede=model.basis,
        scores=model.scores,
    )


def scores_html(scores: Json) -> str:
    title = f"Scores on {scores['pixels']:,} pixels"
    return _fragment(title=title, lede=" ".join(caveats(scores)), scores=scores)


def summary_html(summary: Json) -> str:
    """`summary` is what `Summary.to_json` returns."""
    scenes = summary["scenes"]
    failed = sum(each["status"] == "failed" for each in scenes + summary["periods"])
    title = f"{counted(len(scenes), 'scene')}, {failed:,} failed"
    if len(scenes) > _MOST_SCENES:
        title += f"; the {_MOST_SCENES} most doubtful"
    return _fragment(title=title, scenes=gallery(scenes, _MOST_SCENES))


def _fragment(**content: object) -> str:
    return render(__package__, "fragment.html", **content)
