"""The progress bar, which observes the walk."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from eqreg._files.pairs import FileObserver
from eqreg._model.text import printable, shorten
from eqreg._walk.observers import Measurer

if TYPE_CHECKING:
    from rich.progress import Task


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
        if task := self._task:
            task.description = f"comparing {shorten(printable(name))}"
            task.completed, task.total = 0, branches

    def on_branch(self, key: Hashable) -> None:
        if self._task:  # `Progress.advance` would cost as much as comparing a row of JSON Lines.
            self._task.completed += 1


class MeasuringBar(Bar, Measurer):
    """Gathers statistics too, since a walk has one observer."""
