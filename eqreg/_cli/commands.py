"""The commands: what each takes, and what it does. Each returns its exit status."""

from __future__ import annotations

import argparse
import json
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from eqreg import _native
from eqreg._call import DEFAULT_LIMIT, Call
from eqreg._cli import diverge, flags, git, match, show, terminal
from eqreg._cli.terminal import Bar, MeasuringBar
from eqreg._files.comparing import diff_files, with_stripping
from eqreg._files.folders import find_subtree, folder_value
from eqreg._files.loading import CORE_FORMATS, Reader
from eqreg._files.pages import check_page, write_page
from eqreg._files.pairs import UNREADABLE
from eqreg._model.text import listing, printable
from eqreg._registry.registration import Registration, target_name
from eqreg._registry.registry import default_registry
from eqreg._report.as_text import Line
from eqreg._report.diff import Diff
from eqreg._report.stats import Stats

TROUBLE = 2
_WIDTH = 88
_NAMES_SHOWN = 20


def build_parser() -> argparse.ArgumentParser:
    """Describe the commands."""
    parser = argparse.ArgumentParser(
        prog="eqreg", description="Compare nested ML and RL data.", allow_abbrev=False
    )
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, epilog: str = "") -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
        )

    diff = command(
        "diff",
        "compare two files or folders",
        "Exits with 0 if equal, 1 if different, 2 on trouble. A file named - is standard input.",
    )
    flags.add_pair(diff)
    diff.add_argument("--stats", action="store_true", help="print statistics, the worst first")
    diff.add_argument("--html", metavar="FILE", help="also write a page with maps of the errors")
    diff.add_argument(
        "--limit", type=int, default=DEFAULT_LIMIT, metavar="N", help="stop after N differences"
    )
    flags.add(diff, *flags.READING)
    for side in "ab":
        diff.add_argument(
            f"--select-{side}", metavar="PATH", help=f"like --select, for {side.upper()} alone"
        )
    flags.add_comparing(diff)

    diverge.add_arguments(command("diverge", diverge.SUMMARY, diverge.EPILOG))
    match.add_arguments(command("match", match.SUMMARY, match.EPILOG))

    for hashing in (
        command("fingerprint", "print a hash of what a file or folder holds"),
        command("checksums", "print a checksum for each leaf of a file or folder, as JSON"),
    ):
        hashing.add_argument("file", metavar="FILE")
        flags.add(hashing, *flags.READING)

    showing = command("show", "print the paths, shapes, dtypes and values in a file or folder")
    showing.add_argument("file", metavar="FILE")
    showing.add_argument("--all", action="store_true", help="a line and a checksum for each leaf")
    showing.add_argument("--textconv", action="store_true", help="like --all, and never fail")
    flags.add(showing, *flags.READING)

    command("git-setup", "have git show which leaves of a snapshot or checkpoint changed")
    command("plugins", "list the installed plugins")
    return parser


def run_diff(arguments: argparse.Namespace) -> int:
    """Compare two files or folders."""
    if arguments.html:
        _check_output(Path(arguments.html), [Path(arguments.a), Path(arguments.b)])
    observer = MeasuringBar() if arguments.stats or arguments.html else Bar()
    with observer.showing():
        found = diff_files(
            arguments.a,
            arguments.b,
            select_a=arguments.select_a or arguments.select,
            select_b=arguments.select_b or arguments.select,
            strip_prefix=arguments.strip_prefix,
            skip_other_files=arguments.skip_other_files,
            allow_pickle=arguments.allow_pickle,
            limit=arguments.limit,
            format=arguments.format,
            _observer=observer,
            **flags.comparison_options(arguments),
        )
    report: Diff | Stats = found
    if isinstance(observer, MeasuringBar):
        stats = observer.result(found)
        report = stats if arguments.stats else found
        if arguments.html:
            write_page(Path(arguments.html), stats.to_html())
    troubles = [each.message for each in found if each.kind == UNREADABLE]
    if arguments.json:
        terminal.show([Line(text=report.to_json())])
    elif arguments.stats or not troubles or len(troubles) < len(found):
        terminal.show(report._lines())
    for message in troubles:
        terminal.complain(message)
    return TROUBLE if troubles else int(bool(found))


