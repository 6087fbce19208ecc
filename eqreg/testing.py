"""A kit for plugin authors: checks the laws of a comparator or a loader on specimens."""

from __future__ import annotations

import copy as copying
import math
import os
import pathlib
import pickle
import pkgutil
import re
import shutil
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from functools import partial
from importlib.util import find_spec
from itertools import combinations, product
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from eqreg._api import Comparison, diff, equal, fingerprint, flatten_with_path, save, view
from eqreg._arrays.comparator import ArrayComparator
from eqreg._comparators.attributes import cached_properties, instance_state
from eqreg._files.comparing import diff_files
from eqreg._files.loading import load
from eqreg._model.comparator import Kind
from eqreg._model.difference import ABSENT
from eqreg._model.errors import ComparisonError, describe
from eqreg._model.options import Options
from eqreg._model.path import Path
from eqreg._model.text import listing, preview
from eqreg._registry.plugins import Plugin
from eqreg._registry.registration import Registration, find_loaded
from eqreg._registry.registry import Registry, default_registry
from eqreg._views.view import View

__all__ = ["LawError", "check_laws", "check_loader"]

_ANY_GAP = 1e30
_OPTION_SETS: tuple[dict[str, Any], ...] = (
    {},
    {"atol": 1, "rtol": 0.1},
    {"equal_nan": False},
    {"check_types": False, "check_dtype": False},
)
_SNAPSHOT_OPTION_SETS = (
    *_OPTION_SETS,
    {"atol": _ANY_GAP},
    {"max_mismatch": 0.5},
    {"unordered": True},
)
# While a pattern may still match further down, the walk takes no verdict on a whole container.
_FORCE_UNPACKING = "**.eqreg_testing_matches_nothing"
_ADDRESS = re.compile(rb"\d{8,}")  # torch names each storage in a pickle by its address.
_LARGEST_DENSE = 1 << 24  # A sparse specimen of more values is not made dense.
_STATE_DEPTH = 4
_STATE_WIDTH = 100
_PARTS_SHOWN = 3
_SNAPSHOT_LAW = "snapshots agree with originals"


class LawError(AssertionError):
    """A comparator or a loader broke the law that `law` names."""

    def __init__(self, law: str, evidence: str) -> None:
        super().__init__(law, evidence)
        self.law = law

    def __str__(self) -> str:
        return f'the law "{self.law}" is broken: {self.args[1]}'


def check_laws(
    specimens: Iterable[object],
    /,
    *,
    plugin: str | None = None,
    registry: Registry | None = None,
    copy: Callable[[Any], object] = copying.deepcopy,
) -> None:
    """Check the laws of comparison on specimens that all differ from one another.

    Args:
        specimens: At least two values. Include near misses, and awkward ones such as NaN.
        plugin: The name of your entry point. It must load, and a specimen must reach it.
        registry: The registry to use. Its own dotted names are checked too.
        copy: Makes an independent, equal copy of a specimen.

    Raises:
        LawError: For the first law that is broken.
    """
    __tracebackhide__ = True
    values = list(specimens)
    if len(values) < 2:
        raise ValueError("check_laws needs at least two specimens")
    registry = registry or default_registry
    named = _checked_plugin(registry, plugin)
    copies = list(map(copy, values))
    names = [f"specimen {number} ({preview(value)})" for number, value in enumerate(values)]
    for value in values:
        _state(value)  # A first pickling may fill a cache, and so may a preview.
    states = list(map(_states, values))

    for name, value, twin, state in zip(names, values, copies, states, strict=True):
        _check_sparse_entries(value, name, registry)
        _check_pair(value, twin, f"{name} and its copy", registry, expected=True)
        _check_unchanged(value, name, state)
    for i, j in combinations(range(len(values)), 2):
        _check_pair(values[i], values[j], f"{names[i]} and {names[j]}", registry, expected=False)
    if named:
        _check_reached(named, values, registry)
    _check_tolerances(values, names, registry)
    _check_snapshots(values, copies, names, registry)
    for name, value, state in zip(names, values, states, strict=True):
        _check_unchanged(value, name, state)


