"""Judges two leaves."""

from __future__ import annotations

from eqreg._comparators.objects import as_verdict
from eqreg._engine.cross_type import common_ground
from eqreg._engine.fast_paths import UNASKED
from eqreg._engine.observer import Leaves
from eqreg._engine.state import WalkState
from eqreg._model.comparator import Comparator
from eqreg._model.errors import ComparisonError
from eqreg._model.text import class_name


def judge(walk: WalkState, leaves: Leaves, answer: object) -> bool:
    """Record two leaves if they differ. Give False if no comparator can take both."""
    left, a, right, b, options, _ = leaves
    if walk.observer and walk.observer.hears_leaves:
        walk.observer.on_leaves(walk.findings.keys, leaves)
    if a is b and options.equal_nan:
        return True
    meeting = (left, a, b) if left is right else common_ground(left, a, right, b, walk.rules)
    if meeting is None:
        return False
    comparator, a, b = meeting
    verdict = checked(comparator, comparator.equal(a, b, options) if answer is UNASKED else answer)
    if verdict is None:
        raise ComparisonError(
            f"the comparator of {class_name(type(a))} neither judges nor unpacks it. "
            "Have its equal return a bool, or its unpack a Node or another value"
        )
    if not verdict:
        walk.findings.add(comparator.explain, a, b, options)
    return True


def checked(comparator: Comparator, answer: object) -> bool | None:
    """Raise unless what `Comparator.equal` gave is a verdict or None."""
    verdict = as_verdict(answer)
    if verdict is None and answer is not None:
        raise ComparisonError(
            f"{class_name(type(comparator))}.equal gave a {class_name(type(answer))}. "
            "Have it return True, False or None"
        )
    return verdict
