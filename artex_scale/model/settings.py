"""Everything that can be set about a model. The presets are two sets of values for one pipeline."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from typing import Any

from artex_scale.errors import ArtexError

PRESETS = ("default", "paper", "caelli")

_BOUNDS: dict[str, tuple[float, float]] = {
    "shrinkage": (0.001, 1),
    "joins": (0, 4),
    "jitter": (0, 2),
    "gamma": (0.001, 1000),
    "vigilance": (0, 1),
    "voters": (1, 32),
    "epochs": (1, 100),
    "categories": (1, 4096),
    "variance_floor": (0, 100),
    "prior_strength": (0, 4),
    "region": (0, 64),
    "diffusion": (0, 32),
    "softness": (0.1, 100),
    "rounds": (0, 4),
}
_WHOLE = ("voters", "epochs", "categories", "rounds", "resolution")


@dataclass(frozen=True)
class Settings:
    """The values shown are the default preset's, before training has chosen better ones."""

    preset: str = "default"

    #: Texture scales, as σ in pixels.
    scales: tuple[int, ...] = (1, 2, 4)
    #: Whether a texture is the same whichever way it is turned.
    invariant: bool = True
    brightness: bool = True
    #: Whether the mean brightness far around is a feature, against which a slick is dark.
    background: bool = False
    #: The paper's blurring for output 8 to 64 times coarser.
    resolution: int = 1

    #: How far the metric's covariance is drawn to its diagonal. None only standardises.
    shrinkage: float | None = 0.03
    #: Made-up samples from near a boundary between two classes, for each real sample.
    joins: float = 1.0
    #: The spread of log texture contrast that is added to the samples, as scenes vary in it.
    jitter: float = 0.25

    gamma: float = 2.0
    vigilance: float = 0.0
    voters: int = 2
    epochs: int = 1
    #: The most categories that a voter may grow, for each class.
    categories: int = 12
    #: Added to the categories' variances, which pixels of a few polygons understate.
    variance_floor: float = 0.25
    #: The power to which the classes' priors are raised.
    prior_strength: float = 1.0

    #: The σ in pixels over which the prevailing class settles known confusions. 0 is none.
    region: float = 26.0
    #: How far probabilities spread within boundaries, in pixels. None is the paper's equation 23.
    diffusion: float | None = 12.0
    #: How large a step in brightness halves their flow, in typical steps.
    softness: float = 2.5
    #: How often the diffused map is fed back as the prior.
    rounds: int = 1
    #: Whether fine brightness sharpens boundaries and brings back thin things.
    detail: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "scales", tuple(sorted(set(self.scales))))
        if not set(self.scales) <= {1, 2, 4, 8}:
            raise ArtexError(f"The scales are {self.scales}: choose among 1, 2, 4 and 8.")
        if not self.scales and not self.brightness:
            raise ArtexError("No features are left: keep brightness or at least one scale.")
        for name, (low, high) in _BOUNDS.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise ArtexError(f"The setting {name} is {value}: give {low} to {high}.")
        if self.preset == "paper" and self.background:
            raise ArtexError("The paper preset has no background feature: leave that setting out.")
        for name in _WHOLE:
            if not isinstance(getattr(self, name), int):
                raise ArtexError(
                    f"The setting {name} is {getattr(self, name)}: give a whole number."
                )
        if self.preset == "default" and self.resolution != 1:
            raise ArtexError(
                "Only the paper preset learns at a lower resolution: "
                "for a coarser map from the default, classify with --step."
            )

    @classmethod
    def of(cls, preset: str, *, grey: bool) -> "Settings":
        """A preset's values, for pictures or for calibrated radar."""
        if preset == "default":
            return cls()
        if preset != "paper":
            raise ArtexError(f"There is no preset {preset!r}: choose among {', '.join(PRESETS)}.")
        return cls(
            preset,
            scales=(1, 2, 4, 8),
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

    def but(self, changes: Mapping[str, Any]) -> "Settings":
        for name in changes.keys() - set(NAMES):
            nearest = get_close_matches(name, NAMES, 1, 0)[0]
            raise ArtexError(f"There is no setting {name!r}: did you mean {nearest!r}?")
        return replace(self, **changes)


NAMES = tuple(field.name for field in fields(Settings) if field.name != "preset")