def check_loader(
    files: Iterable[str | os.PathLike[str]],
    /,
    *,
    plugin: str | None = None,
    registry: Registry | None = None,
    allow_pickle: bool = False,
) -> None:
    """Check the laws of loading on files, or folders, whose values all differ from one another.

    Args:
        files: At least two, as the format's own library wrote them.
        plugin: The name of your entry point. It must load, and a file must be of its formats.
        registry: The registry to use.
        allow_pickle: As for `eqreg.load`.

    Raises:
        LawError: For the first law that is broken.
    """
    __tracebackhide__ = True
    paths = list(map(pathlib.Path, files))
    if len(paths) < 2:
        raise ValueError("check_loader needs at least two files")
    registry = registry or default_registry
    if named := _checked_plugin(registry, plugin):
        is_reached = any(_has_format(path, key) for path in paths for key in named.loaders)
        _require("a specimen reaches the plugin", is_reached, f"no file has a format of {plugin}")
    values = {path: _checked_value(path, registry, allow_pickle) for path in paths}
    for a, b in combinations(paths, 2):
        law, case = "diff_files agrees with load", f"{a} and {b}"
        _require(
            "different specimens differ",
            not equal(values[a], values[b], registry=registry),
            f"{case} are equal",
        )
        with _law(law, case):
            found = diff_files(a, b, registry=registry, allow_pickle=allow_pickle)
        _require(law, bool(found), f"it finds no difference between {case}")


def _check_pair(a: object, b: object, pair: str, registry: Registry, *, expected: bool) -> None:
    __tracebackhide__ = True
    for options in _OPTION_SETS:
        case = f"{pair}, with {options}" if options else pair
        # A specimen may be a lone NaN or hold no data, which `equal` would refuse as an empty pass.
        plain = Comparison(registry=registry, **options)
        unpacking = Comparison(registry=registry, ignore=_FORCE_UNPACKING, **options)
        with _law("a verdict is given", case):
            verdict, swapped, unpacked = plain.equal(a, b), plain.equal(b, a), unpacking.equal(a, b)
        _require("symmetry", verdict == swapped, f"the order matters for {case}")
        _require(
            "equal agrees with unpack", verdict == unpacked, f"equal gives {verdict} for {case}"
        )
        with _law("equal agrees with diff", case):
            found = plain.diff(a, b)
        _require(
            "equal agrees with diff", verdict != bool(found), f"equal gives {verdict} for {case}"
        )
        if not options and expected:
            _require("copies are equal", verdict, f"{case}: {found}")
        elif not options:
            _require("different specimens differ", not verdict, f"{case} compare equal")
    prints = _fingerprint(a, registry), _fingerprint(b, registry)
    agree = None in prints or (prints[0] == prints[1]) == expected
    _require("fingerprints agree with equal", agree, f"equal gives {expected} for {pair}")


def _views(value: object, registry: Registry) -> Iterator[tuple[Path, View]]:
    """Give the view of each value in a nest, once. Another law reports those that raise."""
    seen: dict[int, object] = {}
    waiting = [(Path(), value)]
    while waiting:
        path, value = waiting.pop()
        if id(value) not in seen:
            seen[id(value)] = value
            with suppress(Exception):
                found = view(value, registry=registry)
                yield path, found
                members = node.children if (node := found.node) and node.kind is Kind.SET else ()
                parts = {**found.parts, **{each: each for each in members}}
                waiting += [(Path((*path, key)), part) for key, part in parts.items()]


def _check_reached(plugin: Plugin, values: list[object], registry: Registry) -> None:
    __tracebackhide__ = True
    own = [registration.load() for registration in plugin.registrations]
    layers = (layer for _, each in _views(values, registry) for layer in each.layers())
    is_reached = any(layer.comparator in own for layer in layers)
    _require("a specimen reaches the plugin", is_reached, f"{plugin.name} compares none of them")


def _check_tolerances(values: list[object], names: list[str], registry: Registry) -> None:
    """Hold a comparator that judges leaves itself to the tolerances, which eqreg cannot apply."""
    __tracebackhide__ = True
    leaves = [{path: x for path, x in _views(each, registry) if _is_judged(x)} for each in values]
    for i, j in combinations(range(len(values)), 2):
        for path in leaves[i].keys() & leaves[j].keys():
            x, y = leaves[i][path], leaves[j][path]
            if type(x.value) is type(y.value) and _differ_only_in_floats(x, y):
                _require(
                    "tolerances apply",
                    equal(x.value, y.value, atol=_ANY_GAP, equal_nan=True, registry=registry),
                    f"{names[i]} and {names[j]} differ only in floats, but under any atol. "
                    "Unpack them to a Node, which can also name the parts that are exact",
                )


def _is_judged(found: View) -> bool:
    """Tell a leaf whose verdict comes from an `equal` that is not the core's. Labels are exact."""
    if found.reader and "labels" in (found.reader.column(found.subject) or ()):
        return False
    return found.is_leaf and not found.comparator.equal.__module__.startswith("eqreg.")


