"""Runs a command, and turns any trouble into one line and exit status 2."""

from __future__ import annotations

import io
import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from eqreg._cli import terminal
from eqreg._cli.commands import COMMANDS, TROUBLE, build_parser
from eqreg._files.trouble import one_line

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    try:
        return _run(argv)
    except OSError:  # Before Python 3.11, argparse raises if it cannot write its complaint.
        return TROUBLE
    finally:
        terminal.drop_unwritable_output()


def _run(argv: Sequence[str] | None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        with _quiet_libraries(warn_of_plugins=arguments.command != "plugins"):
            status = COMMANDS[arguments.command](arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        return TROUBLE
    except BaseException as error:  # Python's own status for a crash is 1, which means "different".
        terminal.complain(one_line(error))
        return TROUBLE
    return status


@contextmanager
def _quiet_libraries(*, warn_of_plugins: bool) -> Iterator[None]:
    """Silence the warnings of other libraries, which would bury the one line."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if warn_of_plugins:
            warnings.filterwarnings("default", module="eqreg._registry")
        warnings.showwarning = lambda message, *_: terminal.complain(f"warning: {message}")
        before = logging.root.manager.disable
        logging.disable(logging.WARNING)
        try:
            yield
        finally:
            logging.disable(before)
