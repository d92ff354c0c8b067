"""Every option, declared once for the command line, pipeline files and Python.

A command's options are the keys of one `TypedDict`. That gives its function typed keywords, and
each key's `Option` gives the flag, the help, the default, and the check that all three routes use.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from difflib import get_close_matches
from functools import cache
from keyword import iskeyword
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, TypedDict, TypeVar, cast

import click

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import Location

if TYPE_CHECKING:
    import xarray
    from distributed import Client
    from distributed.deploy import Cluster
    from rasterio.crs import CRS

    from artex_scale.compute.scheduler import Scheduler
    from artex_scale.model import Model

Raster: TypeAlias = "Location | xarray.DataArray"
SchedulerSpec: TypeAlias = "Location | Client | Cluster | Scheduler | None"
Period: TypeAlias = Literal["day", "month", "all"]

Options = TypeVar("Options", bound=Mapping[str, object])

#: Makes a path that counts from a pipeline file's folder absolute.
Locate = Callable[[str], str]


def _whole_text(text: str, locate: Locate) -> str:
    """`Option.paths` for a value that is a path."""
    return locate(text)


def _if_file(text: str, locate: Locate) -> str:
    """`Option.paths` for a value that is a path only if it has a file's suffix."""
    return locate(text) if re.search(r"\.[a-z]+(#.*)?$", text, re.IGNORECASE) else text


def _after_equals(text: str, locate: Locate) -> str:
    name, _, source = text.partition("=")
    return f"{name}={locate(source)}" if "." in source else text


def _unless_keyword(text: str, locate: Locate) -> str:
    return text if text.lower() in ("copernicus", "none") else locate(text)


def _unless_layer(text: str, locate: Locate) -> str:
    return locate(text) if re.search(r"[./\\]", text.rsplit("=", 1)[0]) else text


def _if_scheduler_file(text: str, locate: Locate) -> str:
    return locate(text) if text.endswith(".json") else text


@dataclass(frozen=True)
class Option:
    """With no `type`, a value is passed on as it is, for the code that uses it to check."""

    help: str
    type: click.ParamType | None = None
    metavar: str | None = None
    default: object = None
    #: Its spelling on the command line, where that is not `--name`.
    flag: str | None = None
    #: Whether it may be given several times, or as a list.
    multiple: bool = False
    #: Finds the paths in a value from a pipeline file.
    paths: Callable[[str, Locate], str] | None = None

    def spelling(self, name: str) -> str:
        """The flag of the option that has this `name`."""
        return self.flag or f"--{name.replace('_', '-')}"

    def convert(self, value: object) -> object:
        """A value or its text, checked. Raises `ValueError` with the cause."""
        if value is None:
            return () if self.multiple and self.default is None else self.default
        if self.type is None:
            return value
        items = value if self.multiple and isinstance(value, list | tuple) else [value]
        prepare = _as_text if isinstance(self.type, Parsed) else _as_typed
        try:
            values = tuple(self.type.convert(prepare(item), None, None) for item in items)
        except click.BadParameter as error:
            raise ValueError(error.message.rstrip(".")) from None
        return values if self.multiple else values[0]


def _as_typed(value: object) -> str:
    """Click's own types know only what a command line can hold."""
    return str(_as_text(value))


def _as_text(value: object) -> object:
    """Numbers go through their text, or 2.5 would pass for a whole one."""
    if isinstance(value, bool):
        return value
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip() if isinstance(value, str) or hasattr(value, "__float__") else value


class Parsed(click.ParamType):
    """What `parse` makes of a value. If that raises `ValueError`, the value is not `wanted`."""

    def __init__(self, parse: Callable[[Any], object], wanted: str) -> None:
        self._parse, self.name = parse, wanted

    def convert(
        self, value: object, param: click.Parameter | None, ctx: click.Context | None
    ) -> object:
        try:
            return self._parse(value)
        except (TypeError, ValueError):
            self.fail(f"{value!r} is not {self.name}.", param, ctx)


def one_of(*words: str) -> click.ParamType:
    return click.Choice(words, case_sensitive=False)


def whole(least: int, most: float = math.inf) -> click.ParamType:
    def parse(text: str) -> int:
        if isinstance(text, bool) or not least <= int(text) <= most:
            raise ValueError
        return int(text)

    limits = f"of {least} or more" if most == math.inf else f"from {least} to {most}"
    return Parsed(parse, f"a whole number {limits}")


def number(least: float, most: float = math.inf) -> click.ParamType:
    def parse(text: str) -> float:
        if not (least <= float(text) <= most and math.isfinite(float(text))):
            raise ValueError
        return float(text)

    limits = f"of {least:g} or more" if most == math.inf else f"from {least:g} to {most:g}"
    return Parsed(parse, f"a number {limits}")


