"""What a command shows while it works. All of it goes to standard error."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from artex_scale.core.errors import EXPECTED, sentence
from artex_scale.core.locations import redact

if TYPE_CHECKING:
    from artex_scale.core.stage import Progress

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def failures_as_sentences() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # `artex ... | head`, which click ends quietly
    except EXPECTED as error:
        raise click.ClickException(sentence(error)) from None


class _Messages(logging.Handler):
    """Says each thing once, though a scene is opened for each step and trained on for each edit."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (text := self.format(record)) in self._said:
            return
        self._said.add(text)
        level = f"{record.levelname.title()}: " if record.levelno >= logging.WARNING else ""
        # Looked up each time, since progress bars put their own stream in its place.
        sys.stderr.write(f"{level}{redact(text)}\n")


@contextmanager
def messages() -> Iterator[None]:
    """Show what the library logs."""
    logger, handler = logging.getLogger("artex_scale"), _Messages()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


class _Pace:
    """The speed and time left of each task, from the work done since it was first heard of."""

    def __init__(self) -> None:
        self._starts: dict[str, tuple[float, int]] = {}

    def __call__(self, task: str, done: int, total: int) -> str:
        now = time.monotonic()
        began, head_start = self._starts.setdefault(task, (now, done))
        if done <= head_start or now == began:
            return ""
        rate = (done - head_start) / (now - began)
        left = timedelta(seconds=round(max(total - done, 0) / rate))
        counts_pixels = total >= 10_000  # the other tasks count rounds, files and the like
        return f"{rate / 1e6:.3g} Mpx/s, {left} left" if counts_pixels else f"{left} left"


@contextmanager
def progress_bars() -> Iterator["Progress"]:
    """Bars on a terminal, and in a log one line now and then."""
    with _bars() if sys.stderr.isatty() else _lines() as progress:
        yield progress


@contextmanager
def _bars() -> Iterator["Progress"]:
    from rich import progress as rich
    from rich.console import Console

    pace, lock = _Pace(), threading.Lock()
    rows: dict[str, rich.TaskID] = {}
    bars = rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TextColumn("{task.fields[pace]}"),
        console=Console(stderr=True),
        refresh_per_second=4,
        transient=True,
        redirect_stdout=False,
    )

    def show(task: str, done: int, total: int) -> None:
        with lock:
            if task not in rows:
                rows[task] = bars.add_task(task, pace="")
            bars.update(rows[task], completed=done, total=total, pace=pace(task, done, total))

    with bars:
        yield show


@contextmanager
def _lines() -> Iterator["Progress"]:
    pace, last = _Pace(), time.monotonic()

    def show(task: str, done: int, total: int) -> None:
        nonlocal last
        speed = pace(task, done, total)
        if speed and time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            log.info("%s: %d%%, %s", task, 100 * done // total, speed)

    yield show


@contextmanager
def computing() -> Iterator["Progress"]:
    """`progress_bars` for a command that runs kernels. It says so if they must be compiled."""
    from numba.core import event

    class Notice(event.Listener):
        given = False

        def on_start(self, event: object) -> None:
            if not self.given:
                self.given = True
                log.info("Compiling kernels for this processor. Later runs will reuse them.")

        def on_end(self, event: object) -> None:
            pass

    with event.install_listener("numba:compile", Notice()), progress_bars() as progress:
        yield progress