def run_diverge(arguments: argparse.Namespace) -> int:
    """Find where two runs part."""
    if arguments.html:
        _check_output(Path(arguments.html), [Path(arguments.a), Path(arguments.b)])
    return diverge.run(arguments)


def _check_output(page: Path, inputs: Iterable[Path]) -> None:
    """Refuse to lose a file, as when ``--html`` is taken for a switch and put before the inputs."""
    if page.is_file() and any(page.resolve().is_relative_to(each.resolve()) for each in inputs):
        raise ValueError(f"--html would overwrite {page}, which is being compared")
    check_page(page)


def run_fingerprint(arguments: argparse.Namespace) -> int:
    """Hash one file."""
    with _one_value(arguments) as (call, value):
        print(call.fingerprint(value))
    return 0


def run_checksums(arguments: argparse.Namespace) -> int:
    """Print a checksum for each leaf of one file, as JSON that `eqreg diff` can read."""
    with _one_value(arguments) as (call, value):
        print(json.dumps(call.checksums(value), indent=2))
    return 0


def run_show(arguments: argparse.Namespace) -> int:
    """Print the structure of one file."""
    with (
        show.for_git(arguments.file) if arguments.textconv else nullcontext(),
        _one_value(arguments) as (call, value),
    ):
        terminal.show(show.describe(call, value, whole=arguments.all or arguments.textconv))
    return 0


@contextmanager
def _one_value(arguments: argparse.Namespace) -> Iterator[tuple[Call, object]]:
    """Read a command's one file or folder. What that leaves out is named apart from the result."""
    options = with_stripping({"ignore": arguments.ignore}, arguments.strip_prefix)
    with Call(options) as call, Reader(allow_pickle=arguments.allow_pickle) as reader:
        [opened] = reader.open([arguments.file], arguments.format)
        if isinstance(opened, Path) and not (arguments.select or arguments.skip_other_files):
            yield call, folder_value(opened, reader)
        else:
            subtree = find_subtree(reader, opened, arguments.select)
            yield call, subtree.read(reader, call.engine.rules)
    if names := list(reader.skipped):
        terminal.complain(f"left out: {listing(names[:_NAMES_SHOWN], len(names))}")


def run_plugins(arguments: argparse.Namespace) -> int:
    """List what is installed."""
    from importlib.metadata import version

    path = "native (C extension)" if _native.extension else "pure Python (no C extension was built)"
    lines = [Line("core", f" {version('eqreg')}"), *_field("path", [path])]
    lines += _field("formats", CORE_FORMATS)
    for plugin in default_registry._plugins:
        lines.append(Line(printable(plugin.name), printable(f" {plugin.version}")))
        if plugin.working:
            lines += [
                *_field("types", _type_names(plugin.registrations)),
                *_field("formats", plugin.loaders),
            ]
        else:
            reason = (
                f"broken: {plugin.failure}"
                if plugin.failure
                else "disabled by EQREG_DISABLE_PLUGINS"
            )
            lines.append(Line(text=f"  {reason}"))
    terminal.show(lines)
    return 0


def _type_names(registrations: Sequence[Registration]) -> list[str]:
    names = (
        target_name(target) for registration in registrations for target in registration.targets
    )
    return [name for name in names if "._" not in name]


def _field(title: str, items: Iterable[str]) -> Iterator[Line]:
    text = printable(", ".join(items))
    for line in textwrap.wrap(
        text, _WIDTH, initial_indent=f"  {title:<9}", subsequent_indent=" " * 11
    ):
        yield Line(text=line)


COMMANDS = {
    "diff": run_diff,
    "diverge": run_diverge,
    "match": match.run,
    "fingerprint": run_fingerprint,
    "checksums": run_checksums,
    "show": run_show,
    "git-setup": git.run_git_setup,
    "plugins": run_plugins,
}