def _differ_only_in_floats(x: View, y: View) -> bool:
    """Look at two leaves without asking their comparator's `equal`."""
    if x.reader:
        return bool(ArrayComparator.equal(x.reader, x.value, y.value, Options(atol=_ANY_GAP)))
    ours, theirs = instance_state(x.value), instance_state(y.value)
    try:
        pairs = zip(flatten_with_path(ours), flatten_with_path(theirs), strict=True)
        unlike = [a for (_, a), (_, b) in pairs if not equal(a, b)]
        kinds = [str(getattr(leaf, "dtype", type(leaf))) for leaf in unlike]
        are_floats = bool(kinds) and all("float" in kind or "complex" in kind for kind in kinds)
        return are_floats and equal(ours, theirs, atol=_ANY_GAP)
    except (ComparisonError, ValueError):
        return False


def _check_snapshots(
    values: list[object], copies: list[object], names: list[str], registry: Registry
) -> None:
    """Put each specimen's snapshot in its place, against its copy and the next specimen."""
    __tracebackhide__ = True
    for number, (name, value) in enumerate(zip(names, values, strict=True)):
        stored = _stored(value, name, registry)
        if stored is ABSENT:
            continue
        prints = _fingerprint(value, registry), _fingerprint(stored, registry)
        _require(
            _SNAPSHOT_LAW, prints[0] == prints[1], f"{name} has another fingerprint once saved"
        )
        following = (number + 1) % len(values)
        others = ("its copy", copies[number]), (names[following], values[following])
        for (other_name, other), options in product(others, _SNAPSHOT_OPTION_SETS):
            case = f"the snapshot of {name} against {other_name}, with {options}"
            for side in (1, -1):
                with _law(_SNAPSHOT_LAW, case):
                    live, saved = (
                        _findings(*(each, other)[::side], registry=registry, **options)
                        for each in (value, stored)
                    )
                _require(_SNAPSHOT_LAW, live == saved, f"{case} gives {saved}, not {live}")


def _stored(value: object, name: str, registry: Registry) -> object:
    """Save and load all that any option reads. A cycle or an opaque leaf gives `ABSENT`."""
    with TemporaryDirectory() as folder, _law(_SNAPSHOT_LAW, f"saving and loading {name}"):
        file = pathlib.Path(folder, "specimen.eqreg")
        try:
            save(value, file, check_private=True, check_dtype=False, registry=registry)
        except ComparisonError as error:
            if error.__cause__:
                raise
            return ABSENT
        return load(file)


def _findings(a: object, b: object, **keywords: Any) -> list[tuple[str, str]]:
    try:
        return sorted((str(each.path), each.kind) for each in diff(a, b, **keywords))
    except ComparisonError as error:  # Not every value has rows to put in order.
        return [(str(error.path), "refused")]


def _has_format(path: pathlib.Path, key: str) -> bool:
    is_marker = key.startswith("/")
    return any(path.glob(key[1:])) if is_marker else fnmatch(path.name.lower(), f"*{key}")


def _checked_value(path: pathlib.Path, registry: Registry, allow_pickle: bool) -> object:
    """Load a file, and check the laws that concern it alone."""
    __tracebackhide__ = True
    read = partial(load, allow_pickle=allow_pickle, registry=registry)
    same = partial(equal, registry=registry)
    before = _bytes_of(path)
    with _law("a file loads", str(path)):
        value, again = read(path), read(path)
    _require("no mutation", _bytes_of(path) == before, f"loading changed {path}")
    _require("copies are equal", same(value, again), f"{path} gives another value each time")
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        twin = pathlib.Path(folder, path.name)
        (shutil.copytree if path.is_dir() else shutil.copyfile)(path, twin)
        try:
            owned = read(twin)
        except (OSError, ValueError):  # It has parts, which stayed behind.
            return value
        _require("copies are equal", same(value, owned), f"{path} differs from its copy")
        for file, content in _bytes_of(twin).items():
            with file.open("r+b") as opened:  # In place, so that a mapping of it changes too.
                opened.write(bytes(len(content)))
        law = "a value outlives its file"
        with _law(law, f"the value of {path}"):
            is_kept = same(value, owned)
        _require(law, is_kept, f"the value of {path} changes when the file does")
    return value


def _bytes_of(path: pathlib.Path) -> dict[pathlib.Path, bytes]:
    return {file: file.read_bytes() for file in (path, *path.rglob("*")) if file.is_file()}


def _check_sparse_entries(value: object, name: str, registry: Registry) -> None:
    __tracebackhide__ = True
    law = "sparse_entries agrees with to_numpy"
    for path, found in _views(value, registry):
        if found.reader:
            case = f"{path} of {name}" if path else name
            with _law(law, case):
                fault = _sparse_fault(found.reader, found.subject)
            _require(law, not fault, f"for {case}, {fault}")


