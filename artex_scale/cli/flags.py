"""The flags of a command, made from its declared options."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

import click

from artex_scale.core.options import Option, declared

Command = TypeVar("Command", bound=Callable[..., None])


def flags(
    options: type | Mapping[str, Option], *, hidden: bool = False
) -> Callable[[Command], Command]:
    """A decorator that adds a flag for each option. Each arrives as a keyword of its own name."""

    def decorate(command: Command) -> Command:
        named = declared(options) if isinstance(options, type) else options
        for name, option in reversed(list(named.items())):
            command = _flag(name, option, hidden)(command)
        return command

    return decorate


def _flag(name: str, option: Option, hidden: bool) -> Callable[[Command], Command]:
    flag = partial(click.option, option.spelling(name), name, hidden=hidden)
    if option.type is click.BOOL:
        return flag(is_flag=True, default=option.default, help=option.help)

    def convert(context: click.Context, parameter: click.Parameter, text: object) -> object:
        try:
            return option.convert(text)
        except ValueError as error:
            raise click.BadParameter(f"{error}.") from None

    return flag(
        type=option.type if isinstance(option.type, click.Choice) else None,
        metavar=option.metavar,
        multiple=option.multiple,
        callback=convert,
        help=option.help + ("" if option.default is None else f"  [default: {option.default}]"),
    )


def output_flag(help: str, metavar: str = "OUT") -> Callable[[Command], Command]:
    return click.option("-o", "--output", required=True, metavar=metavar, help=help)


def labels_flag(help: str) -> Callable[[Command], Command]:
    return click.option("--labels", required=True, metavar="FILE", multiple=True, help=help)


scenes_argument = click.argument("scenes", metavar="SCENE...", nargs=-1, required=True)
maps_argument = click.argument("maps", metavar="MAP...", nargs=-1, required=True)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
