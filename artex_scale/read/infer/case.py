"""What the guesses about one scene start from, and the record that they leave."""

from dataclasses import dataclass, field, replace

from artex_scale.read.sample import Values
from artex_scale.read.scene_options import SceneOptions
from artex_scale.scene import Channel, Guess
from artex_scale.scene.expectation import Expectation


@dataclass(frozen=True)
class Case:
    """One scene, with what the user said of it and what the model expects."""

    source: str
    expects: Expectation | None
    options: SceneOptions = field(default_factory=SceneOptions)
    guesses: list[Guess] = field(default_factory=list)

    def guess(self, finding: str, reason: str) -> None:
        if (guess := Guess(finding, reason)) not in self.guesses:
            self.guesses.append(guess)


@dataclass(frozen=True)
class Sampled:
    """A channel with its sample."""

    channel: Channel
    values: Values

    def scaled(self, factor: float) -> "Sampled":
        channel = scaled(self.channel, factor)
        return Sampled(channel, Values.of(self.values.stored, channel))


def scaled(channel: Channel, factor: float) -> Channel:
    """The channel with its true values multiplied by `factor`."""
    return replace(channel, scale=channel.scale * factor, offset=channel.offset * factor)
