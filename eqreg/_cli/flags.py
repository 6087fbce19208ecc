"""The flags that several commands share, and the options that they stand for."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from eqreg._model.options import OPTIONS, Settings

_SHARED: dict[str, dict[str, Any]] = {
    "--json": {"action": "store_true", "help": "print the report as JSON"},
    "--ignore": {
        "action": "append",
        "default": [],
        "metavar": "PATTERN",
        "help": f"{OPTIONS['ignore'].summary} (repeatable)",
    },
    "--strip-prefix": {
        "action": "append",
        "default": [],
        "metavar": "TEXT",
        "help": "remove this from the start of keys (repeatable)",
    },
    "--allow-pickle": {"action": "store_true", "help": "load files that can run code"},
    "--skip-other-files": {"action": "store_true", "help": "take only the weights of a folder"},
    "--select": {"metavar": "PATH", "help": "take only this subtree, such as state.model"},
    "--format": {
        "metavar": "SUFFIX",
        "help": "the format of a pipe, or of a name that tells nothing",
    },
}
READING = [flag for flag in _SHARED if flag != "--json"]
_REPEATABLE = {
    "rename": ("REGEX", "NEW"),
    "align_by": ("PATH",),
    "only": ("PATTERN",),
    "at": ("PATTERN", "OPTION=VALUE"),
}


def add_pair(parser: argparse.ArgumentParser) -> None:
    """Give a command its two inputs, and a report in JSON."""
    parser.add_argument("a", metavar="A")
    parser.add_argument("b", metavar="B")
    add(parser, "--json")


def add(parser: argparse.ArgumentParser, *flags: str) -> None:
    """Give a command some of the shared flags."""
    for flag in flags:
        parser.add_argument(flag, **_SHARED[flag])


def add_comparing(parser: argparse.ArgumentParser, names: Iterable[str] = OPTIONS) -> None:
    """Give a command the flags of some options of a comparison."""
    group = parser.add_argument_group("comparison options", argument_default=argparse.SUPPRESS)
    for name in names:
        option, flag = OPTIONS[name], f"--{name.replace('_', '-')}"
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
