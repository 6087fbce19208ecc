"""Pairs the steps of two runs, whatever they are stored in."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import cycle
from typing import Any, NamedTuple

from eqreg._api import Comparison
from eqreg._model.errors import ComparisonError
from eqreg._model.path import Path
from eqreg._noise import stats
from eqreg._report.diff import Diff
from eqreg._report.stats import Stats

Options = Mapping[str, Any]
Gaps = Iterator[tuple[Path, float]]


class Entry(NamedTuple):
    """What one run has at one step.

    Attributes:
        step: None for a row of a log that has no number, such as its header.
        content: Whatever the `Runs` need to read it.
    """

    step: Any
    content: Any


class Pair(NamedTuple):
    """One step of both runs. A run that has ended has None."""

    step: Any
    left: Entry | None
    right: Entry | None

    @property
    def contents(self) -> tuple[Any, Any]:
        """The content of each entry."""
        assert self.left is not None
        assert self.right is not None
        return self.left.content, self.right.content


class Finding(NamedTuple):
    """How two runs differ at a step."""

    step: Any
    diff: Diff
    rank: int | None = None


class Runs:
    """Two runs of one kind, whose `pairs` can be gone through once.

    Attributes:
        options: Those to compare a step under.
        pairs: The steps that both have, and then the first one past the end of either.
        agreed: How many steps have been found to agree, of which each may have several pairs.
        skipped: What the files hold beside their steps.
    """

    may_be_empty = False
    """Two lists may be really empty, but logs or streams without steps come of a failure."""

    def __init__(self, left: Iterable[Entry], right: Iterable[Entry], options: Options) -> None:
        self.options, self.agreed = options, 0
        self._latest: object = None
        self._passed_over: set[str] = set()
        self.skipped: list[str] = []
        self.pairs = self._merge(iter(left), iter(right))

    def comparison(self) -> Comparison:
        """Make what compares all steps, and judges at the end whether that was an empty pass."""
        return Comparison(**self.options)

    def compare(self, pair: Pair, comparison: Comparison) -> Finding:
        """Compare one step."""
        raise NotImplementedError

    def measure(self, pair: Pair, options: Options) -> Gaps:
        """Give the relative L2 distance at each path of one step."""
        raise NotImplementedError

    def suspects(self, comparison: Comparison) -> Iterator[Pair]:
        """Give the pairs, less any that are quickly known to agree."""
        return self.pairs

    def conclude(self) -> Finding | None:
        """Compare what belongs to no step, once all steps have agreed."""
        return None

    def note_agreement(self, pairs: Iterable[Pair]) -> None:
        """Count the steps of pairs that agree. A log's header is none."""
        for pair in pairs:
            if pair.left and pair.left.step is not None:
                self.agreed, self._latest = self.steps_before(pair) + 1, pair.step

    def steps_before(self, pair: Pair) -> int:
        """Count the steps that agreed before that of the next pair."""
        return self.agreed - bool(pair.step == self._latest)

    def left_out(self) -> list[str]:
        """Name what has gone uncompared so far."""
        lone = (f"the steps that only the {side} run has" for side in sorted(self._passed_over))
        return [*lone, *dict.fromkeys(self.skipped)]

    def check_overlap(self) -> None:
        """Raise if either run has ended before anything was compared."""
        if not (self.agreed or self.may_be_empty):
            raise ComparisonError("the runs have no step in common, so nothing was compared")

    def _merge(self, left: Iterator[Entry], right: Iterator[Entry]) -> Iterator[Pair]:
        """Never read ahead: a generator may yield the same buffer for each step."""
        a, b = next(left, None), next(right, None)
        step, rows = 0, list[Pair]()
        again = cycle(rows)
        while a or b:
            if a and b and a.step == b.step is not None:
                rows = rows if a.step == step else []
                rows.append(Pair(a.step, a, b))
                step, again = a.step, cycle(rows)
                yield rows[-1]
                a, b = next(left, None), next(right, None)
            elif a and b and None in (a.step, b.step):
                yield Pair(_number(a, b, step), a, b)
                a, b = next(left, None), next(right, None)
            # A resumed run logs the rows of some steps again, and must agree each time.
            elif rows and a and a.step == step:
                yield next(again)._replace(left=a)
                a = next(left, None)
            elif rows and b and b.step == step:
                yield next(again)._replace(right=b)
                b = next(right, None)
            elif not (a and b):
                yield Pair(_number(a, b, step), a, b)
                return
            elif a.step < b.step:
                self._passed_over.add("left")
                a = next(left, None)
            else:
                self._passed_over.add("right")
                b = next(right, None)


def _number(a: Entry | None, b: Entry | None, latest: Any) -> Any:
    return next((each.step for each in (a, b) if each and each.step is not None), latest)


def is_set(options: Options, *names: str) -> bool:
    """Tell whether one of these options is given, at the top level or in `at`."""
    places = [options, *options.get("at", {}).values()]
    return any(place.get(name) is not None for place in places for name in names)


def gaps_of(measured: Stats) -> Gaps:
    """Give the distances in some statistics, and those that were estimated from sketches."""
    for row in measured:
        yield row.path, float("inf") if row.nonfinite else row.rel_l2
    for each in measured.diff:
        if "estimate" in each.details:
            yield each.path, float(each.details["estimate"])


def gaps_between(a: object, b: object, options: Options) -> Gaps:
    """Measure two values."""
    return gaps_of(stats(a, b, **options))


def subject_of(path: Iterable[Hashable]) -> str:
    """Name what a path lies in: its first key below the steps, such as ``grads``."""
    names = [key for key in path if not isinstance(key, int)]
    if names[1:] and names[0] == "steps":
        del names[0]
    return str(Path(names[:1])) if names else ""
