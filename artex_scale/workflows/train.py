"""Learn a model from scenes and labels."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Unpack

from dask.system import CPU_COUNT

from artex_scale.compute.scheduler import open_scheduler
from artex_scale.core.arguments import command
from artex_scale.core.errors import ArtexError
from artex_scale.core.legend import Legend
from artex_scale.core.locations import Location
from artex_scale.core.options import (
    PairingOptions,
    ReadOptions,
    TrainOptions,
    checked,
    declared,
    pick,
)
from artex_scale.core.settings import (
    SETTINGS,
    CaelliOptions,
    CaelliSettings,
    Settings,
    TrainKeywords,
)
from artex_scale.core.stage import Progress, silent
from artex_scale.feature.presets import sampled_features
from artex_scale.labels import Labels, LabelSources, label_files, report_problems
from artex_scale.model import ArtexModel, Model, load_model
from artex_scale.model.file import MODEL
from artex_scale.read import SceneOptions, Source
from artex_scale.read.find import find_scenes
from artex_scale.read.opening import expectation_of
from artex_scale.report.html import REPORT
from artex_scale.scene import Scene
from artex_scale.storage.publish import check_outputs
from artex_scale.training.caelli import learn_caelli
from artex_scale.training.counting import LabelCounts, count_labels
from artex_scale.training.fitting import learn_artex
from artex_scale.training.labelled import open_labelled
from artex_scale.training.recipe import Recipe
from artex_scale.training.sampling import Sampler
from artex_scale.training.updating import merge

_FEATURE_SETTINGS = ("scales", "invariant", "brightness", "resolution")
_NOT_OF_SERIES = ("scales", "invariant", "brightness", "background", "adapt", "detail")


@command
def train(
    scenes: Source,
    labels: LabelSources,
    output: Location | None = None,
    *,
    progress: Progress = silent,
    **given: Unpack[TrainKeywords],
) -> Model:
    """Learn the classes of `labels` in `scenes`, and return the model.

    It is saved to `output` if that is given. Scenes are as for `classify`, and the keywords are the
    options of `artex train`. Those that are settings of the model fix what training would otherwise
    choose. Samples come from a fixed grid, so `chunk` is accepted and changes nothing.
    """
    options = checked(TrainKeywords, given)
    fixed = {n: value for n, value in options.items() if n in SETTINGS and value is not None}
    old = _model_to_update(options["update"])
    opened, paired = open_labelled(
        find_scenes(scenes),
        labels,
        SceneOptions(**pick(ReadOptions, options)),
        expects=old.expects if old else None,
        known=old.legend if old else None,
        series=options["series"],
        **pick(PairingOptions, options),
    )
    inputs = [options["update"], *(path for s in opened for path in s.paths), *label_files(labels)]
    check_outputs([(output, MODEL), (options["report"], REPORT)], inputs)
    settings = _starting_settings(options, fixed, old, opened[0])
    priors = _priors(options["priors"], fixed, old, paired[0].legend)

    with open_scheduler(options["workers"], options["scheduler"]) as scheduler:
        report_problems(opened, paired, partial(scheduler.map_windows, "check-labels"))
        counts = count_labels(opened, paired, options["seed"], scheduler, progress)
        _require_classes(counts, opened, paired, old)
        earlier = old.training if old else None
        sampler = Sampler(opened, paired, counts, options["seed"], scheduler, progress, earlier)
        expects = old.expects if old else expectation_of(opened[0])
        model: Model
        if isinstance(settings, CaelliSettings):
            model = learn_caelli(sampler, settings, expects)
        else:
            if old and earlier:
                radiometry = old.radiometry
                added = sampler.sample(sampled_features(settings, radiometry))
                training, legend = merge(earlier, old.legend, added, sampler)
            else:
                (radiometry, training), legend = sampler.survey(settings), paired[0].legend
            start = Recipe.of(
                training,
                settings,
                radiometry,
                fixed={*fixed, *(old.fixed if old else ())},
                priors=[priors[code] for code in legend.codes] if priors else None,
                seed=options["seed"],
            )
            local = scheduler if scheduler.is_local else None  # the samples are small, and are here
            with open_scheduler(options["workers"] or CPU_COUNT, local) as here:
                model = learn_artex(training, start, legend, expects, here)
        result = model.without_samples() if options["no_samples"] else model
        if output is not None:
            result.save(output)
        if options["report"] is not None:
            from artex_scale.report.training import report_training

            given_as = dict(zip(sampler.places, zip(opened, paired, strict=True), strict=True))
            report_training(options["report"], model, given_as, scheduler, progress)
    return result


def _model_to_update(source: Location | Model | None) -> ArtexModel | None:
    old = None if source is None else load_model(source)
    if not isinstance(old, ArtexModel | None):
        raise ArtexError(f"The {old.kind} model takes no update: train afresh with all the labels.")
    if old and not old.training:
        raise ArtexError(
            "The model to update was saved without its samples: update one that has them, "
            "or train afresh with all the labels."
        )
    return old


def _starting_settings(
    options: TrainOptions, fixed: Mapping[str, object], old: ArtexModel | None, scene: Scene
) -> Settings | CaelliSettings:
    preset, of_caelli = options["preset"], declared(CaelliOptions)
    if preset == "caelli":
        others = {"update": old, "priors": options["priors"], "layers": scene.layers}
        if foreign := [name for name in fixed if name not in of_caelli] + [
            name for name, value in others.items() if value
        ]:
            raise ArtexError(
                f"The caelli preset takes no {' or '.join(foreign)}: "
                f"train it afresh with only {', '.join(of_caelli)}, or use another preset."
            )
        return CaelliSettings().changed(fixed)
    if misplaced := [name for name in fixed if name in of_caelli]:
        raise ArtexError(f"Only Caelli's model has {misplaced[0]!r}: add --preset caelli.")
    foreign = [name for name in _NOT_OF_SERIES if name in fixed]
    if foreign and scene.season and (old.settings.preset if old else preset) != "paper":
        raise ArtexError(f"A series is learned from levels alone: leave out {foreign[0]!r}.")
    if old is None:
        return Settings.of(preset or "default", grey=scene.units == "grey").changed(fixed)

    kept = {name: getattr(old.settings, name) for name in old.fixed if name != "priors"}
    start = Settings.of(old.settings.preset, grey=scene.units == "grey").changed({**kept, **fixed})
    changed = ["preset"] if preset not in (None, start.preset) else []
    if start.preset == "paper":  # whose samples hold only the features that it uses
        changed += [n for n in _FEATURE_SETTINGS if getattr(start, n) != getattr(old.settings, n)]
    changed += ["background"] * (start.background and not old.radiometry.background)
    changed += ["adapt setting"] * (start.adapt and old.radiometry.background != "quantiles")
    if changed:
        raise ArtexError(
            f"An update cannot change the {', '.join(changed)} of this model: "
            "leave that out, or train a new model."
        )
    return start


def _priors(
    given: Mapping[str, float] | None,
    fixed: Mapping[str, object],
    old: ArtexModel | None,
    legend: Legend,
) -> dict[int, float] | None:
    """The weights that the user gave the classes, now or in earlier training, by code."""
    if given is None and old and "priors" in old.fixed:
        given = dict(zip(old.legend.names, old.classifier.priors, strict=True))
    if given is None:
        return None
    if "prior_strength" in fixed:
        raise ArtexError("Priors that you give are used as they are: leave out their strength.")
    by_name = {str(name).strip().casefold(): weight for name, weight in given.items()}
    weights = [by_name.get(name.casefold(), math.nan) for name in legend.names]
    if len(by_name) != len(legend) or not all(0 < weight < math.inf for weight in weights):
        raise ArtexError(
            "The priors, given now or in earlier training, do not fit the classes: "
            f"give --prior with a positive weight for each of {', '.join(legend.names)}."
        )
    return dict(zip(legend.codes, weights, strict=True))


def _require_classes(
    counts: LabelCounts, scenes: Sequence[Scene], labels: Sequence[Labels], old: ArtexModel | None
) -> None:
    source, legend = labels[0].source, labels[0].legend
    where = scenes[0].source if len(scenes) == 1 else f"any of the {len(scenes)} scenes"
    if any(scene.masks or scene.area.shape != scene.shape for scene in scenes):
        where += ", within --bbox and outside --mask,"
    if not counts.pixels.any():
        raise ArtexError(
            f"No label of {source} falls on a pixel with data in {where.rstrip(',')}: "
            "check that they cover the same place and that their CRS is right."
        )
    known = old.legend.codes if old else ()
    classes = zip(legend.codes, legend.names, counts.pixels, strict=True)
    if empty := [name for code, name, pixels in classes if not pixels and code not in known]:
        raise ArtexError(
            f"No pixel with data in {where} is labelled {' or '.join(map(repr, empty))} "
            f"in {source}: label some, or remove the class."
        )
    if len(legend) < 2:
        raise ArtexError(
            f"{source} has only the class {legend.names[0]!r}: label at least one other, "
            "such as the background."
        )
