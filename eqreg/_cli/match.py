"""``eqreg match``: how the arrays of one checkpoint are made of those of another."""

from __future__ import annotations

import argparse

from eqreg._cli import flags, terminal
from eqreg._match.matching import TOLERANCES, explain
from eqreg._report.as_text import Line

SUMMARY = "find how a converter made each array of B from those of A"
EPILOG = (
    "Exits with 0 if all is explained, 1 if not, 2 on trouble. A mistake that is made in every "
    "layer is explained too, so read the recipes once."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe what the command takes."""
    flags.add_pair(parser)
    flags.add(parser, "--ignore", "--allow-pickle")
    flags.add_comparing(parser, (*TOLERANCES, "only"))


def run(arguments: argparse.Namespace) -> int:
    """Explain one file or folder by another."""
    bar = terminal.Bar()

    def on_array(name: str, done: int, total: int) -> None:
        bar.on_progress(f"explaining {name}", done, total)

    with bar.showing():
        found = explain(
            arguments.a,
            arguments.b,
            flags.comparison_options(arguments),
            allow_pickle=arguments.allow_pickle,
            on_array=on_array,
        )
    terminal.show([Line(text=found.to_json())] if arguments.json else found._lines())
    return int(not found.ok)
