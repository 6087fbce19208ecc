"""The flags of the command line."""

from __future__ import annotations

import argparse
from contextlib import suppress

from eqreg._engine.call import DEFAULT_LIMIT
from eqreg._model.settings import OPTIONS, Settings

_REPEATABLE = {
    "rename": ("REGEX", "NEW"),
    "align_by": ("PATH",),
    "only": ("PATTERN",),
    "at": ("PATTERN", "OPTION=VALUE"),
}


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
    diff.add_argument("a", metavar="A")
    diff.add_argument("b", metavar="B")
    diff.add_argument("--json", action="store_true", help="print the report as JSON")
    diff.add_argument("--stats", action="store_true", help="print statistics, the worst first")
    diff.add_argument("--html", metavar="FILE", help="also write a page with maps of the errors")
    diff.add_argument(
        "--limit", type=int, default=DEFAULT_LIMIT, metavar="N", help="stop after N differences"
    )
    _add_reading(diff)
    for side in "ab":
        diff.add_argument(
            f"--select-{side}", metavar="PATH", help=f"like --select, for {side.upper()} alone"
        )
    _add_comparing(diff)

    for hashing in (
        command("fingerprint", "print a hash of what a file or folder holds"),
        command("checksums", "print a checksum for each leaf of a file or folder, as JSON"),
    ):
        hashing.add_argument("file", metavar="FILE")
        _add_reading(hashing)

    command("plugins", "list the installed plugins")
    return parser


def _add_reading(parser: argparse.ArgumentParser) -> None:
    for flag, metavar, summary in (
        ("--ignore", "PATTERN", OPTIONS["ignore"].summary),
        ("--strip-prefix", "TEXT", "remove this from the start of keys"),
    ):
        parser.add_argument(
            flag, action="append", default=[], metavar=metavar, help=f"{summary} (repeatable)"
        )
    parser.add_argument("--allow-pickle", action="store_true", help="load files that can run code")
    parser.add_argument(
        "--skip-other-files", action="store_true", help="take only the weights of a folder"
    )
    parser.add_argument(
        "--select", metavar="PATH", help="take only this subtree, such as state.model"
    )
    parser.add_argument(
        "--format", metavar="SUFFIX", help="the format of a pipe, or of a name that tells nothing"
    )


def _add_comparing(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("comparison options", argument_default=argparse.SUPPRESS)
    for name, option in OPTIONS.items():
        flag = f"--{name.replace('_', '-')}"
        if option.is_switch:
            group.add_argument(flag, action=argparse.BooleanOptionalAction, help=option.summary)
        elif words := _REPEATABLE.get(name):
            group.add_argument(
                flag,
                action="append" if len(words) > 1 else "extend",
                nargs=len(words),
                metavar=words,
                help=f"{option.summary} (repeatable)",
            )
        elif option.parse:
            group.add_argument(flag, type=option.parse, metavar="X", help=option.summary)


def comparison_options(arguments: argparse.Namespace) -> Settings:
    """Give the flags that were set as keywords for `eqreg.diff`."""
    options = {name: value for name, value in vars(arguments).items() if name in OPTIONS}
    if "rename" in options:
        options["rename"] = dict(options["rename"])
    for pattern, setting in options.pop("at", ()):
        _add_setting(options.setdefault("at", {}).setdefault(pattern, {}), setting)
    return options


def _add_setting(settings: Settings, setting: str) -> None:
    """Read the ``OPTION=VALUE`` of ``--at``. An unknown name is left for the table to refuse."""
    name, _, text = setting.partition("=")
    name = name.replace("-", "_")
    option = OPTIONS.get(name)
    if name == "rename" and "=" in text:
        regex, _, replacement = text.rpartition("=")
        settings.setdefault(name, {})[regex] = replacement
    elif name == "align_by" and text:
        settings.setdefault(name, []).append(text)
    elif option is None and text:
        settings[name] = text
    else:
        with suppress(ValueError):
            if option and option.parse and text:
                settings[name] = option.parse(text)
                return
        examples = "atol=1e-3, equal_nan=false or rename=REGEX=NEW"
        raise ValueError(f"--at takes OPTION=VALUE, such as {examples}, not {setting!r}")
