"""Runs the `artex` commands and the Python of each page of the manual, in order.

A page starts in a folder of the files in `support/stand_ins.py`. A TOML block whose first line is
`# name.toml` is saved under that name. Whatever names a URL or a cluster is only parsed.
"""

import glob
import re
import shlex
import shutil
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import click
import matplotlib
import pytest
from click.testing import CliRunner
from matplotlib import pyplot

from artex_scale.cli import artex
from artex_scale.label_page.launch import LabelPage
from docs import make_api
from tests.support.stand_ins import accept_guesses, write_archives, write_inputs

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*/*.md"))]

_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"^ *(?:\$ )?(?:[A-Z_]+=\S+ )*(?:uv run |\S*/)?artex (.*)", re.MULTILINE)
_NEEDS_A_SERVICE = re.compile(
    r"://|--scheduler|^\s*(scheduler *=|\[cluster)|Client\(|Cluster\(", re.MULTILINE
)


def text_of(page):
    return page.read_text(encoding="utf-8")


def arguments_of(line):
    """The words that a shell would give the command."""
    words = shlex.split(re.split(r" [|>] ", line)[0], comments=True)
    return [name for word in words for name in sorted(glob.glob(word)) or [word]]  # noqa: PTH207


def run_command(line):
    name, *arguments = arguments_of(line)
    recipes = [text_of(Path(word)) for word in arguments if word.endswith(".toml")]
    if any(map(_NEEDS_A_SERVICE.search, [line, *recipes])):
        artex.get_command(click.Context(artex), name).make_context(name, arguments)
        return
    result = CliRunner().invoke(artex, [name, *arguments], catch_exceptions=False)
    assert result.exit_code == 0, f"artex {line}\n{result.output}"
    if name == "suggest":
        accept_guesses(Path(arguments[arguments.index("-o") + 1]))


def press_save(page):
    """What a reader does on the labelling page, whose polygons the stand-in file holds already."""
    with page:
        build_opener(ProxyHandler({})).open(f"{page.url}model", b"{}").close()


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_inputs(folder)
    for recipes in ("pipelines", "deploy"):
        shutil.copytree(ROOT / recipes, folder / recipes)
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, inputs, tmp_path, monkeypatch):
    if page.name == "own-classes.md":
        write_inputs(tmp_path, for_tutorial=True)
    elif page.name in ("time.md", "crops.md"):
        write_archives(tmp_path)
    else:
        shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    if page.name in ("floods.md", "changes.md"):
        write_archives(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(LabelPage, "wait", press_save)
    monkeypatch.setattr("webbrowser.open", lambda url: None)
    matplotlib.use("agg")

    variables = {}
    for language, code in _BLOCK.findall(text_of(page)):
        if language in ("sh", "bash", "console"):
            for line in _COMMAND.findall(code.replace("\\\n", " ")):
                run_command(line)
        elif language == "python":
            compiled = compile(code, page.name, "exec")
            if not _NEEDS_A_SERVICE.search(code):
                exec(compiled, variables)
        elif language == "toml" and (named := re.match(r"# (\S+\.toml)\n", code)):
            Path(named[1]).write_text(code, encoding="utf-8")
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", _BLOCK.sub("", text_of(page))
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_python_reference_is_that_of_the_code():
    assert text_of(make_api.PAGE) == make_api.page(), "Run `python docs/make_api.py`."
