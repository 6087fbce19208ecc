"""Picks the loader for a path, and turns its failures into one line."""

from __future__ import annotations

import inspect
import os
import pickle
import pkgutil
from pathlib import Path
from typing import NamedTuple

from eqreg._comparators.refusal import needs_plugin
from eqreg._model.errors import describe
from eqreg._model.text import printable, shorten
from eqreg._registry.official import PLUGIN_OF_FORMAT
from eqreg._registry.registry import default_registry

CORE_FORMATS = {
    ".json": "eqreg._files.json_formats:load_json",
    ".jsonl": "eqreg._files.json_formats:load_json_lines",
    ".ndjson": "eqreg._files.json_formats:load_json_lines",
}


class Format(NamedTuple):
    """The file to read, and the ``module:function`` that reads it."""

    file: Path
    loader: str


def load(path: str | os.PathLike[str], /, *, allow_pickle: bool = False) -> object:
    """Read a file or a folder with the loader for its format. Arrays are mapped, not copied.

    Args:
        path: Its suffix, or for a folder the files in it, decide the format.
        allow_pickle: Allow files that need full pickle, which can run code from the file.

    Raises:
        OSError: If the path cannot be opened.
        ValueError: If its format is unknown, or its content damaged or refused.
    """
    return read(find_format(Path(path)), allow_pickle=allow_pickle)


def find_format(path: Path) -> Format:
    """Decide how to read a path."""
    path.stat()
    owners: dict[str, dict[str, str]] = {key: {} for key in CORE_FORMATS}
    for plugin in default_registry._plugins:
        for key, loader in plugin.loaders.items():
            owners.setdefault(key, {})[plugin.name] = loader
    files = _fitting(path, [*owners, *PLUGIN_OF_FORMAT])
    if not files:
        kind = "/" if path.is_dir() else "."
        known = ", ".join(key.lstrip("/") for key in owners if key.startswith(kind))
        lacks = "the folder holds none of" if path.is_dir() else "the suffix is none of"
        raise _trouble(path, f"unknown format; {lacks} {known or 'the formats that plugins add'}")
    key, file = next(iter(files.items()))
    if key not in owners:
        raise _trouble(path, needs_plugin(PLUGIN_OF_FORMAT[key]))
    if len(owners[key]) > 1:
        raise _trouble(
            path,
            f"the plugins {' and '.join(owners[key])} each claim {key}; "
            "name one in EQREG_DISABLE_PLUGINS",
        )
    return Format(file, next(iter(owners[key].values()), None) or CORE_FORMATS[key])


def _fitting(path: Path, keys: list[str]) -> dict[str, Path]:
    """Map the formats that fit, the best first, to the file that each would read."""
    if path.is_dir():
        inside = {f"/{file.name.lower()}": file for file in path.iterdir()}
        return {key: inside[key] for key in keys if key in inside}
    return {
        key: path for key in sorted(keys, key=len, reverse=True) if path.name.lower().endswith(key)
    }


def read(found: Format, *, allow_pickle: bool) -> object:
    """Run a loader."""
    try:
        loader = pkgutil.resolve_name(found.loader)
        if "allow_pickle" in inspect.signature(loader).parameters:
            return loader(found.file, allow_pickle=allow_pickle)
        return loader(found.file)
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise
        cause = _cause(error, allow_pickle) if found.file.stat().st_size else "it is empty"
        raise _trouble(found.file, cause) from error


def _cause(error: Exception, allow_pickle: bool) -> str:
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if isinstance(error, UnicodeDecodeError):
        return f"it is not {error.encoding} text; save it as UTF-8"
    text = shorten(str(error).strip().split("\n")[0], 240)
    if isinstance(error, pickle.UnpicklingError) and not allow_pickle:
        remedy = "if you trust the file, pass --allow-pickle (allow_pickle=True in Python)"
        return f"{text}. Full pickle can run code; {remedy}"
    return text if type(error) is ValueError else f"it is damaged or cut short ({describe(error)})"


def _trouble(path: Path, cause: str) -> ValueError:
    return ValueError(printable(f"{path}: {cause}"))
