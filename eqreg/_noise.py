"""The functions that tell noise from a bug."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING

from eqreg._call import DEFAULT_LIMIT, Call, OptionKeywords, Patterns, compare
from eqreg._model.difference import Difference
from eqreg._model.path import Path
from eqreg._model.text import preview
from eqreg._report.diff import Diff, MismatchError
from eqreg._report.stats import Stats
from eqreg._walk.findings import Findings
from eqreg._walk.judges import Baseline, NoWorse
from eqreg._walk.observers import Measurer

if TYPE_CHECKING:
    from typing_extensions import Unpack


def stats(a: object, b: object, /, **options: Unpack[OptionKeywords]) -> Stats:
    """Measure how far apart each pair of arrays is, in one pass and in bounded memory.

    >>> row = stats({"loss": 0.5}, {"loss": 0.25})[0]
    >>> str(row.path), row.max_abs, row.rel_l2
    ('loss', 0.25, 0.5)

    Raises:
        ComparisonError: If eqreg cannot tell.
    """
    measurer = Measurer()
    return measurer.result(compare(a, b, options, observer=measurer))


def assert_no_worse(
    actual: object,
    baseline: object,
    /,
    *,
    reference: object,
    factor: float = 2.0,
    msg: str = "",
    **options: Unpack[OptionKeywords],
) -> None:
    """Raise `MismatchError` if an array of `actual` is further from `reference` than it may be.

    Its `max_abs` and `rel_l2` may each be `factor` times those of `baseline`. The reference
    rounded to its dtype passes too, and so does what the tolerance allows. Dtypes may differ.
    """
    __tracebackhide__ = True
    if isinstance(factor, bool) or not isinstance(factor, Real):
        raise TypeError(f"factor must be a number, not {preview(factor)}")
    if not 0 <= factor < math.inf:
        raise ValueError(f"factor must be finite and not negative, not {factor}")
    keywords = {"check_dtype": False, **options}
    errors = Baseline()
    # Paths count the left side's rows, so only the reference's are the same in both walks.
    found = compare(reference, baseline, keywords, judge=errors)
    if misfits := [each for each in found if each.kind != "value"]:
        raise MismatchError(
            Diff(misfits), _headed(msg, "the baseline is unlike the reference, on the left")
        )
    if found := compare(reference, actual, keywords, judge=NoWorse(errors, float(factor))):
        raise MismatchError(found, _headed(msg, "against the reference, on the left"))


def assert_changed(
    before: object,
    after: object,
    /,
    *,
    changed: Patterns,
    msg: str = "",
    **options: Unpack[OptionKeywords],
) -> None:
    """Raise `MismatchError` unless something changed under each pattern, and nothing elsewhere.

    >>> assert_changed({"head": 1.0, "body": 2.0}, {"head": 1.5, "body": 2.0}, changed="head")

    Raises:
        ComparisonError: If a pattern reaches nothing that is compared.
    """
    __tracebackhide__ = True
    if options.get("only") is not None:
        raise TypeError("assert_changed looks everywhere, so it takes no only; use ignore")
    if not (patterns := _listed(changed)):
        raise ValueError("changed needs at least one pattern; for no change, use assert_equal")
    ignored = [*_listed(options.get("ignore", ())), *patterns]
    elsewhere = _changes(before, after, {**options, "ignore": ignored}, DEFAULT_LIMIT)
    unchanged = [
        Difference(
            kind="unchanged",
            message=f"nothing changed under {preview(str(pattern))}",
            details={"pattern": str(pattern)},
        )
        for pattern in patterns
        if not _changes(before, after, {**options, "only": [pattern]}, 1)
    ]
    if unchanged or elsewhere:
        found = Diff([*unchanged, *elsewhere], truncated=elsewhere.truncated)
        raise MismatchError(found, _headed(msg, "not the changes that were expected"))
    if options.get("at") or options.get("where") is not None:
        with Call(options) as call:  # Only a walk over all of it shows what was idle.
            call.run(before, after, call.root, _Everything(0))
            call.check_masks()
            call.check_tightenings()


class _Changes(Findings):
    """Passes over the objects that go by identity, of which every copy is another."""

    counts_identity = False


class _Everything(Findings):
    """Describes nothing, and never ends the walk."""

    def cut(self) -> None:
        self.truncated = True


def _changes(before: object, after: object, options: Mapping[str, object], limit: int) -> Diff:
    with Call(options) as call:
        found = call.run(before, after, call.root, _Changes(limit))
        if not found.differences:
            call.check_selection("changed")
        return call.partial_report(found.differences, truncated=found.truncated)


def _listed(patterns: Patterns) -> list[str | Path]:
    return [patterns] if isinstance(patterns, (str, Path)) else list(patterns)


def _headed(msg: object, context: str) -> str:
    return f"{msg}: {context}" if msg else context
