"""What was understood of a scene, a label file or a model."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Unpack, cast

import numpy as np
from rasterio.crs import CRS

from artex_scale.core.arguments import command
from artex_scale.core.errors import EXPECTED, ArtexError
from artex_scale.core.legend import Legend
from artex_scale.core.locations import Location, file_name, redact
from artex_scale.core.options import InfoOptions, LabelOptions, ReadOptions, checked, pick
from artex_scale.core.window import Shape
from artex_scale.geo.georef import LON_LAT, AffineGrid, ControlPoints, Georef
from artex_scale.labels import Labels, LabelSources, open_labels, pair_headers
from artex_scale.labels.raster import LabelRaster
from artex_scale.model import Model, is_built_in, load_model
from artex_scale.model.file import is_model_file
from artex_scale.read import SceneOptions, open_scene
from artex_scale.read.formats.containers import members_of
from artex_scale.read.infer.sample import sample, sample_of
from artex_scale.read.names import polarisation
from artex_scale.read.sources import Source, is_location, is_vector
from artex_scale.scene import Scene
from artex_scale.scene.expectation import Expectation
from artex_scale.scene.times import iso
from artex_scale.scene.units import DARK
from artex_scale.scores.tables import Json, rows_of
from artex_scale.storage.files import read_bytes

_FEW_VALUES = 32


@command
def info(source: Source | Model, **given: Unpack[InfoOptions]) -> Json:
    """Facts that JSON can hold. Their `kind` is "scene", "labels" or "model".

    With a `model`, a scene is read as that model would read it, and `suits_model` is true, or else
    `objection` says why it is not.
    """
    asked = checked(InfoOptions, given)
    kind, model, labelling = kind_of(source), asked["model"], pick(LabelOptions, asked)
    if kind == "model":
        return _model_facts(cast(Location | Model, source))
    source = cast(Source, source)
    if kind == "labels":
        return _label_facts(open_labels(source, **labelling))
    options = SceneOptions(**pick(ReadOptions, asked))
    as_it_is = replace(options, dem=options.dem or "none")  # relief is no reason to say nothing
    if model is None:
        scene = open_scene(source, as_it_is)
        return _as_labels(source, scene, labelling) or _scene_facts(scene)
    expects = load_model(model, baseline=bool(options.baseline)).expects
    try:
        return _scene_facts(open_scene(source, options, expects=expects)) | {"suits_model": True}
    except ArtexError as error:
        verdict = {"suits_model": False, "objection": str(error)}
        return _scene_facts(open_scene(source, as_it_is)) | verdict


def kind_of(source: object) -> str:
    """Judged from its name and first bytes, so a label raster counts as a scene here."""
    if isinstance(source, Model) or is_built_in(source):
        return "model"
    if is_location(source):
        name = file_name(source).lower()
        if name.endswith(".artex") or is_model_file(source):
            return "model"
        with suppress(*EXPECTED):  # opening it will say what is wrong
            if name.endswith(".zip"):  # a product or a shapefile
                members = (member.lower() for member in members_of(str(source)))
                is_product = any(each.endswith((".safe", ".tif", ".tiff")) for each in members)
                return "scene" if is_product else "labels"
            if name.endswith(".json") and b'"stac_version"' in read_bytes(source):
                return "scene"
    return "labels" if is_vector(source) else "scene"


def _scene_facts(scene: Scene) -> Json:
    last = scene.on(-1)
    planes = last.interpret(sample_of(last, last.channels + last.masks))
    valid = np.isfinite(planes[0])
    values = planes[:, valid]
    if scene.units != "grey":
        bands = values[: len(scene.bands)]
        bands[:] = 20 * np.log10(np.maximum(bands, DARK))
    names = scene.bands + scene.layers
    return {
        "kind": "scene",
        "source": scene.source,
        "name": scene.name,
        "time": scene.time and iso(scene.time),
        "date": scene.day and str(scene.day),
        "orbit": scene.orbit.number,
        "direction": scene.orbit.direction,
        "dates": [str(each.day or "undated") for each in scene.each_date() if scene.is_cube],
        "bands": list(scene.bands),
        "layers": list(scene.layers),
        "spare_layers": list(scene.spare_layers),
        "units": scene.units,
        "reading": scene.reading,
        "guesses": [guess._asdict() for guess in scene.guesses],
        "area": list(scene.area),
        "nodata_share": round(float(1 - valid.mean()), 3),
        # The 5th, 50th and 95th percentiles, in dB for radar bands.
        "levels": {
            name: np.percentile(plane.astype(float), [5, 50, 95]).round(1).tolist()
            for name, plane in zip(names, values, strict=True)
            if plane.size
        },
        **_grid_facts(scene.georef, scene.shape),
    }


def _grid_facts(georef: Georef, shape: Shape) -> Json:
    facts: Json = {"shape": list(shape), "crs": _crs_name(georef.crs)}
    facts |= {"pixel_size": georef.pixel_size(shape), "bounds": None}
    if isinstance(georef, AffineGrid):
        facts["transform"] = list(georef.transform[:6])
    if isinstance(georef, ControlPoints):
        facts["control_points"] = len(georef.points)
    if facts["pixel_size"]:
        rows, cols = (np.linspace(0, length, 9) for length in shape)
        lon, lat = georef.to_world(*np.meshgrid(cols, rows), LON_LAT)
        middle = lon[4, 4]
        east_of = (lon - middle + 180) % 360 - 180  # a scene may lie across 180°
        west, east = (middle + np.array([east_of.min(), east_of.max()]) + 180) % 360 - 180
        facts["bounds"] = np.round([west, lat.min(), east, lat.max()], 5).tolist()
    return facts


def _crs_name(crs: CRS | None) -> str | None:
    return (crs.to_string() if crs.to_authority() else crs.to_proj4()) if crs else None


def _as_labels(source: Source, scene: Scene, labelling: LabelOptions) -> Json | None:
    """A raster with a few whole numbers, or with a band that --field names, is labels or a map."""
    if len(scene.channels) > 3 and not labelling["field"]:
        return None
    values = np.unique(sample(scene.channels, scene.grid.window))
    values = values[np.isfinite(values)]
    is_classes = len(values) <= _FEW_VALUES and not (values % 1).any()
    if any(map(polarisation, scene.bands)) or not (is_classes or labelling["field"]):
        return None
    try:
        return _label_facts(open_labels(source, **labelling))
    except ArtexError as error:
        return _scene_facts(scene) | {"as_labels": str(error)}


def _label_facts(labels: Labels) -> Json:
    """Rasters are read through. The grid or the CRS is that of the first file."""
    counts: dict[str, Counter[int]] = defaultdict(Counter)
    unclassed, dates, place = 0, set[str](), {}
    for file in reversed(labels.files):
        own = Labels((file,), labels.legend)
        if isinstance(file, LabelRaster):
            place = _grid_facts((grid := file.raster.grid).georef, grid.shape)
            for strip in file.raster.strips():
                found = np.bincount(own.read(grid, strip).classes.ravel() + 1)
                counts["pixels"].update(dict(enumerate(found[1:].tolist())))
            continue
        indices = own.indices[0][file.positions[file.positions >= 0]].tolist()
        counts["points" if file.are_points else "polygons"].update(indices)
        unclassed += len(file) - len(indices)
        try:
            dates.update(map(str, file.periods(()).distinct()))
        except ArtexError as error:
            dates.add(f"unclear: {error}")
        place = {
            "without_class": unclassed,
            "crs": _crs_name(file.shapes.crs),
            "dates": sorted(dates),
        }
    columns = {unit: [each[i] for i in range(len(labels.legend))] for unit, each in counts.items()}
    classes = _classes(labels.legend, columns)
    return {"kind": "labels", "source": labels.source, "classes": classes} | place


def pairing(
    scenes: Sequence[Source], labels: LabelSources, **given: Unpack[InfoOptions]
) -> list[list[str]]:
    """For each scene, the label files that would serve it, and why."""
    asked = checked(InfoOptions, given)
    options = SceneOptions(**pick(ReadOptions, asked))
    options = replace(options, dem=options.dem or "none")
    opened = [open_scene(scene, options).each_date() for scene in scenes]
    dates = [date for each in opened for date in each]
    served = zip(*pair_headers(dates, labels, **pick(LabelOptions, asked)), strict=True)
    reasons = {id(date): zip(own.files, own.reasons, strict=True) for date, own in served}
    return [
        list({f"{f.source}: {why}": 0 for date in each for f, why in reasons.get(id(date), ())})
        for each in opened
    ]


def _classes(legend: Legend, counts: Mapping[str, Sequence[int]]) -> list[Json]:
    return rows_of({"code": legend.codes, "name": legend.names, **counts})


def _expected(expects: Expectation) -> Json:
    """What a model needs of each scene. For a series, the dates of its steps say the rest."""
    is_composite = expects.season or expects.has_baseline
    return asdict(expects.of_one_date() if is_composite else expects) | {
        "season": expects.season and list(map(str, expects.season.dates)),
        "baseline": expects.has_baseline,
    }


def _model_facts(source: Location | Model) -> Json:
    model = load_model(source)
    facts = model.describe()
    pixels = facts.pop("labelled_pixels", None)
    classes = _classes(model.legend, {"pixels": pixels} if pixels else {})
    head = {"kind": "model", "source": redact(source) if is_location(source) else "the model"}
    return head | facts | {"classes": classes, "expects": _expected(model.expects)}
