"""What a pipeline file may say, and how one is read. Keys are named as the commands' options."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from datetime import date
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    create_model,
    model_validator,
)
from pydantic_core import ErrorDetails

from artex_scale.core.errors import ArtexError
from artex_scale.core.locations import is_remote
from artex_scale.core.options import (
    ComputeOptions,
    ConfirmingOptions,
    DrawOptions,
    GridOptions,
    LearningOptions,
    MinAreaOption,
    Option,
    OutputOptions,
    PatchOptions,
    PeriodOption,
    ReadOptions,
    RunningOptions,
    WarpOptions,
    WithdrawOption,
    declared,
)
from artex_scale.core.settings import SETTINGS

Item = TypeVar("Item")

_STACKED = re.compile(r"((?:\.\w{2,4})\+)")
_TIME = r"\d{4}(-\d\d(-\d\d(T[\d:.]+Z)?)?)?"

Key = tuple[str, ...]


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


def _located_model(text: str, info: ValidationInfo) -> str:
    path = _located(text, info)
    return text if text == "water" and not Path(path).is_file() else path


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
        name: (
            Annotated[Any, AfterValidator(partial(_checked, option))],
            Field(None, alias=name.rstrip("_")),
        )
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


@with_options(OutputOptions, GridOptions, MinAreaOption, WithdrawOption)
class OutputTable(Table):
    folder: File
    stac: bool = False
    report: bool = False


@with_options(PeriodOption, WarpOptions)
class MosaicTable(Table):
    bounds: Box | None = None
    cube: bool = False


@with_options(PatchOptions)
class PolygonsTable(Table):
    of: Annotated[Literal["maps", "mosaic"], _any_case] = "maps"


@with_options(DrawOptions)
class SampleTable(Table):
    pass


@with_options(RunningOptions)
class SummariseTable(Table):
    classes: Several[str] = Field(alias="class", min_length=1)


@with_options(ConfirmingOptions)
class ChangesTable(Table):
    pass


class ZonalTable(Table):
    zones: File
    format: Annotated[Literal["csv", "gpkg"], _any_case] = "csv"


class Pipeline(Table):
    version: Literal[1] = 1
    scenes: Scenes = Field((), repr=False)
    model: Annotated[str, AfterValidator(_located_model)] | None = Field(None, repr=False)
    search: SearchTable | None = None
    read: ReadTable = ReadTable()
    train: TrainTable | None = None
    output: OutputTable
    mosaic: MosaicTable | None = None
    polygons: PolygonsTable | None = None
    summarise: SummariseTable | None = None
    changes: ChangesTable | None = None
    zonal: ZonalTable | None = None
    sample: SampleTable | None = None
    cluster: ClusterTable = ClusterTable()

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not (self.scenes or self.search):
            raise ValueError("there are no scenes; give scenes or [search]")
        is_modelled = self.model or self.train
        if (self.model and self.train) or not (is_modelled or self.changes):
            raise ValueError("give either model or [train]")
        tables = "mosaic", "polygons", "summarise", "zonal", "sample"
        of_maps = [f"[{name}]" for name in tables if getattr(self, name)]
        of_maps += (
            f"output.{k}" for k, on in self.output.given("folder", "withdraw").items() if on
        )
        if of_maps and not is_modelled:
            raise ValueError(
                f"{of_maps[0]} is for class maps, which [changes] does not make; remove it, or "
                "give model or [train]"
            )
        if self.polygons and self.polygons.of == "mosaic" and not self.mosaic:
            raise ValueError("polygons of the mosaic need a [mosaic]")
        if self.output.folder.lower().endswith((".tif", ".tiff", ".zarr")):
            raise ValueError("output.folder must name a folder, not a raster")
        return self


def read_pipeline(path: Path) -> Pipeline:
    try:
        text = path.read_text(encoding="utf-8-sig")
        content = tomllib.loads(text)
    except OSError as error:
        raise ArtexError(f"{path} cannot be read ({error.strerror}): check its path.") from None
    except UnicodeDecodeError:
        raise ArtexError(f"{path} is not UTF-8 text: save it with that encoding.") from None
    except tomllib.TOMLDecodeError as error:
        raise ArtexError(f"{path} is not valid TOML ({error}): {_remedy(text, error)}.") from None
    try:
        return Pipeline.model_validate(content, context=path.absolute().parent)
    except ValidationError as invalid:
        # A mistyped key also leaves the right one missing, and is the better thing to be told.
        first = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
        raise ArtexError(f"{path}: {_explained(first)}") from None


def keys(table: type[Table] = Pipeline) -> Iterator[Key]:
    """Every key that a file may have, the tables' own included."""
    for own, field in table.model_fields.items():
        name = field.alias or own
        yield (name,)
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, Table):
                yield from ((name, *inner) for inner in keys(kind))


def _remedy(text: str, error: tomllib.TOMLDecodeError) -> str:
    """The line is not quoted, since it may hold a signed URL."""
    place = re.search(r"line (\d+), column (\d+)", str(error))
    line, column = (text.split("\n")[int(place[1]) - 1], int(place[2])) if place else ("", 1)
    character = line[column - 1 : column]
    if not character.isascii():  # word processors and web pages put these in
        return f"replace the {unicodedata.name(character, 'character').lower()} there"
    if "\\" in line:
        return "write paths with /"
    return 'write each line as [table] or key = value, with text in "quotes"'


def _explained(error: ErrorDetails) -> str:
    place = tuple(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        return f"{'.'.join(place)} is not a key; {_nearest(place)}"
    # The rest of a place counts list items, or names one of several types.
    name = ".".join(key[-1] for key in keys() if place[: len(key)] == key)
    if error["type"] == "missing":
        return f"{name} is missing; add it."
    if error["type"] == "model_type":
        return f"{name} must be a table; write [{name}] with its keys below."
    message = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    message = message.removeprefix("Tuple ").replace(" after validation", "")
    return f"{name} {message}.".lstrip()


def _nearest(wrong: Key) -> str:
    def likeness(key: Key) -> float:
        same_table = key[:-1] == wrong[:-1]
        return SequenceMatcher(None, wrong[-1].casefold(), key[-1]).ratio() + 0.15 * same_table

    *table, name = max(keys(), key=likeness)
    if tuple(table) == wrong[:-1]:
        return f"did you mean {name}?"
    place = f"under [{'.'.join(table)}]" if table else "above the first table"
    return f"did you mean {name}, {place}?"
