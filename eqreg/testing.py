"""A kit for plugin authors: checks a comparator's laws on specimens of its type."""

from __future__ import annotations

import copy as copying
import math
import pickle
import pkgutil
import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from itertools import combinations
from types import ModuleType
from typing import Any

from eqreg._api import diff, equal, fingerprint, flatten_with_path
from eqreg._arrays.comparator import ArrayComparator
from eqreg._comparators.attributes import instance_state
from eqreg._engine.call import engine_for
from eqreg._model.errors import ComparisonError, describe
from eqreg._model.options import DEFAULTS
from eqreg._model.path import Path
from eqreg._model.text import listing, preview
from eqreg._registry.registration import Registration, find_loaded
from eqreg._registry.registry import Registry, default_registry
from eqreg._views.view import resolve

__all__ = ["LawError", "check_laws"]

_OPTION_SETS: tuple[dict[str, Any], ...] = (
    {},
    {"atol": 1, "rtol": 0.1},
    {"equal_nan": False},
    {"check_types": False, "check_dtype": False},
)
# While a pattern may still match further down, the walk takes no verdict on a whole container.
_FORCE_UNPACKING = "**.eqreg_testing_matches_nothing"
_ADDRESS = re.compile(rb"\d{8,}")  # torch names each storage in a pickle by its address.
_LARGEST_DENSE = 1 << 24  # A sparse specimen of more values is not made dense.
_STATE_DEPTH = 3
_STATE_WIDTH = 100
_PARTS_SHOWN = 3


class LawError(AssertionError):
    """A comparator broke the law that `law` names."""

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
        plugin: The name of your entry point. It must load, and its dotted names must resolve.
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
    _check_names(registry, plugin)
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
    for name, value, state in zip(names, values, states, strict=True):
        _check_unchanged(value, name, state)


def _check_pair(a: object, b: object, pair: str, registry: Registry, *, expected: bool) -> None:
    __tracebackhide__ = True
    for options in _OPTION_SETS:
        case = f"{pair}, with {options}" if options else pair
        keywords = {**options, "registry": registry}
        with _law("a verdict is given", case):
            verdict, swapped = equal(a, b, **keywords), equal(b, a, **keywords)
            unpacked = equal(a, b, ignore=_FORCE_UNPACKING, **keywords)
        _require("symmetry", verdict == swapped, f"the order matters for {case}")
        _require(
            "equal agrees with unpack", verdict == unpacked, f"equal gives {verdict} for {case}"
        )
        with _law("equal agrees with diff", case):
            found = diff(a, b, **keywords)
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


def _check_sparse_entries(value: object, name: str, registry: Registry) -> None:
    __tracebackhide__ = True
    try:
        leaves = flatten_with_path(value, registry=registry)
    except ComparisonError:  # A cycle has no flat form, and another law reports any other cause.
        return
    law = "sparse_entries agrees with to_numpy"
    for path, leaf in leaves:
        resolved = resolve(leaf, engine_for(registry).rules, DEFAULTS)
        if resolved.reader:
            case = f"{path} of {name}" if path else name
            with _law(law, case):
                fault = _sparse_fault(resolved.reader, resolved.subject)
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
    deepest = [str(path) for path in changed if path and path not in holders]
    parts = f"{listing(deepest[:_PARTS_SHOWN], len(deepest))} of " if deepest else ""
    raise LawError("no mutation", f"comparing changed {parts}{name}")


def _check_names(registry: Registry, name: str | None) -> None:
    __tracebackhide__ = True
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
            with _law("dotted names resolve", target):
                found = pkgutil.resolve_name(target)
            visible = isinstance(found, type) and find_loaded(target, [found.__name__]) is found
            _require("dotted names resolve", visible, f"{target} does not name a class")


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
        parts: dict[Hashable, object] = dict(instance_state(value).items())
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
