"""Judges two leaves that are not both arrays. Numbers of unlike classes meet here."""

from __future__ import annotations

import enum
from decimal import Decimal
from numbers import Complex

from eqreg._arrays.outcome import outcome_of_numbers
from eqreg._arrays.tolerance import Tolerance
from eqreg._comparators.objects import Identity, checked_verdict
from eqreg._comparators.scalars import Builtin, Member, dtype_of_number, explain_numbers
from eqreg._model.comparator import Comparator
from eqreg._model.difference import Difference
from eqreg._model.errors import ComparisonError
from eqreg._model.foreign import Scalar
from eqreg._model.options import Options
from eqreg._report.wording import unlike_types
from eqreg._scopes.scope import Scope
from eqreg._views.view import View
from eqreg._walk.state import WalkState


def judge_leaves(walk: WalkState, x: View, y: View, scope: Scope, verdict: bool | None) -> None:
    """Record two leaves if they differ. Their comparator may have given its `verdict`."""
    options = scope.options
    if walk.observer and walk.observer.hears_leaves:
        left, right = _scalar_of(x), _scalar_of(y)
        if left and right and (outcome := outcome_of_numbers(*left, *right, options)):
            walk.observer.on_outcome(walk.observer.reserve(), walk.findings.keys, outcome, None)
    if x.value is y.value and options.equal_nan:
        return
    is_shared = x.comparator is y.comparator
    meeting = (x.comparator, x.subject, y.subject) if is_shared else _common_ground(x, y)
    if meeting is None or (scope.notes.keeps_booleans and _is_boolean(x) != _is_boolean(y)):
        walk.findings.add(unlike_classes, x, y)
        return
    comparator, a, b = meeting
    if verdict is None:
        verdict = checked_verdict(comparator, comparator.equal(a, b, options))
    if verdict is None and isinstance(comparator, Identity):
        verdict = a is b or not walk.findings.counts_identity
    if verdict is None:
        raise ComparisonError(
            f"the comparator of {x.class_name} neither judges nor unpacks it. "
            "Have its equal return a bool, or its unpack a Node or another value"
        )
    if not verdict:
        walk.findings.add(comparator.explain, a, b, options, is_measured=isinstance(a, float))


def unlike_classes(x: View, y: View) -> Difference:
    """Describe two values that do not meet."""
    return unlike_types(x.value, y.value, x.class_name, y.class_name)


def _is_boolean(view: View) -> bool:
    scalar = _scalar_of(view)
    return bool(scalar and type(scalar[0]) is bool)


class _TwoDtypes(Comparator):
    def __init__(self, left: str, right: str) -> None:
        self._dtypes = left, right

    def equal(self, a: Scalar, b: Scalar, options: Options, /) -> bool:
        return Tolerance.between(*self._dtypes, options).matches_alone(a, b, options.rel_l2)

    def explain(self, a: Scalar, b: Scalar, options: Options, /) -> Difference:
        return explain_numbers(a, b, Tolerance.between(*self._dtypes, options))


def _common_ground(x: View, y: View) -> tuple[Comparator, Scalar, Scalar] | None:
    """Find a comparator for both leaves, and the values to give it; None if they do not meet."""
    left, right = _scalar_of(x), _scalar_of(y)
    if left is None or right is None:
        return None
    (a, a_dtype), (b, b_dtype) = left, right
    if isinstance(a, (Complex, Decimal)) and isinstance(b, (Complex, Decimal)):
        return _TwoDtypes(a_dtype, b_dtype), a, b
    ours, theirs = (
        view.comparator if item is view.subject else view.rules[type(item)].comparator
        for view, item in ((x, a), (y, b))
    )
    return (ours, a, b) if isinstance(ours, Builtin) and ours is theirs else None


def _scalar_of(view: View) -> tuple[Scalar, str] | None:
    """Give the Python value of a leaf, a 0-d array or an enum member, and the dtype it follows."""
    if source := view.array:
        from eqreg._arrays.cells import item_of

        return item_of(source)
    value = view.subject
    if not isinstance(view.comparator, Builtin):
        return None
    if isinstance(value, (enum.Enum, Member)):
        member = Member.of(value)
        return (member.value, "bool") if member.is_scalar else None  # No tolerance reaches a bool.
    return value, dtype_of_number(value)
