"""Where Python callers come in: `~` is expanded, and a wrong argument gets a sentence."""

import inspect
import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from typing import ParamSpec, TypeVar, get_args

from artex_scale.core.errors import ArtexError
from artex_scale.core.options import declared

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

#: At the start of a path, also in `a.tif+~/b.tif` and `height=~/dem.tif`.
_HOME = re.compile(r"(?:^|(?<=[+=]))~[\w.-]*(?=[/\\]|$)")
_DATA_LIBRARIES = {"artex_scale", "xarray", "pandas", "pystac", "pystac_client", "pystac_core"}


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_model(value: object) -> bool:
    return _is_path(value) or hasattr(value, "expects")


def _is_data(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_data, value))
    libraries = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    is_object = isinstance(value, Mapping | Iterator) or bool(libraries & _DATA_LIBRARIES)
    return _is_path(value) or is_object


def _is_one_source(value: object) -> bool:
    return _is_data(value) and not isinstance(value, list | tuple)


def _is_map(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_map, value))
    return _is_path(value) or isinstance(value, dict) or hasattr(value, "dims")


def _is_drawable(value: object) -> bool:
    return _is_map(value) or (hasattr(value, "legend") and hasattr(value, "plot"))


#: By an argument's name: its test, and what it should be.
_KINDS = {
    name: (test, wanted)
    for names, test, wanted in [
        ("model update", _is_model, "a model that artex trained, or its path"),
        ("output report csv pipeline folder", _is_path, "a path"),
        ("scene scenes baseline source", _is_data, "paths or xarray objects"),
        ("maps", _is_map, "paths of maps, or what `classify` returns"),
        ("result", _is_drawable, "a map, a model, or the evaluation of a map of classes"),
        ("labels mask layers", _is_data, "paths, xarray objects or GeoDataFrames"),
        ("zones within", _is_one_source, "one path, xarray object or GeoDataFrame"),
        ("dem", _is_path, "a path, copernicus or none"),
        ("bbox", lambda value: hasattr(value, "__len__") or _is_path(value), "a box or a path"),
        ("progress", callable, "a function of a task's name, the work done and the work in all"),
    ]
    for name in names.split()
}


def command(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a public function. Its options become keywords in its signature, for editors to offer."""
    signature = inspect.signature(function)
    named = {n: p for n, p in signature.parameters.items() if p.kind is not p.VAR_KEYWORD}
    required = {name for name, p in named.items() if p.default is p.empty}
    for rest in (p for p in signature.parameters.values() if p.kind is p.VAR_KEYWORD):
        for kind in get_args(rest.annotation):
            for name, option in declared(kind).items():
                named[name] = inspect.Parameter(name, rest.KEYWORD_ONLY, default=option.default)

    def accepted(name: str, value: object) -> object:
        if name not in _KINDS:
            return value
        test, wanted = _KINDS[name]
        if name in ("maps", "result", "labels"):
            value = _listed(value)
        if not test(value) and (value is not None or name in required):
            raise ArtexError(
                f"{function.__name__} was given {_described(value)} as {name}: give {wanted}."
            )
        return _expanded(value)

    @wraps(function)
    def checked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        places = (*named, *[""] * len(arguments))  # too many is Python's own error
        by_name = {name: accepted(name, value) for name, value in keywords.items()}
        return function(*map(accepted, places, arguments), **by_name)  # type: ignore[arg-type]

    checked.__signature__ = signature.replace(parameters=list(named.values()))  # type: ignore[attr-defined]
    return checked


def _listed(value: object) -> object:
    """The maps that a `Summary` tells of, which are the joined ones if any, or a glob's paths."""
    if hasattr(value, "require_complete"):
        summary = value.require_complete()
        made = (each.files for each in summary.periods or summary.scenes if each.files)
        return list(dict.fromkeys(next(iter(files.values())) for files in made))
    return list(value) if isinstance(value, Iterator) else value


def _described(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"a list of {', '.join(dict.fromkeys(type(each).__name__ for each in value))}"
    is_plain = value is None or isinstance(value, int | float)
    return repr(value) if is_plain else f"an object of type {type(value).__name__}"


def _expanded(value: object) -> object:
    if isinstance(value, str | os.PathLike) and "~" in (text := os.fspath(value)):
        if "://" not in text:
            return _HOME.sub(lambda home: os.path.expanduser(home[0]), text)  # noqa: PTH111
    elif type(value) in (list, tuple):
        return type(value)(map(_expanded, value))  # type: ignore[call-arg,call-overload]
    elif type(value) is dict:
        return {key: _expanded(each) for key, each in value.items()}
    return value