def _sparse_fault(comparator: ArrayComparator, array: object) -> str | None:
    """Say what is wrong with the entries of a sparse array, if anything is."""
    entries = comparator.sparse_entries(array)
    if entries is None:
        return None
    import numpy as np

    positions, values = entries
    size = math.prod(array.shape)  # type: ignore[attr-defined]
    if positions.ndim != 1 or positions.shape != values.shape:
        return f"there are {positions.shape} positions and {values.shape} values"
    if (np.diff([-1, *positions.tolist(), size]) <= 0).any():
        return f"the positions {preview(positions.tolist())} do not ascend within range({size})"
    if size > _LARGEST_DENSE:
        return None
    try:
        dense = np.asarray(comparator.to_numpy(array)).reshape(-1)
    except Exception:  # It may serve only the dense arrays of its library.
        return None
    scattered = np.zeros(size, values.dtype)
    scattered[positions] = values
    found = diff(scattered, dense, check_dtype=False, registry=Registry(plugins=False))
    return f"the entries differ from the flat array: {found[0].message}" if found else None


def _check_unchanged(value: object, name: str, before: dict[Path, object]) -> None:
    """Name the deepest parts that changed, since each changes all that hold it too."""
    __tracebackhide__ = True
    if _state(value) == before[Path()]:
        return
    after = _states(value)
    changed = [path for path in before | after if before.get(path) != after.get(path)]
    holders = {path[:-1] for path in changed if path}
    altered = [path for path in changed if path not in holders and not _is_cache(path, before)]
    if not altered:
        return
    deepest = [str(path) for path in altered if path]
    parts = f"{listing(deepest[:_PARTS_SHOWN], len(deepest))} of " if deepest else ""
    raise LawError("no mutation", f"comparing changed {parts}{name}")


def _is_cache(path: Path, before: dict[Path, object]) -> bool:
    """Tell a part that was None or an unread cached property, or is new and named as a cache is."""
    for end, key in enumerate(path, 1):
        place = Path(path[:end])
        if place not in before:
            return str(key).startswith("_") or any("cache" in str(each) for each in place)
        if before[place] == _state(None):
            return True
    return False


def _checked_plugin(registry: Registry, name: str | None) -> Plugin | None:
    """Check the dotted names of a registry and of one of its plugins, and give that plugin."""
    __tracebackhide__ = True
    plugin = None
    registrations: list[Registration] = list(registry._registrations)
    if name is not None:
        plugin = next((each for each in registry._plugins if each.name == name), None)
        if plugin is None or not plugin.working:
            reason = (
                plugin.failure or "it is disabled" if plugin else "no entry point has that name"
            )
            raise LawError("the plugin loads", f"{name}: {reason}")
        registrations += plugin.registrations
        for loader in plugin.loaders.values():
            for reference in loader.references:
                with _law("dotted names resolve", reference):
                    pkgutil.resolve_name(reference)
    for registration in registrations:
        with _law("dotted names resolve", str(registration.comparator)):
            registration.load()
        for target in (each for each in registration.targets if isinstance(each, str)):
            if registration.plugin and not find_spec(target.partition(".")[0]):
                continue  # A plugin may cover libraries that it does not require.
            with _law("dotted names resolve", target):
                found = pkgutil.resolve_name(target)
            visible = isinstance(found, type) and find_loaded(target, [found.__name__]) is found
            _require("dotted names resolve", visible, f"{target} does not name a class")
    return plugin


def _fingerprint(value: object, registry: Registry) -> str | None:
    """Give None for a value with a cycle or an opaque leaf, which has no fingerprint to check."""
    try:
        return fingerprint(value, registry=registry)
    except ComparisonError as error:
        if error.__cause__:
            raise LawError("fingerprints agree with equal", str(error)) from error
        return None


def _states(value: object, path: tuple[Hashable, ...] = ()) -> dict[Path, object]:
    """Take a snapshot of a value, and of its attributes and items down to a few levels."""
    states: dict[Path, object] = {Path(path): _state(value)}
    if len(path) < _STATE_DEPTH and not isinstance(value, (type, ModuleType)):
        cls: type = type(value)
        parts: dict[Hashable, object] = dict.fromkeys(cached_properties(cls))
        parts.update(instance_state(value).items())
        if isinstance(value, (dict, list, tuple)) and len(value) <= _STATE_WIDTH:
            parts.update(value if isinstance(value, dict) else enumerate(value))
        for key, part in parts.items():
            states |= _states(part, (*path, key))
    return states


def _state(value: object) -> bytes | str:
    """Take a snapshot that does not rely on the comparator under test."""
    try:
        return _ADDRESS.sub(b"", pickle.dumps(value))
    except Exception:
        return repr(getattr(value, "__dict__", value))


def _require(law: str, holds: bool, evidence: str) -> None:
    __tracebackhide__ = True
    if not holds:
        raise LawError(law, evidence)


@contextmanager
def _law(law: str, case: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise LawError(law, f"{case} raised {describe(error)}") from error
