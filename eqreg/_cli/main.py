"""Runs a command, and turns any trouble into one line and exit status 2."""

from __future__ import annotations

import io
import os
import sys
import warnings
from collections.abc import Sequence

from eqreg._cli.arguments import build_parser
from eqreg._cli.commands import run_diff, run_fingerprint, run_plugins
from eqreg._model.errors import ComparisonError, describe
from eqreg._model.text import printable

_COMMANDS = {"diff": run_diff, "fingerprint": run_fingerprint, "plugins": run_plugins}
_TROUBLE = 2
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Those of other libraries would bury the one line.
            if arguments.command != "plugins":
                warnings.filterwarnings("default", module="eqreg._registry")
            warnings.showwarning = lambda message, *_: _complain(f"warning: {message}")
            status = _COMMANDS[arguments.command](arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or exit would flush again.
        return _TROUBLE
    except Exception as error:  # Python's own status for a crash is 1, which means "different".
        _complain(_explain(error))
        return _TROUBLE
    return status


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return (
        str(error)
        if isinstance(error, (ValueError, TypeError, ComparisonError))
        else describe(error)
    )


def _complain(message: str) -> None:
    print(f"eqreg: {printable(message)}", file=sys.stderr)
