"""What a pipeline file may say. Keys have the names of the command line's options."""

import os
import re
from collections.abc import Callable, Mapping
from datetime import date
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    NonNegativeFloat,
    PositiveInt,
    ValidationInfo,
    create_model,
    model_validator,
)

from artex_scale.options import (
    ComputeOptions,
    GridOptions,
    LearningOptions,
    Option,
    OutputOptions,
    PeriodOption,
    ReadOptions,
    WarpOptions,
    declared,
)
from artex_scale.remote.locations import is_remote
from artex_scale.settings import SETTINGS

Item = TypeVar("Item")

_STACKED = re.compile(r"((?:\.\w{2,4})\+)")
_TIME = r"\d{4}(-\d\d(-\d\d(T[\d:.]+Z)?)?)?"


def _located(text: str, info: ValidationInfo) -> str:
    """A path counts from the pipeline file's folder, and may be written as on Windows."""
    if re.search(r"[\x00-\x1f]", text):
        raise ValueError(r"has a backslash that TOML reads as an escape, such as \t; write /")
    text = text.strip()
    if not text:
        raise ValueError("is empty")
    if is_remote(text) or text.startswith("{folder}"):
        return text
    path = Path(info.context or "") / Path(text.replace("\\", "/")).expanduser()
    return Path(os.path.normpath(path)).as_posix()


def _located_scene(text: str, info: ValidationInfo) -> str:
    """Each file of `a.tif+b.tif`."""
    files = [text] if is_remote(text) else _STACKED.sub("\\1\0", text).split("+\0")
    return "+".join(_located(file, info) for file in files)


def _checked(option: Option, value: object, info: ValidationInfo) -> object:
    """An option's value from a file, with its paths made absolute."""
    items = value if isinstance(value, list) else [value]
    if option.type is None and not all(isinstance(item, str | int | float) for item in items):
        raise ValueError('must be text in "quotes"')
    if option.type is None and option.multiple:
        value = tuple(map(str, items))
    elif option.type is None:
        value = tuple(value) if isinstance(value, list) else str(value)
    if paths := option.paths:
        locate = partial(_located, info=info)
        if option.multiple:
            value = tuple(paths(str(item), locate) for item in items)
        elif isinstance(value, str):
            value = paths(value, locate)
    try:
        return option.convert(value)
    except ValueError as error:
        raise ValueError(f"cannot be used: {error}") from None


def _interval(value: Any) -> str:
    text = value.isoformat() if type(value) is date else str(value).strip()
    if not re.fullmatch(rf"{_TIME}|({_TIME}|\.\.)/({_TIME}|\.\.)", text):
        raise ValueError('must be a date or a range, such as "2024-05" or "2024-05-01/2024-06-15"')
    return text


_any_case = BeforeValidator(
    lambda value: value.strip().lower() if isinstance(value, str) else value
)

Several = Annotated[
    tuple[Item, ...], BeforeValidator(lambda value: value if isinstance(value, list) else [value])
]
File = Annotated[str, AfterValidator(_located)]
Scenes = Several[Annotated[str, AfterValidator(_located_scene)]]
Box = Annotated[tuple[FiniteFloat, ...], Field(min_length=4, max_length=4)]


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    def given(self, *left_out: str) -> dict[str, Any]:
        """The keys that the file sets, so that the others keep the commands' own defaults."""
        return self.model_dump(exclude_unset=True, exclude=set(left_out))


Kind = TypeVar("Kind", bound=Table)


def with_options(*kinds: type | Mapping[str, Option]) -> Callable[[type[Kind]], type[Kind]]:
    """A decorator that gives a table a key for each option that `kinds` declare."""
    keys: dict[str, Any] = {
        name: (Annotated[Any, AfterValidator(partial(_checked, option))], None)
        for kind in kinds
        for name, option in (declared(kind) if isinstance(kind, type) else kind).items()
    }
    return lambda table: create_model(table.__name__, __base__=table, **keys)


@with_options(ReadOptions)
class ReadTable(Table):
    pass


@with_options(ComputeOptions)
class ClusterTable(Table):
    pass


class SearchTable(Table):
    url: File = Field(repr=False)
    collections: Several[str] = ()
    bbox: Box | None = None
    datetime: Annotated[str, BeforeValidator(_interval)] | None = None
    properties: dict[str, str | int | float | list[str]] = {}
    assets: Several[str] = ()
    limit: PositiveInt | None = None


@with_options(SETTINGS)
class SettingsTable(Table):
    """The settings of a model that training is not to choose."""


@with_options(LearningOptions)
class TrainTable(Table):
    labels: Annotated[Several[File], Field(min_length=1)]
    scenes: Scenes = Field((), repr=False)
    settings: SettingsTable = SettingsTable()


@with_options(OutputOptions, GridOptions)
class OutputTable(Table):
    folder: File
    stac: bool = False
    report: bool = False


@with_options(PeriodOption, WarpOptions)
class MosaicTable(Table):
    bounds: Box | None = None
    cube: bool = False


class PolygonsTable(Table):
    of: Annotated[Literal["maps", "mosaic"], _any_case] = "maps"
    classes: Several[str] = ()
    min_area: NonNegativeFloat = 0


class SummariseTable(Table):
    classes: Several[str] = Field(alias="class", min_length=1)


class ZonalTable(Table):
    zones: File
    format: Annotated[Literal["csv", "gpkg"], _any_case] = "csv"


class Pipeline(Table):
    version: Literal[1] = 1
    scenes: Scenes = Field((), repr=False)
    model: File | None = Field(None, repr=False)
    search: SearchTable | None = None
    read: ReadTable = ReadTable()
    train: TrainTable | None = None
    output: OutputTable
    mosaic: MosaicTable | None = None
    polygons: PolygonsTable | None = None
    summarise: SummariseTable | None = None
    zonal: ZonalTable | None = None
    cluster: ClusterTable = ClusterTable()

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not (self.scenes or self.search):
            raise ValueError("there are no scenes; give scenes or [search]")
        if (self.model is None) == (self.train is None):
            raise ValueError("give either model or [train]")
        if self.polygons and self.polygons.of == "mosaic" and not self.mosaic:
            raise ValueError("polygons of the mosaic need a [mosaic]")
        if self.polygons and self.polygons.of == "mosaic" and self.mosaic and self.mosaic.cube:
            raise ValueError("polygons are traced from GeoTIFFs, so the mosaic cannot be a cube")
        if self.output.folder.lower().endswith((".tif", ".tiff", ".zarr")):
            raise ValueError("output.folder must name a folder, not a raster")
        return self
