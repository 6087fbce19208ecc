"""What each command does. Each returns its exit status."""

from __future__ import annotations

import argparse
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from eqreg._api import check_options, fingerprint
from eqreg._cli import reshape, terminal
from eqreg._cli.arguments import comparison_options
from eqreg._engine.call import compare
from eqreg._engine.engine import engine_for
from eqreg._engine.lookup import Parts
from eqreg._engine.scope import Scope
from eqreg._files.loading import CORE_FORMATS, Format, find_format, read
from eqreg._model.text import printable
from eqreg._registry.registration import Registration, target_name
from eqreg._registry.registry import default_registry
from eqreg._report.as_text import Line

_WIDTH = 88


def run_diff(arguments: argparse.Namespace) -> int:
    """Compare two files."""
    options = comparison_options(arguments)
    check_options(**options)  # Before anything large is read.
    if arguments.limit < 1:
        raise ValueError(f"--limit must be at least 1, not {arguments.limit}")
    left, right = find_format(Path(arguments.a)), find_format(Path(arguments.b))
    a = _read(left, arguments.select_a or arguments.select, arguments)
    b = _read(right, arguments.select_b or arguments.select, arguments)
    options.setdefault("check_types", left.loader == right.loader)
    if _stores_ties_once(left):
        a = reshape.restore_ties(a, b)
    if _stores_ties_once(right):
        b = reshape.restore_ties(b, a)

    with terminal.progress(lambda: len(Parts(a, engine_for().rules, Scope()))) as observer:
        found = compare(a, b, options, arguments.limit, observer)
    terminal.show([Line(text=found.to_json())] if arguments.json else found._lines())
    return 1 if found else 0


def run_fingerprint(arguments: argparse.Namespace) -> int:
    """Hash one file."""
    value = _read(find_format(Path(arguments.file)), arguments.select, arguments)
    print(fingerprint(value, ignore=arguments.ignore))
    return 0


def run_plugins(arguments: argparse.Namespace) -> int:
    """List what is installed."""
    from importlib.metadata import version

    lines = [Line("core", f" {version('eqreg')}"), *_field("formats", CORE_FORMATS)]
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


def _read(found: Format, path: str | None, arguments: argparse.Namespace) -> object:
    value = read(found, allow_pickle=arguments.allow_pickle)
    try:
        return reshape.strip_prefixes(reshape.select(value, path or ""), arguments.strip_prefix)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{found.file}: {error}") from error


def _stores_ties_once(found: Format) -> bool:
    return ".safetensors" in found.file.name.lower()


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
