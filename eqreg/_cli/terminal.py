"""Colour and progress on a terminal, and plain text anywhere else."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager

from eqreg._engine.observer import Observer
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
def progress(count_branches: Callable[[], int]) -> Iterator[Observer | None]:
    """Give an observer that shows a bar over the top-level keys, if there is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    class Bar(Observer):
        def on_branch(self, key: Hashable) -> None:
            bar.advance(task)

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("comparing", total=count_branches() or None, completed=-1)
        yield Bar()
