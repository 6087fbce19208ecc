"""The functions that users call."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, TypedDict

from eqreg._engine.engine import engine_for
from eqreg._engine.findings import Findings
from eqreg._engine.fingerprint import FORMAT, SKIPPED, Hasher
from eqreg._engine.flatten import flatten
from eqreg._engine.outline import Outliner
from eqreg._engine.resolve import resolve
from eqreg._engine.scope import Scope
from eqreg._engine.walk import Walk
from eqreg._model.path import Path
from eqreg._model.text import class_name, preview
from eqreg._registry.registry import Registry
from eqreg._report.diff import Diff, MismatchError

if TYPE_CHECKING:
    from typing_extensions import Unpack

DEFAULT_LIMIT = 1000


class OptionKeywords(TypedDict, total=False):
    """The options of a comparison, for annotating ``**options: Unpack[OptionKeywords]``."""

    rtol: float | None
    """Relative tolerance for floats; None picks by dtype. Default 0."""
    atol: float | None
    """Absolute tolerance for floats and integers; None picks by dtype. Default 0."""
    equal_nan: bool
    """NaN and NaT match themselves at the same position. Default True."""
    check_types: bool
    """Off, a list meets a tuple, an int a float, and an ndarray a Tensor. Default True."""
    check_dtype: bool
    """Arrays must have the same dtype. Default True."""
    check_device: bool
    """Arrays must be on the same device. Default False."""
    check_key_order: bool
    """Mappings must have their keys in the same order. Default False."""
    ignore: str | Path | Collection[str | Path]
    """Path patterns to skip, even when missing on one side."""
    at: Mapping[Any, Mapping[str, Any]]
    """Options for the subtrees that patterns match, and a boolean mask as ``where``."""
    registry: Registry | None
    """The comparators to use, in place of the default ones."""


def equal(a: object, b: object, /, **options: Unpack[OptionKeywords]) -> bool:
    """Tell whether two values are the same, stopping at the first difference.

    >>> equal({"loss": [0.5, float("nan")]}, {"loss": [0.5, float("nan")]})
    True

    Raises:
        ComparisonError: If eqreg cannot tell.
    """
    engine = engine_for(options.pop("registry", None))
    scope = engine.start(options)[0] if options else Scope(engine.defaults)
    findings = Findings(0)
    if scope:
        Walk(engine.rules, findings).run(a, b, scope)
    return not findings.truncated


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
    if type(limit) is not int:
        raise TypeError(f"limit must be an int, not {preview(limit)}")
    if limit < 1:
        raise ValueError(f"limit must be at least 1, not {limit}")
    return collect(a, b, Findings(limit), dict(options))


def collect(a: object, b: object, findings: Findings, options: dict[str, Any]) -> Diff:
    """Run `diff` into findings that the caller can watch meanwhile."""
    engine = engine_for(options.pop("registry", None))
    scope, plan = engine.start(options)
    if scope:
        Walk(engine.rules, findings).run(a, b, scope)
    unmatched = plan.unmatched() if plan and not findings.truncated else ()
    return Diff(findings.differences, truncated=findings.truncated, unmatched=unmatched)


def assert_equal(actual: object, expected: object, /, **options: Unpack[OptionKeywords]) -> None:
    """Raise `MismatchError` unless the values are equal. In the report, `actual` is on the left."""
    __tracebackhide__ = True
    if found := collect(actual, expected, Findings(DEFAULT_LIMIT), dict(options)):
        raise MismatchError(found)


def assert_close(actual: object, expected: object, /, **options: Unpack[OptionKeywords]) -> None:
    """Like `assert_equal`, but `rtol` and `atol` are picked by dtype unless given."""
    __tracebackhide__ = True
    options.setdefault("rtol", None)
    options.setdefault("atol", None)
    assert_equal(actual, expected, **options)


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
    if conflicts := collect(ours, theirs, Findings(DEFAULT_LIMIT), dict(options)):
        raise MismatchError(conflicts, "cannot merge, since shared keys differ")
    return left | right


def _as_dict(mapping: object, registry: Registry | None) -> dict[Any, Any]:
    name = class_name(type(mapping))
    if not isinstance(mapping, Mapping):
        raise TypeError(f"union takes two mappings, not a {name}")
    engine = engine_for(registry)
    node = resolve(mapping, engine.rules, engine.defaults).node
    if node and node.meta:
        raise TypeError(
            f"a dict cannot hold all of a {name}; for a TensorDict, use eqreg_tensordict.union"
        )
    return dict(mapping)


def flatten_with_path(
    value: object, /, *, registry: Registry | None = None
) -> list[tuple[Path, object]]:
    """List the leaves of a nest with their paths, in the order of dm-tree.

    >>> [(str(path), leaf) for path, leaf in flatten_with_path({"b": [1], "a": 2})]
    [('a', 2), ('b[0]', 1)]
    """
    engine = engine_for(registry)
    return flatten(value, engine.rules, engine.defaults)


def fingerprint(
    value: object,
    /,
    *,
    ignore: str | Path | Collection[str | Path] = (),
    registry: Registry | None = None,
) -> str:
    """Hash a value so that equal values get the same text, in any process on any machine.

    >>> fingerprint({"a": 0.0, "b": 1}) == fingerprint({"b": 1, "a": -0.0})
    True

    Raises:
        ComparisonError: If the value has a cycle or an opaque leaf.
    """
    engine = engine_for(registry)
    scope, _ = engine.start({"ignore": ignore})
    digest = Hasher(engine.rules, engine.defaults).run(value, scope) if scope else SKIPPED
    return f"{FORMAT}:{digest.hex()}"


def outline(
    value: object,
    replace: Callable[[Path, Any], object],
    /,
    *,
    ignore: str | Path | Collection[str | Path] = (),
    registry: Registry | None = None,
) -> object:
    """Copy a nest's structure, with ``replace(path, leaf)`` in place of each leaf.

    Two outlines compare as their values would, at the same paths, and pickle without the
    values' classes. So one process can compare another's nest while the leaves stay there.

    >>> a, b = (outline({"k": [text]}, lambda path, leaf: len(leaf)) for text in ("a", "bc"))
    >>> diff(a, b)[0].path
    Path(('k', 0))
    """
    engine = engine_for(registry)
    scope, _ = engine.start({"ignore": ignore})
    return Outliner(engine.rules, engine.defaults, replace).run(value, scope)
