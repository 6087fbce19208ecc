"""The functions that users call."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from eqreg._call import (
    DEFAULT_LIMIT,
    Call,
    OptionKeywords,
    Patterns,
    check_limit,
    compare,
    engine_for,
)
from eqreg._folds.fold import Flattener
from eqreg._model.difference import ABSENT, unequal
from eqreg._model.options import DEFAULTS, Options
from eqreg._model.path import Path
from eqreg._model.text import class_name, preview
from eqreg._registry.registry import Registry
from eqreg._report.diff import Diff, MismatchError
from eqreg._scopes.scope import UNPATTERNED, Scope
from eqreg._views.view import View, resolve
from eqreg._walk.findings import Findings
from eqreg._walk.state import Transform, WalkState

if TYPE_CHECKING:
    from typing_extensions import Unpack


def equal(a: object, b: object, /, **options: Unpack[OptionKeywords]) -> bool:
    """Tell whether two values are the same, stopping at the first difference.

    >>> equal({"loss": [0.5, float("nan")]}, {"loss": [0.5, float("nan")]})
    True

    Raises:
        ComparisonError: If eqreg cannot tell.
    """
    if not options:
        return engine_for().are_equal(a, b)
    with Call(options) as call:
        has_passed = not call.walk(a, b, call.root, 0).truncated
        call.check(has_passed=has_passed)
    return has_passed


def diff(
    a: object, b: object, /, *, limit: int = DEFAULT_LIMIT, **options: Unpack[OptionKeywords]
) -> Diff:
    """Find where two values differ, up to `limit` differences.

    >>> print(diff({"lr": 0.5}, {"lr": 0.25}))
    1 difference in 1 place
    <BLANKLINE>
    lr    0.5 != 0.25    gap 0.25

    Raises:
        ComparisonError: If eqreg cannot tell.
    """
    check_limit(limit)
    return compare(a, b, options, limit)


class Comparison:
    """Compares many pairs under the same options, as the steps of one run.

    A single pair may leave nothing to compare. Only at the end of a ``with`` block in which none
    differed is it a `ComparisonError` if all of them did.

    >>> with Comparison(ignore="time") as comparison:
    ...     [comparison.equal(step, dict(step)) for step in ({"time": 0}, {"loss": 0.5})]
    [True, True]
    """

    def __init__(self, **options: Unpack[OptionKeywords]) -> None:
        self._call, self._has_differed = Call(options), False

    def __enter__(self) -> Comparison:
        return self

    def __exit__(self, raised: object, *_: object) -> None:
        with self._call as call:
            if not (raised or self._has_differed):
                call.check(has_passed=True)

    def equal(self, a: object, b: object, /) -> bool:
        """Do what `equal` does for one pair."""
        return self._call.confirms(a, b) or not self._walk(a, b, 0).truncated

    def diff(self, a: object, b: object, /, *, limit: int = DEFAULT_LIMIT) -> Diff:
        """Do what `diff` does for one pair."""
        check_limit(limit)
        findings = self._walk(a, b, limit)
        return self._call.partial_report(findings.differences, truncated=findings.truncated)

    def _walk(self, a: object, b: object, limit: int) -> Findings:
        with self._call.scratch():
            findings = self._call.walk(a, b, self._call.root, limit)
        self._has_differed |= bool(findings.truncated or findings.differences)
        return findings


def check_options(**options: Unpack[OptionKeywords]) -> None:
    """Raise what a comparison would for these options, before any long work has begun."""
    Call(options).close()


def assert_equal(
    actual: object, expected: object, /, *, msg: str = "", **options: Unpack[OptionKeywords]
) -> None:
    """Raise `MismatchError` unless the values are equal. In the report, `actual` is on the left."""
    __tracebackhide__ = True
    if found := compare(actual, expected, options):
        raise MismatchError(found, str(msg or ""))


def assert_close(
    actual: object, expected: object, /, *, msg: str = "", **options: Unpack[OptionKeywords]
) -> None:
    """Like `assert_equal`, but an unstated `rtol` or `atol` is picked by dtype.

    Where `ulps` or `rel_l2` is given, it is 0.
    """
    __tracebackhide__ = True
    if found := compare(actual, expected, options, by_dtype=True):
        raise MismatchError(found, str(msg or ""))


def union(
    a: Mapping[Any, Any], b: Mapping[Any, Any], /, **options: Unpack[OptionKeywords]
) -> dict[Any, Any]:
    """Merge two mappings into a new dict. Shared keys must be equal, and keep `a`'s value.

    >>> union({"uid": [7, 8]}, {"uid": [7, 8], "score": [1.0, 0.0]})
    {'uid': [7, 8], 'score': [1.0, 0.0]}

    Raises:
        MismatchError: If a shared key holds different values.
    """
    __tracebackhide__ = True
    left, right = (_as_dict(side, options.get("registry")) for side in (a, b))
    twins = {key: key for key in right}
    shared = [key for key in left if key in twins]
    # Each side keeps its own key objects, so that 1 against True is a conflict.
    theirs = {twins[key]: right.pop(key) for key in shared}
    ours = {key: left[key] for key in shared}
    with Call(options) as call:  # That no key is shared, or every one is ignored, is no fault.
        found = call.walk(ours, theirs, call.root, DEFAULT_LIMIT)
        if conflicts := call.partial_report(found.differences, truncated=found.truncated):
            raise MismatchError(conflicts, "cannot merge, since shared keys differ")
        call.check_selection()
        call.check_masks()
    return left | right


def _as_dict(mapping: object, registry: Registry | None) -> dict[Any, Any]:
    name = class_name(type(mapping))
    if not isinstance(mapping, Mapping):
        raise TypeError(f"union takes two mappings, not a {name}")
    node = resolve(mapping, engine_for(registry).rules, DEFAULTS).node
    if node and node.meta:
        raise TypeError(
            f"a dict cannot hold all of a {name}; for a TensorDict, use eqreg_tensordict.union"
        )
    return dict(mapping)


def view(
    value: object, /, *, check_private: bool = False, registry: Registry | None = None
) -> View:
    """Read one level of a value as a comparison would: as a node, an array or a leaf.

    >>> found = view({"lr": 0.5, "betas": (0.9, 0.99)})
    >>> found.label, list(found.parts)
    ('dict', ['lr', 'betas'])
    """
    return resolve(value, engine_for(registry).rules, Options(check_private=check_private))


def flatten_with_path(
    value: object, /, *, registry: Registry | None = None
) -> list[tuple[Path, object]]:
    """List the leaves of a nest with their paths, in the order of dm-tree.

    >>> [(str(path), leaf) for path, leaf in flatten_with_path({"b": [1], "a": 2})]
    [('a', 2), ('b[0]', 1)]
    """
    engine = engine_for(registry)
    flattener = Flattener(engine.rules)
    engine.fold(flattener, value, UNPATTERNED)
    return flattener.leaves


def fingerprint(
    value: object,
    /,
    *,
    ignore: Patterns = (),
    registry: Registry | None = None,
) -> str:
    """Hash a value so that equal values get the same text, in any process on any machine.

    >>> fingerprint({"a": 0.0, "b": 1}) == fingerprint({"b": 1, "a": -0.0})
    True

    Raises:
        ComparisonError: If the value has a cycle or an opaque leaf.
    """
    with Call({"ignore": ignore, "registry": registry}) as call:
        return call.fingerprint(value)


def checksums(
    value: object, /, *, ignore: Patterns = (), registry: Registry | None = None
) -> dict[str, str]:
    """Give a checksum for each leaf, by path. An array's is the same in any library, anywhere.

    What is in no leaf, such as a class or an empty container, has an entry too.

    >>> before, after = (checksums({"lr": 0.1, "betas": [0.9, beta]}) for beta in (0.99, 0.95))
    >>> [path for path in before if before[path] != after[path]]
    ['betas[1]']

    Raises:
        ComparisonError: If the value has a cycle or an opaque leaf.
    """
    with Call({"ignore": ignore, "registry": registry}) as call:
        return call.checksums(value)


def outline(
    value: object,
    replace: Callable[[Path, Any], object],
    /,
    *,
    ignore: Patterns = (),
    check_private: bool = False,
    registry: Registry | None = None,
) -> object:
    """Copy a nest's structure, with ``replace(path, leaf)`` in place of each leaf.

    Two outlines compare as their values would, at the same paths, and pickle without the
    values' classes. So one process can compare another's nest while the leaves stay there.

    >>> a, b = (outline({"k": [text]}, lambda path, leaf: len(leaf)) for text in ("a", "bc"))
    >>> diff(a, b)[0].path
    Path(('k', 0))
    """
    from eqreg._snapshots.outline import Outliner

    with Call({"ignore": ignore, "check_private": check_private, "registry": registry}) as call:
        engine, root = call.engine, call.root
        return root and engine.fold(Outliner(engine.rules, replace), value, root)


def save(value: object, path: str | os.PathLike[str], /, **options: Unpack[OptionKeywords]) -> None:
    """Write a snapshot of a value, which `load` reads without pickle and without its classes.

    It holds what a comparison under these options compares or reads, and of a secret its digest.
    It replaces only a snapshot, and only once the whole of the new one is written.

    Raises:
        ComparisonError: If the value has a cycle or an opaque leaf.
        FileExistsError: If the path holds a file of another kind.
        ValueError: If the path does not end with ``.eqreg``.
    """
    from eqreg._snapshots.writer import write_snapshot

    if not isinstance(path, (str, os.PathLike)):  # NumPy's save takes the path first.
        raise TypeError(f"save takes the value and then the path, which cannot be {preview(path)}")
    write_snapshot(value, pathlib.Path(path), options)


class Like:
    """What `like` returns."""

    # These make arrays and frames on the left of == defer to it, and not compare cell by cell.
    __array_ufunc__ = None
    __array_priority__ = __pandas_priority__ = 1_000_000

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, expected: object, options: OptionKeywords) -> None:
        self._expected, self._options = expected, options

    def __eq__(self, actual: object) -> bool:
        return equal(actual, self._expected, **self._options) or not self._diff(actual, 1)

    def __repr__(self) -> str:
        options = (f", {name}={preview(value)}" for name, value in self._options.items())
        return f"like({preview(self._expected)}{''.join(options)})"

    def _diff(self, actual: object, limit: int = DEFAULT_LIMIT) -> Diff:
        with Call(self._options) as call:
            scope = call.root and call.root.noting(has_wildcards=True)
            found = call.run(actual, self._expected, scope, Findings(limit), _Wildcards())
            return call.report(found.differences, truncated=found.truncated)


class _Wildcards(Transform):
    """Lets a `Like`, ``mock.ANY`` or ``pytest.approx`` in the expected value judge its place."""

    def values(
        self, walk: WalkState, a: object, b: object, scope: Scope
    ) -> tuple[object, object, Scope]:
        is_wildcard = class_name(type(b)).startswith(("unittest.mock._ANY", "_pytest."))
        if a is ABSENT or not (scope.is_selected and (is_wildcard or isinstance(b, Like))):
            return a, b, scope
        if isinstance(b, Like):
            for found in b._diff(a):
                walk.findings.add(replace, found)
        elif b != a:
            walk.findings.add(unequal, a, b)
        return None, None, UNPATTERNED


def like(expected: object, /, **options: Unpack[OptionKeywords]) -> Like:
    """Make an object whose ``==`` is `equal` with these options. pytest shows the full report.

    >>> {"loss": 0.5001} == like({"loss": 0.5}, atol=1e-3)
    True
    """
    check_options(**options)
    return Like(expected, options)
