"""Colour on a terminal, and plain text anywhere else."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from contextlib import suppress

from eqreg._model.text import printable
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
