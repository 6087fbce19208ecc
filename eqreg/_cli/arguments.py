"""The flags of the command line."""

from __future__ import annotations

import argparse
from typing import Any

from eqreg._engine.call import DEFAULT_LIMIT
from eqreg._model.settings import OPTIONS, Settings


def build_parser() -> argparse.ArgumentParser:
    """Describe the three commands."""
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
        "Exits with 0 if equal, 1 if different, 2 on trouble.",
    )
    diff.add_argument("a", metavar="A")
    diff.add_argument("b", metavar="B")
    diff.add_argument("--json", action="store_true", help="print the report as JSON")
    diff.add_argument(
        "--limit", type=int, default=DEFAULT_LIMIT, metavar="N", help="stop after N differences"
    )
    _add_reading(diff)
    for side in "ab":
        diff.add_argument(
            f"--select-{side}", metavar="PATH", help=f"like --select, for {side.upper()} alone"
        )
    _add_comparing(diff)

    fingerprint = command("fingerprint", "print a hash of a file's content")
    fingerprint.add_argument("file", metavar="FILE")
    _add_reading(fingerprint)

    command("plugins", "list the installed plugins")
    return parser


def _add_reading(parser: argparse.ArgumentParser) -> None:
    many: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument("--ignore", metavar="PATTERN", help="skip these paths (repeatable)", **many)
    parser.add_argument(
        "--strip-prefix",
        metavar="TEXT",
        help="remove this from the start of keys (repeatable)",
        **many,
    )
    parser.add_argument("--allow-pickle", action="store_true", help="load files that can run code")
    parser.add_argument(
        "--select", metavar="PATH", help="take only this subtree, such as state.model"
    )


def _add_comparing(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("comparison options", argument_default=argparse.SUPPRESS)
    for name, option in OPTIONS.items():
        flag = f"--{name.replace('_', '-')}"
        if option.is_switch:
            group.add_argument(flag, action=argparse.BooleanOptionalAction, help=option.summary)
        elif option.parse:
            group.add_argument(flag, type=option.parse, metavar="X", help=option.summary)
    group.add_argument(
        "--at",
        nargs=2,
        action="append",
        metavar=("PATTERN", "OPTION=VALUE"),
        help="set an option for a subtree, as in --at logits atol=1e-3 (repeatable)",
    )


def comparison_options(arguments: argparse.Namespace) -> Settings:
    """Give the flags that were set as keywords for `eqreg.diff`."""
    options = {name: value for name, value in vars(arguments).items() if name in OPTIONS}
    for pattern, setting in options.pop("at", ()):
        name, _, text = setting.partition("=")
        name = name.replace("-", "_")
        parse = OPTIONS[name].parse if name in OPTIONS else None
        try:
            value = parse(text) if parse else text
        except ValueError:
            parse = None
        if not text or (name in OPTIONS and not parse):
            raise ValueError(
                f"--at takes OPTION=VALUE, such as atol=1e-3 or equal_nan=false, not {setting!r}"
            )
        options.setdefault("at", {}).setdefault(pattern, {})[name] = value
    return options
