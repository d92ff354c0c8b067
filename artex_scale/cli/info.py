"""`artex info`."""

import json
import math
from collections.abc import Iterator
from typing import Any

import click

from artex_scale.cli.flags import flags, json_flag
from artex_scale.core.errors import EXPECTED, sentence
from artex_scale.core.options import InfoOptions

Line = tuple[str, str]


@click.command()
@click.argument("sources", metavar="SCENE|LABELS|MODEL...", nargs=-1, required=True)
@flags(InfoOptions)
@json_flag
def info(sources: tuple[str, ...], model: str | None, as_json: bool, **options: Any) -> None:
    """Show what was understood of scenes, labels or a model.

    Given a model and scenes, it says whether each suits the model, and fails if one does not.
    Given labels and scenes, it says which labels serve each scene, and why.
    """
    from artex_scale.read import as_series
    from artex_scale.read.find import find_rasters
    from artex_scale.workflows.info import info, kind_of, pairing

    kinds = {source: kind_of(source) for source in sources}
    scenes = [source for source in sources if kinds[source] == "scene"]
    model = model or next((source for source in sources if kinds[source] == "model"), None)
    rasters = find_rasters(scenes) if scenes else []
    if rasters and model and info(model)["expects"]["season"]:
        rasters = as_series(rasters)
    items = [s for s in sources if s not in scenes] + rasters
    found, failures = [], []
    for item in items:
        try:
            found.append(info(item, model=model, **options))
        except EXPECTED as error:
            failures.append(sentence(error))
    scene_facts = [facts for facts in found if facts["kind"] == "scene"]
    if scene_facts and not failures and any(facts["kind"] == "labels" for facts in found):
        pairs = list(zip(items, found, strict=True))
        given = ([i for i, facts in pairs if facts["kind"] == k] for k in ("scene", "labels"))
        try:
            served = pairing(*given, **options)
        except EXPECTED as error:
            served = [[sentence(error)]] * len(scene_facts)
        for facts, reasons in zip(scene_facts, served, strict=True):
            facts["labels"] = reasons or ["none"]
    if found and as_json:
        click.echo(json.dumps(found[0] if len(items) == 1 else found, indent=2))
    elif found:
        click.echo("\n\n".join("\n".join(describe(facts)) for facts in found))
    if failures := failures + [facts["objection"] for facts in found if "objection" in facts]:
        raise click.ClickException("\n".join(failures))


def describe(facts: dict[str, Any]) -> Iterator[str]:
    yield f"{facts['source']}: {facts['kind']}"
    tell = {"scene": _scene, "labels": _labels, "model": _model}[facts["kind"]]
    lines = [(name, text) for name, text in tell(facts) if text]
    width = max(len(name) for name, _ in lines)
    yield from (f"  {name:{width}}  {text}" for name, text in lines)


def _scene(facts: dict[str, Any]) -> Iterator[Line]:
    yield "bands", ", ".join(facts["bands"])
    yield "units", facts["reading"]
    yield "layers", ", ".join(facts["layers"])
    yield "for --layer", ", ".join(facts["spare_layers"])
    if dates := facts["dates"]:
        yield "dates", f"{len(dates)}: {', '.join(dates)}"
    else:
        yield "date", facts["date"]
        yield "time", "" if str(facts["time"]).endswith("T00:00:00Z") else facts["time"]
        yield "orbit", ", ".join(str(facts[key]) for key in ("orbit", "direction") if facts[key])
    yield from _grid(facts)
    top, left, bottom, right = facts["area"]
    if [bottom - top, right - left] != facts["shape"]:
        yield "area", f"rows {top:,} to {bottom:,}, columns {left:,} to {right:,}"
    yield "nodata", f"{facts['nodata_share']:.0%} of a sample"
    for name, (low, median, high) in facts["levels"].items():
        unit = " dB" if name in facts["bands"] and facts["units"] != "grey" else ""
        yield name, f"median {median:g}{unit}, nine tenths from {low:g} to {high:g}"
    for number, guess in enumerate(facts["guesses"]):
        yield "" if number else "inferred", f"{guess['finding']}: {guess['reason']}"
    for number, reason in enumerate(facts.get("labels", ())):
        yield "" if number else "labels", reason
    yield "as labels", facts.get("as_labels", "")
    if "suits_model" in facts:
        yield "suits the model", "yes" if facts["suits_model"] else "no"


def _grid(facts: dict[str, Any]) -> Iterator[Line]:
    size = f", of {facts['pixel_size']:.3g} m" if facts["pixel_size"] else ""
    yield "size", "{:,} rows × {:,} columns".format(*facts["shape"]) + size
    crs = facts["crs"] or "no CRS"
    if "control_points" in facts:
        yield "grid", f"radar geometry, with {facts['control_points']} control points in {crs}"
        yield "", "Without a DEM (--dem), positions in hills are off by hundreds of metres."
    else:
        yield "grid", f"affine, in {crs}" if "transform" in facts else "not georeferenced"
    if facts["bounds"]:
        yield "bounds", ",".join(map(str, facts["bounds"])) + " (west, south, east, north)"


def _classes(facts: dict[str, Any]) -> Iterator[Line]:
    for entry in facts["classes"]:
        counts = [f"({unit}: {entry[unit]:,})" for unit in entry if unit not in ("code", "name")]
        yield f"class {entry['code']}", " ".join([entry["name"], *counts])


def _labels(facts: dict[str, Any]) -> Iterator[Line]:
    yield from _grid(facts) if "shape" in facts else [("CRS", facts["crs"] or "none")]
    yield from _classes(facts)
    yield "dates", _plain(facts.get("dates", []))
    yield "without a class", str(facts.get("without_class") or "")


def _model(facts: dict[str, Any]) -> Iterator[Line]:
    expects = facts["expects"]
    yield "bands", ", ".join(expects["bands"])
    if steps := expects["season"]:
        yield "season", f"{len(steps)} steps from {steps[0]} to {steps[-1]}"
    yield "baseline", "needs --baseline" * expects["baseline"]
    yield "units", expects["units"]
    yield "layers", ", ".join(expects["layers"])
    yield "masks", ", ".join(mask["source"] for mask in expects["masks"])
    yield "pixel size", expects["pixel_size"] and f"{expects['pixel_size']:.3g} m"
    yield "backscatter", expects["dem"] and expects["backscatter"]
    yield "--dem", expects["dem"]
    if expects["units"] != "grey":
        for band, levels in zip(expects["bands"], expects["level_range"] or (), strict=False):
            low, high = (20 * math.log10(max(level, 1e-10)) for level in levels)
            yield band, f"classes from {low:.1f} to {high:.1f} dB"
    yield from _classes(facts)
    for name, value in facts.items():
        if name not in ("kind", "source", "classes", "expects"):
            yield name.replace("_", " "), _plain(value)


def _plain(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}={item}" for name, item in value.items())
    if isinstance(value, list):
        more = [f"and {len(value) - 12} more"] if len(value) > 12 else []
        return ", ".join(map(str, value[:12] + more))
    return str(value)
