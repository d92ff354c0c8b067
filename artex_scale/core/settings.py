"""The settings of a model, each declared once for the command line, pipeline files and Python.

The default and paper presets are two sets of values for one pipeline.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Annotated, Literal, Self

import click

from artex_scale.core.errors import ArtexError
from artex_scale.core.options import Option, Parsed, number, one_of, whole

SCALES = (1, 2, 4, 8)


def _scales(given: str | Iterable[int]) -> tuple[int, ...]:
    if isinstance(given, str):
        given = () if given.lower() == "none" else map(int, given.split(","))
    if not (scales := set(given)) <= set(SCALES):
        raise ValueError
    return tuple(sorted(map(int, scales)))


def _switch(help: str, flag: str) -> Option:
    return Option(help, click.BOOL, flag=flag)


def _distance(help: str, most: float) -> Option:
    return Option(help, number(0, most), "PIXELS")


@dataclass(frozen=True)
class _Checked:
    """Settings whose values pass the checks that their annotations declare."""

    def __post_init__(self) -> None:
        for name, option in options_of(type(self)).items():
            try:
                object.__setattr__(self, name, option.convert(getattr(self, name)))
            except ValueError as error:
                raise ArtexError(f"The setting {name} cannot be used: {error}.") from None

    def changed(self, changes: Mapping[str, object]) -> Self:
        """These settings with some changed, by name."""
        return replace(self, **changes)


@dataclass(frozen=True)
class Settings(_Checked):
    """The values shown are the default preset's, before training has chosen among them."""

    preset: Literal["default", "paper"] = "default"

    scales: Annotated[
        tuple[int, ...],
        Option(
            "Texture scales, as σ in pixels.",
            Parsed(_scales, "a list from 1, 2, 4 and 8, or none"),
            "1,2,4,8|none",
        ),
    ] = (1, 2, 4)
    invariant: Annotated[
        bool, _switch("Whether to ignore a texture's direction.", "--invariant/--variant")
    ] = True
    brightness: Annotated[
        bool, _switch("Whether to use brightness.", "--brightness/--no-brightness")
    ] = True
    background: Annotated[
        bool,
        _switch(
            "Whether to set brightness against that of the ground far around.",
            "--background/--no-background",
        ),
    ] = False
    resolution: Annotated[
        int, Option("Paper preset: learn at 8, 16, 32 or 64 times coarser.", whole(1, 64), "N")
    ] = 1

    #: None only standardises the features, as the paper does.
    shrinkage: Annotated[
        float | None,
        Option("How far the metric's covariance is drawn to its diagonal.", number(0.001, 1), "X"),
    ] = 0.03
    joins: Annotated[
        float, Option("Made-up boundary samples for each real sample.", number(0, 4), "X")
    ] = 1.3
    jitter: Annotated[
        float, Option("Spread added to the samples' log texture contrast.", number(0, 2), "X")
    ] = 0.15

    gamma: Annotated[
        float, Option("A new category's standard deviation.", number(0.001, 1000), "X")
    ] = 2.0
    vigilance: Annotated[
        float, Option("The baseline match that a category needs.", number(0, 1), "0..1")
    ] = 0.0
    voters: Annotated[
        int, Option("Networks that learn in different orders and vote.", whole(1, 32), "N")
    ] = 2
    epochs: Annotated[int, Option("Passes over the samples.", whole(1, 100), "N")] = 1
    categories: Annotated[
        int, Option("The most that a voter grows, for each class.", whole(1, 4096), "N")
    ] = 12
    variance_floor: Annotated[
        float, Option("Added to the categories' variances.", number(0, 100), "X")
    ] = 0.25
    prior_strength: Annotated[
        float, Option("The power to which the priors are raised.", number(0, 4), "X")
    ] = 1.0

    adapt: Annotated[
        bool,
        _switch("Whether to refit the classes to each neighbourhood.", "--adapt/--no-adapt"),
    ] = False
    region: Annotated[
        float, _distance("How widely the prevailing class settles known confusions.", 64)
    ] = 26.0
    #: None is the paper's equation 23.
    diffusion: Annotated[float | None, _distance("How far probabilities spread.", 32)] = 12.0
    softness: Annotated[
        float, Option("Higher lets more through edges in brightness.", number(0.1, 100), "X")
    ] = 2.5
    rounds: Annotated[
        int, Option("Times that the diffused map is fed back as the prior.", whole(0, 4), "N")
    ] = 1
    detail: Annotated[
        bool, _switch("Whether to sharpen edges and restore thin things.", "--detail/--no-detail")
    ] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.scales and not self.brightness:
            raise ArtexError("No features are left: keep brightness or at least one scale.")
        for name in "background", "adapt":
            if getattr(self, name) and self.preset == "paper":
                raise ArtexError(f"The paper preset has no {name} setting: leave it out.")
        if self.adapt and not self.brightness:
            raise ArtexError("Adapting needs brightness: leave out one of the two settings.")
        if self.preset == "default" and self.resolution != 1:
            raise ArtexError(
                "Only the paper preset learns at a lower resolution: "
                "for a coarser map from the default, classify with --step."
            )

    @classmethod
    def of(cls, preset: str, *, grey: bool) -> Self:
        """A preset's values, for pictures or for calibrated radar."""
        if preset == "default":
            return cls()
        return cls(
            "paper",
            scales=SCALES,
            invariant=not grey,
            shrinkage=None,
            joins=0,
            jitter=0,
            gamma=1.0 if grey else 4.0,
            voters=5,
            categories=256,
            variance_floor=0,
            region=0,
            diffusion=None,
            softness=1,
            rounds=0,
            detail=False,
        )


@dataclass(frozen=True)
class CaelliSettings(_Checked):
    """The settings of the caelli preset."""

    coupling: Annotated[
        Literal["adaptive", "none", "mass-action"],
        Option(
            "Caelli preset: how the detectors act on one another.",
            one_of("adaptive", "none", "mass-action"),
        ),
    ] = "adaptive"
    window: Annotated[
        int, Option("Caelli preset: the odd side of the averaging window.", whole(3, 63), "N")
    ] = 7
    power: Annotated[
        int, Option("Caelli preset: the even power of the correlations.", whole(0, 64), "N")
    ] = 8
    weighted: Annotated[
        bool, _switch("Caelli preset: allow for the detectors' variability.", "--weighted/--plain")
    ] = True


def options_of(kind: type[_Checked]) -> dict[str, Option]:
    """The settings of `kind` that users can give, by name."""
    hints = {field.name: getattr(field.type, "__metadata__", None) for field in fields(kind)}
    return {name: metadata[0] for name, metadata in hints.items() if metadata}


#: Every setting that `train` takes.
SETTINGS = options_of(Settings) | options_of(CaelliSettings)
