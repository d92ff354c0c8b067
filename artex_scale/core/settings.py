"""The settings of a model, each declared once for the command line, pipeline files and Python.

The default and paper presets are two sets of values for one pipeline.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self, TypedDict, get_args

import click

from artex_scale.core.errors import ArtexError
from artex_scale.core.options import Option, Parsed, TrainOptions, declared, number, one_of, whole

SCALES = (1, 2, 4, 8)

Coupling = Literal["adaptive", "none", "mass-action"]


def _scales(given: str | Iterable[int]) -> tuple[int, ...]:
    if isinstance(given, str):
        given = () if given.lower() == "none" else map(int, given.split(","))
    if not (scales := set(given)) <= set(SCALES):
        raise ValueError
    return tuple(sorted(map(int, scales)))


def _switch(help: str, flag: str) -> Option:
    return Option(help, click.BOOL, flag=f"--{flag}/--no-{flag}" if "/" not in flag else flag)


def _number(help: str, least: float, most: float, metavar: str = "X") -> Option:
    return Option(help, number(least, most), metavar)


def _whole(help: str, least: int, most: int) -> Option:
    return Option(help, whole(least, most), "N")


class MethodOptions(TypedDict, total=False):
    """The `Settings` that a user can fix."""

    scales: Annotated[
        str | Iterable[int],
        Option(
            "Texture scales, as σ in pixels.",
            Parsed(_scales, "a list from 1, 2, 4 and 8, or none"),
            "1,2,4,8|none",
        ),
    ]
    invariant: Annotated[
        bool, _switch("Whether to ignore a texture's direction.", "--invariant/--variant")
    ]
    brightness: Annotated[bool, _switch("Whether to use brightness.", "brightness")]
    background: Annotated[
        bool, _switch("Whether to set brightness against the ground far around.", "background")
    ]
    resolution: Annotated[int, _whole("Paper preset: learn 8, 16, 32 or 64 times coarser.", 1, 64)]
    shrinkage: Annotated[
        float, _number("How far the metric's covariance is drawn to its diagonal.", 0.001, 1)
    ]
    joins: Annotated[float, _number("Made-up boundary samples for each real sample.", 0, 4)]
    jitter: Annotated[float, _number("Spread added to the samples' log texture contrast.", 0, 2)]
    gamma: Annotated[float, _number("A new category's standard deviation.", 0.001, 1000)]
    vigilance: Annotated[float, _number("The baseline match that a category needs.", 0, 1, "0..1")]
    voters: Annotated[int, _whole("Networks that learn in different orders and vote.", 1, 32)]
    epochs: Annotated[int, _whole("Passes over the samples.", 1, 100)]
    categories: Annotated[int, _whole("The most that a voter grows, for each class.", 1, 4096)]
    variance_floor: Annotated[float, _number("Added to the categories' variances.", 0, 100)]
    prior_strength: Annotated[float, _number("The power to which the priors are raised.", 0, 4)]
    adapt: Annotated[bool, _switch("Whether to refit the classes to each neighbourhood.", "adapt")]
    region: Annotated[
        float, _number("How widely the prevailing class settles known confusions.", 0, 64, "PIXELS")
    ]
    diffusion: Annotated[float, _number("How far probabilities spread.", 0, 32, "PIXELS")]
    softness: Annotated[float, _number("Higher lets more through edges in brightness.", 0.1, 100)]
    rounds: Annotated[int, _whole("Times that the diffused map is fed back as the prior.", 0, 4)]
    detail: Annotated[bool, _switch("Whether to sharpen edges and restore thin things.", "detail")]


class CaelliOptions(TypedDict, total=False):
    """The `CaelliSettings` that a user can fix."""

    coupling: Annotated[
        str,
        Option(
            "Caelli preset: how the detectors act on one another.",
            one_of(*get_args(Coupling)),
        ),
    ]
    window: Annotated[int, _whole("Caelli preset: the odd side of the averaging window.", 3, 63)]
    power: Annotated[int, _whole("Caelli preset: the even power of the correlations.", 0, 64)]
    weighted: Annotated[
        bool, _switch("Caelli preset: allow for the detectors' variability.", "--weighted/--plain")
    ]


class TrainKeywords(TrainOptions, MethodOptions, CaelliOptions):
    """All that `train` takes: its options, and the settings of every preset."""


SETTINGS = declared(MethodOptions) | declared(CaelliOptions)


@dataclass(frozen=True)
class _Checked:
    """Settings whose values pass the checks of their options."""

    def __post_init__(self) -> None:
        for name in filter(SETTINGS.__contains__, list(vars(self))):
            try:
                object.__setattr__(self, name, SETTINGS[name].convert(getattr(self, name)))
            except ValueError as error:
                raise ArtexError(f"The setting {name} cannot be used: {error}.") from None

    def changed(self, changes: Mapping[str, object]) -> Self:
        """These settings with some changed, by name."""
        return replace(self, **changes)


@dataclass(frozen=True)
class Settings(_Checked):
    """The values shown are the default preset's, before training has chosen among them."""

    preset: Literal["default", "paper"] = "default"
    scales: tuple[int, ...] = (1, 2, 4)
    invariant: bool = True
    brightness: bool = True
    background: bool = False
    resolution: int = 1
    #: None only standardises the features, as the paper does.
    shrinkage: float | None = 0.03
    joins: float = 1.3
    jitter: float = 0.15
    gamma: float = 2.0
    vigilance: float = 0.0
    voters: int = 2
    epochs: int = 1
    categories: int = 12
    variance_floor: float = 0.25
    prior_strength: float = 1.0
    adapt: bool = False
    region: float = 26.0
    #: None is the paper's equation 23.
    diffusion: float | None = 12.0
    softness: float = 2.5
    rounds: int = 1
    detail: bool = True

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

    coupling: Coupling = "adaptive"
    window: int = 7
    power: int = 8
    weighted: bool = True
