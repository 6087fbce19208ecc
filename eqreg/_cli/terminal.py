"""Colour and progress on a terminal, and plain text anywhere else."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from eqreg._report.as_text import Line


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


@contextmanager
def progress(total: int, done: Callable[[], int]) -> Iterator[None]:
    """Show a bar while the body runs. It polls `done`, so the walk pays nothing for it."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress

    class Polling(Progress):
        def get_renderables(self) -> Iterable[Any]:
            for task in self.task_ids:
                self.update(task, completed=done())
            return super().get_renderables()

    with Polling(console=Console(stderr=True), transient=True) as bar:
        bar.add_task("comparing", total=total or None)
        yield
