"""Colour and progress on a terminal, and plain text anywhere else."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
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
def progress(list_keys: Callable[[], Sequence[Any]], place: Sequence[Any]) -> Iterator[None]:
    """Show a bar over the top-level keys. It polls `place`, so the walk pays nothing for it."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress

    order = {key: number for number, key in enumerate(list_keys())}

    class Polling(Progress):
        def get_renderables(self) -> Iterable[Any]:
            for task in self.task_ids:
                self.update(task, completed=sum(order.get(key, 0) for key in place[:1]))
            return super().get_renderables()

    with Polling(console=Console(stderr=True), transient=True) as bar:
        bar.add_task("comparing", total=len(order) or None)
        yield
