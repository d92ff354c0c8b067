"""The `artex` command. Each subcommand parses, calls one workflow, and prints.

A subcommand imports numerical code only once it runs.
"""

import ctypes
import gc
import os
import platform
import sys
from typing import Any

import click

from artex_scale import __version__
from artex_scale.cli import commands, console, evaluate, info, train

#: In the order of a job.
COMMANDS = {
    str(command.name): command
    for command in (
        *(commands.demo, commands.label, train.train, commands.classify, commands.changes),
        *(evaluate.sample, evaluate.evaluate, commands.suggest),
        *(commands.summarise, commands.zonal, commands.polygons, commands.run),
        *(commands.discover, commands.features, commands.ingest, info.info),
    )
}

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


class _Artex(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def invoke(self, ctx: click.Context) -> Any:
        with console.messages(), console.failures_as_sentences():
            return super().invoke(ctx)


@click.group(
    cls=_Artex, commands=COMMANDS, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(__version__, prog_name="artex")
def artex() -> None:
    """Class rasters from radar scenes and a few labelled polygons. Start with `artex demo`."""


def main() -> None:
    """Run the command in a process of its own, which it may therefore tune."""
    # GDAL would fill 5% of the machine's memory with blocks that are not read again.
    os.environ.setdefault("GDAL_CACHEMAX", "112")
    # Tiles are the parallelism. OpenBLAS would start a thread for each core as NumPy loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Rasterio spends 0.1 s importing boto3 if it can. GDAL and s3fs find credentials without it.
    sys.modules.setdefault("boto3", None)  # type: ignore[arg-type]
    # Dask's views for notebooks would import Jinja.
    sys.modules.setdefault("dask.widgets.widgets", None)  # type: ignore[arg-type]
    # Imports make many objects and no garbage, and at the end there is nothing worth collecting.
    gc.set_threshold(300_000)
    # Into a pipe or a file, Windows would write a code page that lacks most alphabets.
    encoding = "utf-8" if os.name == "nt" and "PYTHONIOENCODING" not in os.environ else None
    for stream in sys.stdout, sys.stderr:
        stream.reconfigure(encoding=encoding, errors="backslashreplace")  # type: ignore[union-attr]
    reuse_freed_memory()
    try:
        artex(prog_name="artex", windows_expand_args=False)  # the commands expand patterns
    finally:
        gc.freeze()


def reuse_freed_memory() -> None:
    """Have glibc keep the arrays of one tile for the next.

    Left alone it hands each back to the system, which must then fault in and zero every page anew.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_ARENA_MAX, 1)  # the other arenas cannot hold an array of over 64 MB
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
