"""Judges two leaves."""

from __future__ import annotations

import sys
from dataclasses import replace

from eqreg._arrays.comparator import ArrayComparator, has_own_equal, pair_arrays
from eqreg._comparators.objects import as_verdict
from eqreg._model.comparator import Comparator
from eqreg._model.errors import ComparisonError
from eqreg._model.text import class_name
from eqreg._walk.arrays import judge_arrays, measurer_of
from eqreg._walk.cross_type import common_ground
from eqreg._walk.fast_paths import UNASKED
from eqreg._walk.observer import Leaves
from eqreg._walk.state import WalkState


def judge(walk: WalkState, leaves: Leaves, answer: object) -> bool:
    """Record two leaves if they differ. Give False if no comparator can take both."""
    left, a, right, b, options, numbers = leaves
    is_heard = walk.observer and walk.observer.hears_leaves
    if a is b and options.equal_nan and not is_heard:
        return True
    if isinstance(left, ArrayComparator) and isinstance(right, ArrayComparator):
        verdict = own_verdict(walk, leaves) if answer is UNASKED else checked(left, answer)
        if verdict is False:
            walk.findings.add(left.explain, a, b, options)
        if verdict is None or is_heard:
            pair = pair_arrays(left, a, right, b, options)
            judge_arrays(walk, pair, numbers, judged=verdict is not None)
        return True
    if walk.observer and is_heard:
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
        walk.findings.add(comparator.explain, a, b, options, is_measured=isinstance(a, float))
    return True


def own_verdict(walk: WalkState, arrays: Leaves) -> bool | None:
    """Ask an array comparator's own `equal`, if it has one."""
    left, a, right, b, options, _ = arrays
    if left is not right or not has_own_equal(left):
        return None
    if (measurer := measurer_of(walk)) and measurer.overrules:
        # How far apart the values may be is not its to say, but it may check more than them.
        options = replace(options, atol=sys.float_info.max)
    return checked(left, left.equal(a, b, options))


def checked(comparator: Comparator, answer: object) -> bool | None:
    """Raise unless what `Comparator.equal` gave is a verdict or None."""
    verdict = as_verdict(answer)
    if verdict is None and answer is not None:
        raise ComparisonError(
            f"{class_name(type(comparator))}.equal gave a {class_name(type(answer))}. "
            "Have it return True, False or None"
        )
    return verdict
