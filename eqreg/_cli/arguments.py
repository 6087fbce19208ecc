"""The flags of the command line."""

from __future__ import annotations

import argparse
import json
from typing import Any

from eqreg._api import DEFAULT_LIMIT

_SWITCHES = {
    "equal_nan": "NaN matches NaN (default: yes)",
    "check_types": "classes must match (default: yes, unless the formats differ)",
    "check_dtype": "dtypes must match (default: yes)",
    "check_device": "devices must match (default: no)",
    "check_key_order": "keys must be in the same order (default: no)",
}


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
    for name, kind in (("rtol", "relative"), ("atol", "absolute")):
        group.add_argument(
            f"--{name}",
            type=tolerance,
            metavar="X",
            help=f"{kind} tolerance, or auto to pick by dtype",
        )
    for name, text in _SWITCHES.items():
        group.add_argument(
            f"--{name.replace('_', '-')}", action=argparse.BooleanOptionalAction, help=text
        )
    group.add_argument(
        "--at",
        nargs=2,
        action="append",
        metavar=("PATTERN", "OPTION=VALUE"),
        help="set an option for a subtree, as in --at logits atol=1e-3 (repeatable)",
    )


def tolerance(text: str) -> float | None:
    """Read a tolerance. argparse shows this function's name when the text is no number."""
    if text.lower() == "auto":
        return None
    return int(text) if text.isdecimal() else float(text)


def comparison_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Give the flags that were set as keywords for `eqreg.diff`."""
    given = vars(arguments)
    options = {
        name: given[name] for name in ("rtol", "atol", "ignore", *_SWITCHES) if name in given
    }
    for pattern, setting in given.get("at", ()):
        name, _, text = setting.partition("=")
        try:
            value = tolerance(text) if name in ("rtol", "atol") else json.loads(text.lower())
        except ValueError:
            raise ValueError(
                f"--at takes OPTION=VALUE, such as atol=1e-3 or equal_nan=false, not {setting!r}"
            ) from None
        options.setdefault("at", {}).setdefault(pattern, {})[name.replace("-", "_")] = value
    return options
