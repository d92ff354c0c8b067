"""Features where there are labels, and nowhere else, kept in a sample of bounded size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from artex_scale.compute.scheduler import Scheduler
from artex_scale.compute.tiles import read_block
from artex_scale.core.settings import Settings
from artex_scale.core.stage import Progress, silent
from artex_scale.core.window import Window
from artex_scale.feature.base import FeatureBlock, Features, cells_around
from artex_scale.feature.presets import sampled_features
from artex_scale.feature.radar import RadarFeatures
from artex_scale.feature.radiometry import (
    RADIUS,
    WIDE_RADIUS,
    Radiometry,
    band_scatter,
    band_weights,
    rounded,
)
from artex_scale.feature.series import SeriesFeatures
from artex_scale.geo.georef import LON_LAT
from artex_scale.labels import LabelBlock, Labels
from artex_scale.labels.base import LabelFile
from artex_scale.model.detail import SURROUND_HALO, surround
from artex_scale.model.training_set import Patch, Samples, TrainingSet, rank_in_class
from artex_scale.scene import Scene
from artex_scale.training.bands import idle_bands
from artex_scale.training.counting import LabelCounts, Site, hash_keys
from artex_scale.vision.resampling import at_pixels

PATCH_VALUES = 8_000_000  # features of cells, in all the patches together
_PATCH_MARGIN = 64
_SMALL_AREA = 88  # pixels across; every site that holds a part of such an area sees all of it
_SCARCE, _GROWTH = 30, 4  # a class with fewer labelled pixels takes in those this near them
_RADIOMETRY_SITES, _RADIOMETRY_MARGIN = 64, 32
_MOST_BACKGROUND_BANDS = 6  # with more, classes are told apart by comparing bands
_FIELD = 8.0  # pixels over which a series is averaged, where no edge is in the way
_SIGNATURE = 8  # the side of the lattice of pixels by which a scene is known


def samples_per_class(n_classes: int) -> int:
    """How many of a class's labelled pixels are kept."""
    return min(6000, 120_000 // n_classes)


class _Visit(NamedTuple):
    site: Site
    block: Window  # which holds all that the features of its patch need
    number: int  # of the scene in the training set
    earlier: int  # keeps its polygons apart from those of a model that is being updated
    firsts: list[int]  # the number of each of its files' first polygon, among those of all scenes
    patch: int  # or -1 if none is wanted


@dataclass(frozen=True)
class Sampler:
    """Visits the sites that `counts` chose. `old` is what a model that is being updated holds."""

    scenes: Sequence[Scene]
    labels: Sequence[Labels]
    counts: LabelCounts
    seed: int
    scheduler: Scheduler
    progress: Progress = silent
    old: TrainingSet | None = None

    def survey(self, settings: Settings) -> tuple[Radiometry, TrainingSet]:
        """The radiometry and the training set of a new model, without the bands that are idle."""
        radiometry = self._radiometry_for(settings)
        training = self.sample(features := sampled_features(settings, radiometry))
        if radiometry.weights and (idle := idle_bands(training, features)):
            radiometry = self._radiometry_for(settings, idle)
            training = self.sample(sampled_features(settings, radiometry))
        return radiometry, training

    def _radiometry_for(self, settings: Settings, idle: Sequence[int] = ()) -> Radiometry:
        """What the features of these settings, or of any that training may choose, need to know."""
        if settings.preset == "paper":
            return self.radiometry
        radiometry = self._measured(self.radiometry.correcting_incidence(), idle)
        if radiometry.steps:
            return replace(radiometry, filling=_FIELD)
        if len(radiometry.used) > _MOST_BACKGROUND_BANDS and not (
            settings.background or settings.adapt
        ):
            return radiometry
        radius = WIDE_RADIUS if radiometry.is_of_sea(self.counts.levels) else RADIUS
        brightest = np.log(self.counts.brightest + 1e-12)
        return replace(radiometry.under(brightest), background="quantiles", radius=radius)

    @property
    def radiometry(self) -> Radiometry:
        """What the classes' levels say of the imagery."""
        levels = self.counts.levels[self.counts.pixels > 0]
        return Radiometry.of(self.scenes[0], levels.mean(axis=0))

    def sample(self, features: Features) -> TrainingSet:
        """The training set of these features."""
        counts, parts, patches = self.counts, list[Samples](), list[Patch]()
        per_class = samples_per_class(len(counts.pixels))
        visits = list(self._visits(features))
        files = {name: i for i, name in enumerate(self.old.label_files if self.old else ())}
        done, total = 0, sum(visit.site.window.size for visit in visits)
        function = partial(_sample, features, self.labels, self.seed, counts.pixels < _SCARCE)
        tasks = [(self.scenes[visit.site.scene], visit.block, visit) for visit in visits]
        results = self.scheduler.map_windows("sample", function, tasks)
        for visit, (samples, names, patch) in zip(visits, results, strict=True):
            indices = np.array([files.setdefault(name, len(files)) for name in names], np.int32)
            parts.append(replace(samples, files=indices[samples.files]))
            if sum(map(len, parts)) > 3 * per_class * len(counts.pixels):
                parts = [Samples.joined(parts, per_class=per_class)]
            patches += [patch] if patch else []
            done += visit.site.window.size
            self.progress("Sampling", done, total)
        scenes, signatures, _ = self._known_scenes
        return TrainingSet(
            Samples.joined(parts, per_class=per_class),
            tuple(patches),
            scenes,
            signatures,
            tuple(files),
            counts.pixels,
            counts.levels,
            counts.exhaustive,
            self._whereabouts(len(scenes)),
        )

    @property
    def places(self) -> list[int]:
        """Each scene's number in the training set. One that a model has seen keeps its own."""
        return self._known_scenes[2]

    @cached_property
    def _known_scenes(self) -> tuple[tuple[str, ...], NDArray[np.float32], list[int]]:
        """The names and signatures of all scenes so far, and the `places` of the present ones."""
        names = list(self.old.scenes) if self.old else []
        signatures = np.full((len(names) + len(self.scenes), _SIGNATURE**2), np.nan, np.float32)
        if self.old and self.old.signatures.shape[1] == _SIGNATURE**2:
            signatures[: len(names)] = self.old.signatures
        middles = [(scene, _middle(scene), None) for scene in self.scenes]
        unmatched, places = list(range(len(names))), []
        found = self.scheduler.map_windows("identify", _signature, middles)
        for scene, own in zip(self.scenes, found, strict=True):
            same = [i for i in unmatched if _is_same(scene.name, own, names[i], signatures[i])]
            if same:
                unmatched.remove(same[0])
            else:
                names.append(scene.name)
            places.append(same[0] if same else len(names) - 1)
            signatures[places[-1]] = own
        return tuple(names), signatures[: len(names)], places

    def _whereabouts(self, count: int) -> NDArray[np.float64]:
        found = np.full((count, 3), np.nan)
        if self.old and self.old.whereabouts is not None:
            found[: len(self.old.scenes)] = self.old.whereabouts
        for scene, place in zip(self.scenes, self.places, strict=True):
            if scene.grid.pixel_size:
                middle = scene.georef.to_world(scene.shape[1] / 2, scene.shape[0] / 2, LON_LAT)
                found[place, :2] = np.ravel(middle).round(2)
            found[place, 2] = scene.day.toordinal() if scene.day else np.nan
        return found

    def _measured(self, radiometry: Radiometry, idle: Sequence[int]) -> Radiometry:
        """With the bands' weights and the typical step, as measured round the labels."""
        sites = self.counts.sites[:_RADIOMETRY_SITES]
        tasks = [(self.scenes[s.scene], self._block(s, _RADIOMETRY_MARGIN), s) for s in sites]
        measure = partial(self.scheduler.map_windows, "measure")
        if len(radiometry.bands) > 1 and not radiometry.steps:
            blocks = [(scene, block, block) for scene, block, _ in tasks]
            scatter = np.sum(list(measure(partial(_scatter, radiometry), blocks)), axis=0)
            radiometry = replace(radiometry, weights=band_weights(scatter, idle))
        features = SeriesFeatures(radiometry) if radiometry.steps else RadarFeatures(radiometry)
        steps = np.concatenate(list(measure(partial(_steps, features, self.labels), tasks)))
        steps = steps[steps > 0]  # saturated areas say nothing of speckle
        return replace(radiometry, typical_step=rounded(np.median(steps) if steps.size else 1))

    def _block(self, site: Site, halo: int) -> Window:
        return site.window.with_halo(halo, self.scenes[site.scene].shape)

    def _visits(self, features: Features) -> Iterator[_Visit]:
        budget = PATCH_VALUES if features.cell > 1 else 0  # features of every pixel are too many
        earlier = int(self.old.pixels.sum()) << 20 if self.old else 0
        firsts = _numbered_together(self.labels)
        for position, site in enumerate(self.counts.sites):
            index = site.scene
            window = cells_around(site.window, _PATCH_MARGIN, self.scenes[index].shape)
            budget -= window.coarsened(features.cell).size * len(features.planes)
            yield _Visit(
                site,
                self._block(site, _PATCH_MARGIN + features.halo),
                self.places[index],
                earlier,
                firsts[index],
                position if budget >= 0 else -1,
            )


def _numbered_together(labels: Sequence[Labels]) -> list[list[int]]:
    """Each scene's `Labels.firsts`, such that a polygon has one number in every scene."""

    def whole(file: LabelFile) -> object:
        return getattr(file, "shapes", file)  # which the parts of a file for each date share

    sizes = {whole(file): len(file) for each in labels for file in each.files}
    firsts = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
    return [[firsts[whole(file)] for file in each.files] for each in labels]


def _middle(scene: Scene) -> Window:
    row, column = (side // 2 for side in scene.shape)
    return Window(row, column, row, column).grown(32).intersection(scene.grid.window)


def _signature(scene: Scene, _: None) -> NDArray[np.float32]:
    values = read_block(scene, _middle(scene))[0, ::_SIGNATURE, ::_SIGNATURE]
    if len(np.unique(values)) <= _SIGNATURE:  # as on nodata, so its name and place must do
        corner = np.nan_to_num(scene.grid.georef.to_world(0, 0), posinf=0).round(6).tolist()
        random = np.random.default_rng([*f"{scene.name}{corner}".encode()])
        return random.random(_SIGNATURE**2, np.float32)
    return np.resize(values, _SIGNATURE**2)


def _is_same(name: str, signature: NDArray, old_name: str, old_signature: NDArray) -> bool:
    """Pixels say whether two scenes are one, if both have some that vary. Otherwise names do."""
    both = ~np.isnan(signature + old_signature)
    if len(np.unique(signature[both])) < _SIGNATURE:
        return name == old_name
    return bool(np.allclose(signature[both], old_signature[both], rtol=0.02))


def _scatter(radiometry: Radiometry, scene: Scene, block: Window) -> NDArray:
    return band_scatter(radiometry, read_block(scene, block))


def _steps(
    features: RadarFeatures | SeriesFeatures, labels: Sequence[Labels], scene: Scene, site: Site
) -> NDArray:
    window = cells_around(site.window, 8, scene.shape)
    block, classes = read_block(scene, window), labels[site.scene].read(scene.grid, window).classes
    labelled = (classes >= 0) & ~np.isnan(block[0])
    return features.squared_steps(block)[:, labelled[::2, ::2]].ravel()


def _sample(
    features: Features,
    labels: Sequence[Labels],
    seed: int,
    scarce: NDArray[np.bool_],
    scene: Scene,
    visit: _Visit,
) -> tuple[Samples, list[str], Patch | None]:
    """A site's samples, the names that their `files` count, and its patch if one is wanted."""
    site, block = visit.site, visit.block
    around = cells_around(site.window, _SMALL_AREA + 1, scene.shape)
    marked, labelled = labels[site.scene].read(scene.grid, around), np.zeros(around.shape, bool)
    inner = site.window.relative_to(around).slices
    labelled[inner] = marked.classes[inner] >= 0
    if scarce.any():
        labelled, marked = _grown(labelled, marked, scarce)

    pixels = read_block(scene, block)
    rows, columns = (np.argwhere(labelled) + around[:2]).T  # in the scene
    has_data = ~np.isnan(pixels[0, rows - block.top, columns - block.left])
    rows, columns = rows[has_data], columns[has_data]
    classes = marked.classes[rows - around.top, columns - around.left].astype(np.int32)
    draws = hash_keys(seed, visit.number, rows, columns)
    order = np.argsort(draws)
    order = order[rank_in_class(classes[order]) < samples_per_class(len(scarce))]
    rows, columns = rows[order], columns[order]

    margin = _PATCH_MARGIN if visit.patch >= 0 else _GROWTH + SURROUND_HALO
    window = cells_around(site.window, margin, scene.shape)
    found = features(pixels, window.relative_to(block))
    places = rows - window.top, columns - window.left
    in_marked = rows - around.top, columns - around.left
    if marked.groups is None:
        numbers = np.full(len(rows), -1, np.int32)
        regions = _area_keys(marked.classes, *in_marked, visit, around)
    else:
        numbers = marked.groups[in_marked]
        regions = _polygon_keys(labels[site.scene], numbers, visit)
    polygons, of_polygon = np.unique(numbers, return_inverse=True)
    origins = [labels[site.scene].origin(number) for number in polygons.tolist()]
    samples = Samples(
        at_pixels(found.values, *places, step=features.cell, valid=found.valid),
        _fine(found, *places),
        classes[order],
        draws[order],
        np.full(len(rows), visit.number, np.int32),
        rows.astype(np.int32),
        columns.astype(np.int32),
        regions,
        of_polygon.astype(np.int32),
        numbers,
        np.array([-1 if fid is None else fid for _, fid in origins], np.int64)[of_polygon],
        np.full(len(rows), visit.patch, np.int32),
    )
    patch = Patch.of(found, window.top, window.left) if visit.patch >= 0 else None
    return samples, [PurePosixPath(source).name for source, _ in origins], patch


def _grown(
    labelled: NDArray[np.bool_], labels: LabelBlock, scarce: NDArray[np.bool_]
) -> tuple[NDArray[np.bool_], LabelBlock]:
    """A few points show nothing of their class's spread, so the pixels round them stand in."""
    seeds = labelled & scarce[labels.classes]
    if not seeds.any():
        return labelled, labels
    distances, nearest = ndimage.distance_transform_edt(~seeds, return_indices=True)
    new = (distances <= _GROWTH) & (labels.classes < 0)
    classes, groups = labels.classes, labels.groups
    groups = None if groups is None else np.where(new, groups[*nearest], groups)
    return labelled | new, LabelBlock(np.where(new, classes[*nearest], classes), groups)


def _fine(found: FeatureBlock, rows: NDArray, columns: NDArray) -> NDArray[np.float32]:
    if found.fine is None:
        return np.empty((len(rows), 0), np.float32)
    return np.concatenate([found.fine, surround(found)])[:, rows // 2, columns // 2].T.copy()


def _polygon_keys(labels: Labels, numbers: NDArray, visit: _Visit) -> NDArray[np.uint64]:
    """A key that each polygon has in every scene that it serves."""
    files = np.searchsorted(labels.firsts, numbers, "right") - 1
    return hash_keys(visit.earlier, numbers + np.subtract(visit.firsts, labels.firsts)[files])


def _area_keys(
    raster: NDArray, rows: NDArray, columns: NDArray, visit: _Visit, block: Window
) -> NDArray[np.uint64]:
    """A key that each pixel's area of a label raster has in every block that sees it."""
    regions = np.zeros(len(rows), np.uint64)
    classes = raster[rows, columns]
    for c in np.unique(classes):
        areas, count = ndimage.label(raster == c)
        keys = np.zeros(count + 1, np.uint64)
        found = areas[rows, columns]
        boxes = ndimage.find_objects(areas)
        corners = np.array([(down.start, across.start) for down, across in boxes])
        sides = np.array([max(areas[box].shape) for box in boxes])
        keys[1:] = hash_keys(visit.number, c, block.top + corners[:, 0], block.left + corners[:, 1])
        keys[1:][sides > _SMALL_AREA] = 0
        regions[classes == c] = keys[found[classes == c]]
    return regions
