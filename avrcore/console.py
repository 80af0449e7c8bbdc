"""Messages and progress bars, on standard error."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import IO

lazy from rich.console import Console
lazy from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

REDRAW_SECONDS = 0.2
LOG_SECONDS = 15


def _is_silent() -> bool:
    """Under torchrun, the first process speaks for all."""
    return os.environ.get("RANK", "0") != "0"


def _discard(stream: IO[str]) -> None:
    """Send a stream nowhere, what it still buffers included. Work goes on when nobody is listening."""
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def say(message: str) -> None:
    if not _is_silent():
        try:
            print(message, file=sys.stderr, flush=True)
        except BrokenPipeError:
            _discard(sys.stderr)


def plain_console(*, stderr: bool = False) -> Console:
    """A console that reads no markup, since names and paths are the user's text."""

    class Unbreakable(Console):
        def on_broken_pipe(self) -> None:
            self.quiet = True
            _discard(self.file)

    console = Unbreakable(stderr=stderr, markup=False, emoji=False, highlight=False, quiet=_is_silent())
    if not console.is_terminal:
        console.width = 200
    return console


@contextmanager
def progress(label: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Show a bar with the time left, or in a log a line now and then. Yields a function that advances it."""
    console = plain_console(stderr=True)
    live = console.is_terminal and not _is_silent()
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    # Without auto_refresh there is no drawing thread for forked workers to inherit.
    bar = Progress(*columns, console=console, auto_refresh=False, transient=True, speed_estimate_period=300)
    task = bar.add_task(label, total=total, completed=done)
    shown = time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, shown
        done += amount
        if time.monotonic() - shown < (REDRAW_SECONDS if live else LOG_SECONDS):
            return
        shown = time.monotonic()
        bar.update(task, completed=done, refresh=live)
        if not live and (left := bar.tasks[0].time_remaining):
            say(f"{label}: {done:,} of {total:,}, {timedelta(seconds=left)} left")

    if live:
        with bar:
            yield advance
    else:
        yield advance
