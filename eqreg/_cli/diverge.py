"""``eqreg diverge``: the step at which two runs part."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from eqreg._cli import flags, terminal
from eqreg._files.pages import write_page
from eqreg._model.difference import as_data
from eqreg._model.text import plural
from eqreg._report.as_text import Line
from eqreg._report.diff import Diff
from eqreg._runs.divergence import Divergence, search
from eqreg._runs.page import render_page, story, worst_curves

SUMMARY = "find the step at which two logs, journals or folders of checkpoints part"
EPILOG = (
    "Exits with 0 if they agree, 1 if they part, 2 on trouble. The large arrays of journals go by "
    "their checksums or, under --rel-l2, by an estimate that is within a factor of 2."
)
_FORMAT_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe what the command takes."""
    flags.add_pair(parser)
    parser.add_argument("--step", metavar="COLUMN", help="pair the rows of logs by this column")
    parser.add_argument("--growth", action="store_true", help="read on, and say how the gap grows")
    parser.add_argument("--html", metavar="FILE", help="also write a page that plots that")
    flags.add(parser, "--ignore", "--allow-pickle", "--skip-other-files", "--format")
    flags.add_comparing(parser)


def run(arguments: argparse.Namespace) -> int:
    """Compare two runs. Unlike `first_divergence`, a pass also tells how much was compared."""
    names = "allow_pickle", "skip_other_files", "format"
    reading = {name: getattr(arguments, name) for name in names}
    options = flags.comparison_options(arguments)
    found, runs = search(arguments.a, arguments.b, arguments.step, reading, options)
    report = found or Divergence(None, Diff(skipped=runs.left_out()), None, runs.agreed)
    headline = found.headline if found else f"the runs agree in {plural(runs.agreed, 'step')}"
    growth = report.growth() if arguments.growth else {}
    if arguments.html and found:
        write_page(Path(arguments.html), found.to_html())
    elif arguments.html:  # An earlier page must not be left to tell another story.
        write_page(Path(arguments.html), render_page(headline, str(report.diff), {}))
    if arguments.json:
        data = {"version": _FORMAT_VERSION, "step": report.step, "rank": report.rank}
        data |= {"growth": growth, "steps_that_agree": report._agreed}
        whole = as_data(data) | {"diff": json.loads(report.diff.to_json())}
        terminal.show([Line(text=json.dumps(whole, allow_nan=False))])
    else:
        first, *rest = report.diff._lines()
        stories = [Line(text=story(*each)) for each in worst_curves(growth)]
        head = Line(text=f"{headline}: {first.text}" if found else headline)
        terminal.show([head, *rest, *[Line()] * bool(stories), *stories])
    return int(bool(found))
