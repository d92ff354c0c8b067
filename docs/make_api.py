"""Write api.md from the docstrings and the declared options: python docs/make_api.py"""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import artex_scale
from artex_scale.cli import COMMANDS
from artex_scale.core import options
from artex_scale.jobs.summary import Summary
from artex_scale.scores.dates import DateEvaluation
from artex_scale.workflows.evaluate import Evaluation
from artex_scale.workflows.sample import Sample

PAGE = Path(__file__).parent / "reference" / "api.md"

_HEAD = """# Python API

Everything here is in `artex_scale`. A function takes its command's options as keywords, and raises
`ArtexError` where the command would print an error. `progress`, if given, is called with a task's
name, the work done and the work in all.
This page is made from the docstrings by `python docs/make_api.py`.
"""


def call(name: str, function: object) -> str:
    """A signature without its types, which are too long to read in a list."""
    parameters = inspect.signature(inspect.unwrap(function)).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in parameters if p.name not in ("self", "cls")]
    return name + re.sub(r"<function (\w+) at \w+>", r"\1", str(inspect.Signature(plain)))


def describe(name: str, value: object) -> Iterator[str]:
    yield f"### `{name}`\n"
    if inspect.isfunction(value):
        yield f"`{call(name, value)}`\n".replace("**given", "**options")
    prose, *sections = re.split(r"\n\n(?=\w+\n-+\n)", inspect.getdoc(value) or "", maxsplit=1)
    yield f"{prose}\n"
    yield from (f"```text\n{section}\n```\n" for section in sections)
    stem = "Labelling" if name == "label" else name.title()  # LabelOptions are those for reading
    if kind := getattr(options, f"{stem}Options", None):
        yield "Options: " + ", ".join(f"`{each}`" for each in options.declared(kind)) + ".\n"
    if inspect.isclass(value):
        for member, part in vars(value).items():
            if not member.startswith("_") and (
                inspect.isfunction(part) or isinstance(part, property)
            ):
                label = member if isinstance(part, property) else call(member, part)
                summary = " ".join((inspect.getdoc(part) or "").split("\n\n")[0].split())
                yield f"- `{label}`" + (summary and f": {summary}")
        yield ""


def option_rows() -> Iterator[str]:
    kinds = (getattr(options, f"{name.title()}Options", None) for name in COMMANDS)
    rows = {}
    for kind in filter(None, kinds):
        for name, option in options.declared(kind).items():
            flag = option.spelling(name)
            default = "" if option.default is None or option.default is False else option.default
            rows[f"| `{name}` | `{flag}` | {default} | {option.help} |"] = None
    yield from sorted(rows)


def page() -> str:
    others = sorted(set(artex_scale.__all__) - set(COMMANDS) - {"__version__"}, key=str.casefold)
    lines = [_HEAD, "## Commands\n"]
    lines += (line for name in COMMANDS for line in describe(name, getattr(artex_scale, name)))
    lines += ["## Options\n", "| Keyword | Flag | Default | Meaning |", "|---|---|---|---|"]
    lines += [*option_rows(), "", "## Other functions and classes\n"]
    lines += (line for name in others for line in describe(name, getattr(artex_scale, name)))
    lines += ["## Results\n", *describe("Summary", Summary), *describe("Evaluation", Evaluation)]
    lines += [*describe("DateEvaluation", DateEvaluation), *describe("Sample", Sample)]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).rstrip() + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