def flag(help: str) -> Option:
    return Option(help, click.BOOL, default=False)


def _nodata(text: str) -> float | str:
    return "none" if str(text).lower() == "none" else float(text)


def _crs(crs: object) -> str:
    return f"EPSG:{crs}" if str(crs).isdigit() else str(crs)


def _size(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError
    return float(text)


_DAY = Parsed(lambda day: date.fromisoformat(str(day)[:10]), "a date such as 2024-05-13")


class OneDateOptions(TypedDict, total=False):
    """How each scene is read by itself."""

    units: Annotated[
        str | None,
        Option(
            "What the pixel values are. By default the file and its values decide.",
            one_of("db", "power", "amplitude", "grey"),
        ),
    ]
    nodata: Annotated[
        float | Literal["none"] | None,
        Option(
            "The value that marks missing pixels, in place of the file's own.",
            Parsed(_nodata, "a number"),
            "VALUE|none",
        ),
    ]
    bbox: Annotated[
        Location | Sequence[float | str] | None,
        Option(
            "Use only this area: a box, or the polygons of a file.",
            metavar="W,S,E,N[,CRS]|FILE",
            paths=_if_file,
        ),
    ]
    mask: Annotated[
        "Raster | Sequence[Raster]",
        Option(
            "Leave out polygons, or where a raster is not 0 or has these values.",
            metavar="FILE[=VALUES]|none",
            multiple=True,
            paths=_unless_layer,
        ),
    ]
    layers: Annotated[
        "Raster | Sequence[Raster] | Mapping[str, Raster | int | None]",
        Option(
            "A band or file that is a value and not a texture, such as incidence or height.",
            metavar="NAME[=FILE]",
            flag="--layer",
            multiple=True,
            paths=_after_equals,
        ),
    ]
    dem: Annotated[
        Location | None,
        Option(
            "Correct Sentinel-1 GRDs for terrain with these heights, which may end in =ellipsoid, "
            "=geoid or =feet. By default, as in training.",
            metavar="FILE|FOLDER|copernicus|none",
            paths=_unless_keyword,
        ),
    ]


class ReadOptions(OneDateOptions, total=False):
    """How scenes are read."""

    baseline: Annotated[
        "Raster | Sequence[Raster]",
        Option(
            "See each scene against the usual state of its ground in the earlier of these.",
            metavar="SCENE",
            multiple=True,
            paths=_whole_text,
        ),
    ]


class LabelOptions(TypedDict, total=False):
    """How labels are read."""

    field: Annotated[
        str | None,
        Option("The attribute, or the band, that holds the class.", click.STRING, "NAME"),
    ]
    unlabelled: Annotated[
        int | str | Sequence[int | str] | None,
        Option("The codes, colours or class names that mean no label.", metavar="VALUE,...|none"),
    ]


class LabelDateOption(TypedDict, total=False):
    label_date: Annotated[
        str | date | None,
        Option(
            "The day, or START/END, of labels that have no date; or all, if they always hold.",
            Parsed(str, "a date"),
            "DATE|all",
        ),
    ]


def _names_by_code(given: Mapping[int | str, str] | str) -> dict[int, str]:
    typed = (pair.split("=", 1) for pair in str(given).split(","))
    pairs = given.items() if isinstance(given, Mapping) else typed
    names = {int(code): str(name).strip() for code, name in pairs}
    if not all(names.values()):
        raise ValueError
    return names


class PairingOptions(LabelOptions, LabelDateOption, total=False):
    """How labels are read, and which scenes they serve."""

    class_names: Annotated[
        Mapping[int, str] | None,
        Option(
            "The class that each code of the labels stands for.",
            Parsed(_names_by_code, "a list such as 0=dry,1=water"),
            "CODE=NAME,...",
        ),
    ]


class WorkersOption(TypedDict, total=False):
    workers: Annotated[
        int | None,
        Option("Threads to use on this machine. By default, one for each core.", whole(1), "N"),
    ]


class SchedulerOptions(WorkersOption, total=False):
    """Where the work is done."""

    scheduler: Annotated[
        SchedulerSpec,
        Option("Run on this Dask cluster instead.", metavar="ADDRESS", paths=_if_scheduler_file),
    ]


class ComputeOptions(SchedulerOptions, total=False):
    """Where the work is done, and in what tiles. None of these changes a result."""

    chunk: Annotated[
        int | None,
        Option("The side of a tile. By default it suits the memory at hand.", whole(1), "PIXELS"),
    ]


class WarpOptions(TypedDict, total=False):
    """The map grid of an output."""

    crs: Annotated[
        "str | int | CRS | None",
        Option("Warp the result to this CRS, or to its `utm` zone.", Parsed(_crs, "a CRS"), "CRS"),
    ]
    resolution: Annotated[
        float | None,
        Option(
            "The size of a warped pixel, in the units of --crs.",
            Parsed(_size, "a size above 0"),
            "SIZE",
        ),
    ]


class GridOptions(WarpOptions, total=False):
    """The grid of an output, where it is not the scene's."""

    step: Annotated[
        int,
        # Tiles hold whole squares, so a larger step would force large tiles.
        Option("Write one pixel for each N × N pixels of the scene.", whole(1, 256), "N", 1),
    ]


class MinAreaOption(TypedDict, total=False):
    min_area: Annotated[
        float | None,
        Option("Merge each smaller patch into its neighbour.", number(0), "SQUARE_METRES"),
    ]


class ConfidenceOption(TypedDict, total=False):
    confidence: Annotated[bool, flag("Also write how likely each pixel's class is.")]


class OutputOptions(ConfidenceOption, total=False):
    """What is made beside the classes."""

    probabilities: Annotated[bool, flag("Also write the probability of every class.")]
    novelty: Annotated[bool, flag("Also write how unlike every class each pixel is.")]
    unknown: Annotated[bool, flag("Give unfamiliar pixels a class of their own.")]


class PeriodOption(TypedDict, total=False):
    by: Annotated[
        Period | None,
        Option("Make one map for each period, all on one grid.", one_of("day", "month", "all")),
    ]


class WithdrawOption(TypedDict, total=False):
    withdraw: Annotated[
        str | Sequence[str],
        Option(
            "Take this scene out of the output for good. Deleting its file does not.",
            click.STRING,
            "NAME",
            multiple=True,
        ),
    ]


class WindowOptions(TypedDict, total=False):
    """Which dates count. `from` is a word of Python's, so its keyword is `from_`."""

    from_: Annotated[
        str | date | None, Option("The first day that counts.", _DAY, "DATE", flag="--from")
    ]
    to: Annotated[str | date | None, Option("The last day that counts.", _DAY, "DATE")]


class RunningOptions(WindowOptions, total=False):
    confirm: Annotated[
        int,
        Option("Count a class only where it holds in N observations running.", whole(1), "N", 1),
    ]


class SummariseOptions(RunningOptions, ComputeOptions):
    """The options of `summarise`."""


class SeedOption(TypedDict, total=False):
    seed: Annotated[int, Option("Seeds every random choice.", whole(0, 2**32 - 1), "N", 0)]


class ReportOption(TypedDict, total=False):
    report: Annotated[Location | None, Option("Also write a report.", metavar="FILE.html")]


class DryRunOption(TypedDict, total=False):
    dry_run: Annotated[bool, flag("Show what is done and what is left, and write nothing.")]


class ConfirmingOptions(WindowOptions, WithdrawOption, total=False):
    confirm: Annotated[
        int | None,
        Option(
            "The passes that must show a change. By default 3, or 2 that are 20 days apart.",
            whole(1, 1000),
            "N",
        ),
    ]


class ChangesOptions(ConfirmingOptions, OneDateOptions, ComputeOptions, DryRunOption):
    """The options of `changes`."""


class PresetOption(TypedDict, total=False):
    preset: Annotated[
        str | None,
        Option("The method: ours, or a published one.", one_of("default", "paper", "caelli")),
    ]


class ClassifyOptions(
    OutputOptions,
    GridOptions,
    MinAreaOption,
    PeriodOption,
    WithdrawOption,
    ReadOptions,
    ComputeOptions,
    ReportOption,
    DryRunOption,
):
    """The options of `classify`."""


def _weights(given: Mapping[str, float] | Sequence[str]) -> dict[str, float]:
    given = [given] if isinstance(given, str) else given
    pairs = given.items() if isinstance(given, Mapping) else (p.rsplit("=", 1) for p in given)
    return {name: float(weight) for name, weight in pairs}


@dataclass(frozen=True)
class _Table(Option):
    """A table by name, which the command line gives as repeated NAME=VALUE."""

    def convert(self, value: object) -> object:
        return Option.convert(Option(self.help, self.type), value or None)


class SeriesOption(TypedDict, total=False):
    series: Annotated[bool, flag("Learn from the course of a season: the dates are one sample.")]


class LearningOptions(PresetOption, PairingOptions, SeriesOption, SeedOption, total=False):
    """What `train` learns, apart from the method's own settings."""

    update: Annotated[
        "Location | Model | None",
        Option(
            "Add to what this model knows. It is not changed.", metavar="MODEL", paths=_whole_text
        ),
    ]
    priors: Annotated[
        Mapping[str, float] | None,
        _Table(
            "How common a class is; once for each class.",
            Parsed(_weights, "a weight for each class, such as water=0.1"),
            "CLASS=WEIGHT",
            flag="--prior",
            multiple=True,
        ),
    ]
    no_samples: Annotated[
        bool, flag("Make a small model, with none of the imagery in it. It cannot be updated.")
    ]


class TrainOptions(LearningOptions, ReadOptions, ComputeOptions, ReportOption):
    """The options of `train`, apart from the method's own settings."""


class EvaluateOptions(PairingOptions, ReportOption, ComputeOptions, total=False):
    """The options of `evaluate`."""

    csv: Annotated[
        Location | None, Option("Also write the scores of each class.", metavar="FILE.csv")
    ]


class DrawOptions(SeedOption, total=False):
    """The size and the seed of a sample of points."""

    count: Annotated[
        int | None,
        Option("How many points; by default 500, or 50 a stratum.", whole(1, 1_000_000), "N"),
    ]


class SampleOptions(DrawOptions, SchedulerOptions, total=False):
    """The options of `sample`."""

    day: Annotated[str | date | None, Option("Which day's map, of several.", _DAY, "DATE")]


class PatchOptions(MinAreaOption, total=False):
    """Which patches become polygons."""

    classes: Annotated[
        str | int | Sequence[str | int],
        Option(
            "Only this class. Repeat it for more.",
            Parsed(str, "a class"),
            "NAME",
            flag="--class",
            multiple=True,
        ),
    ]


class PolygonsOptions(PatchOptions, DryRunOption):
    """The options of `polygons`."""


class LabellingOptions(
    PresetOption,
    LabelOptions,
    LabelDateOption,
    SeriesOption,
    SeedOption,
    ReadOptions,
    WorkersOption,
    total=False,
):
    """The options of `label`."""

    port: Annotated[int, Option("The port, or 0 for any free one.", whole(0, 65535), "N", 0)]
    no_browser: Annotated[bool, flag("Only print the address, as for an SSH tunnel.")]


class SuggestOptions(LabelDateOption, ReadOptions, ComputeOptions, total=False):
    """The options of `suggest`."""

    count: Annotated[int, Option("How many squares.", whole(1), "N", 10)]
    size: Annotated[int, Option("The side of a square.", whole(1, 256), "PIXELS", 16)]
    within: Annotated[
        "Raster | None",
        Option("Suggest only here: polygons, or a raster that is 0 elsewhere.", metavar="FILE"),
    ]


class DiscoverOptions(
    ConfidenceOption, GridOptions, ReadOptions, SeedOption, ComputeOptions, total=False
):
    """The options of `discover`."""

    clusters: Annotated[int | None, Option("How many categories; 8 by default.", whole(1, 64), "N")]
    vigilance: Annotated[
        float | None,
        Option("Or how fine they are: 0.01 is coarse, 0.3 fine.", number(0, 1), "0..1"),
    ]


class FeaturesOptions(PresetOption, GridOptions, ReadOptions, ComputeOptions):
    """The options of `features`."""


class IngestOptions(ReadOptions, WarpOptions, ComputeOptions):
    """The options of `ingest`."""


class InfoOptions(ReadOptions, LabelOptions, total=False):
    """The options of `info`."""

    model: Annotated[
        "Location | Model | None",
        Option("Say whether each scene suits this model.", metavar="MODEL"),
    ]


class RunOptions(DryRunOption, ComputeOptions):
    """The options of `run`. Those given override the file's `[cluster]`."""


@cache
def declared(kind: type) -> dict[str, Option]:
    """The options of one of the `TypedDict`s here, by name."""
    return {name: hint.__metadata__[0] for name, hint in kind.__annotations__.items()}


def checked(kind: type[Options], given: Mapping[str, object]) -> Options:
    """Every option of `kind`: the given value, checked, or else its default."""
    known = declared(kind)
    given = {f"{name}_" if iskeyword(name) else name: value for name, value in given.items()}
    for name in sorted(given.keys() - known.keys()):
        near = get_close_matches(name, known, 1, 0.75)
        advice = f"did you mean {near[0]!r}?" if near else f"choose among {', '.join(known)}."
        raise ArtexError(f"There is no option {name!r}: {advice}")
    values = {}
    for name, option in known.items():
        try:
            values[name] = option.convert(given.get(name))
        except ValueError as error:
            raise ArtexError(f"The option {name} cannot be used: {error}.") from None
    return cast(Options, values)


def pick(kind: type[Options], options: Mapping[str, object]) -> Options:
    """Those of a command's `options` that belong to `kind`."""
    return cast(Options, {name: options[name] for name in declared(kind) if name in options})
