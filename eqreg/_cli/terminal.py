"""Colour and a progress bar on a terminal, and plain text anywhere else."""

from __future__ import annotations

import os
import sys
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from eqreg._files.pairs import FileObserver
from eqreg._model.text import printable, shorten
from eqreg._report.as_text import Line
from eqreg._walk.observers import Measurer

if TYPE_CHECKING:
    from rich.progress import Task


def show(lines: Iterable[Line]) -> None:
    """Print lines, with their labels in colour on a terminal."""
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        print("\n".join(line.label + line.text for line in lines))
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(soft_wrap=True)
    for line in lines:
        console.print(Text.assemble((line.label, "bold cyan"), line.text))  # Text is never markup.


def complain(message: str) -> None:
    """Print one line on standard error. If that is closed or full, the exit status must do."""
    with suppress(OSError, ValueError):
        if sys.stderr:  # Given None, print would write to standard output.
            print(f"eqreg: {printable(message)}", file=sys.stderr)


def drop_unwritable_output() -> None:
    """Python flushes both streams as it exits, and changes the status to 120 if that fails."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class Bar(FileObserver):
    """Counts the top-level keys of each file."""

    _task: Task | None = None

    @contextmanager
    def showing(self) -> Iterator[None]:
        """Draw the bar meanwhile, if standard error is a terminal."""
        if not (sys.stderr and sys.stderr.isatty()):
            yield
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
        with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
            progress.add_task("comparing", total=None)
            [self._task] = progress.tasks
            yield

    def on_file(self, name: str, branches: int) -> None:
        self.on_progress(f"comparing {name}", 0, branches)

    def on_progress(self, activity: str, done: int, total: int) -> None:
        """Say what is being done, and how far it has come."""
        if task := self._task:
            task.description = shorten(printable(activity))
            task.completed, task.total = done, total

    def on_branch(self, key: Hashable) -> None:
        if self._task:  # `Progress.advance` would cost as much as comparing a row of JSON Lines.
            self._task.completed += 1


class MeasuringBar(Bar, Measurer):
    """Gathers statistics too, since a walk has one observer."""
