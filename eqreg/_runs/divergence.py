"""Finds the step at which two runs part."""

from __future__ import annotations

import math
import os
import pathlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

from eqreg._api import check_options
from eqreg._call import OptionKeywords
from eqreg._model.difference import Difference
from eqreg._model.errors import ComparisonError
from eqreg._report.diff import Diff
from eqreg._runs.checkpoints import Checkpoints, are_series, numbered_checkpoints
from eqreg._runs.journal import journal_files
from eqreg._runs.logs import EVENTS, TABLES, add_empty_columns, format_of, read_log
from eqreg._runs.steps import Finding, Options, Pair, Runs, subject_of
from eqreg._runs.timelines import UnsortedError
from eqreg._runs.values import runs_of_values

if TYPE_CHECKING:
    from typing_extensions import Unpack

Growth = dict[str, list[tuple[Any, float]]]

_TOLERANCES = frozenset({"rtol", "atol", "ulps", "max_mismatch", "rel_l2"})
_DENSE_STEPS = 100


@dataclass
class Divergence:
    """The earliest step at which two runs differ, and how they differ there.

    Attributes:
        step: The number of the step. Where steps have none, they count from zero.
        diff: The differences at that step, in the order in which things were logged.
        rank: For journals of several ranks, the one whose difference came first.
    """

    __eqreg_name__ = "eqreg.Divergence"

    step: Any
    diff: Diff
    rank: int | None = None
    _agreed: int = field(default=0, repr=False, compare=False)
    _growth: Growth | Callable[[], Growth] = field(default_factory=dict, repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.headline}: {self.diff}"

    def __getstate__(self) -> dict[str, object]:
        """Leave out the rest of the runs."""
        return {**vars(self), "_growth": {}} if callable(self._growth) else vars(self)

    def growth(self) -> Growth:
        """Read the rest of both runs, and give ``(step, rel_l2)`` for each thing in a step.

        That is the distance of its worst array or float. After the first hundred steps, those
        measured are a hundredth of the way so far apart.
        """
        if callable(self._growth):
            self._growth = self._growth()
        return self._growth

    def to_html(self) -> str:
        """Give one self-contained page, which plots the `growth`."""
        from eqreg._runs.page import render_page

        return render_page(self.headline, str(self.diff), self.growth())

    @property
    def headline(self) -> str:
        """Where the runs part, on one line."""
        subject = subject_of(self.diff[0].path) if self.diff else ""
        rank = "" if self.rank is None else f" on rank {self.rank}"
        before = f", after {self._agreed:,} that agree{'s' * (self._agreed == 1)}"
        return (
            f"the runs part at step {self.step}{rank}"
            f"{f', in {subject}' * bool(subject)}{before * bool(self._agreed)}"
        )


def first_divergence(
    a: object,
    b: object,
    /,
    *,
    step: str | None = None,
    allow_pickle: bool = False,
    skip_other_files: bool = False,
    format: str | None = None,  # noqa: A002
    **options: Unpack[OptionKeywords],
) -> Divergence | None:
    """Find the earliest step at which two runs differ, and read no further.

    A run that ends before the other has parted from it.

    >>> print(first_divergence({"loss": [2.0, 1.5, 1.2]}, {"loss": [2.0, 1.25, 1.0]}))
    the runs part at step 1, in loss, after 1 that agrees: 1 difference in 1 place
    <BLANKLINE>
    loss[1]    1.5 != 1.25    gap 0.25

    Args:
        a: A sequence or an iterator of steps, a table, a nest of arrays with a leading axis, a
            TensorDict, a rollout, or the path of a log, a journal or numbered checkpoints.
        b: Likewise.
        step: The column that numbers the steps. Those that both runs have are then compared.
        allow_pickle: Allow files that need full pickle, which can run code from the file.
        skip_other_files: Compare only the weights of each checkpoint.
        format: The suffix to read a log by, in place of its own.
        **options: Those of `diff`. A tolerance or an allowance judges each step alone.

    Raises:
        ComparisonError: If eqreg cannot tell, or the runs have no step in common.
    """
    reading = {"allow_pickle": allow_pickle, "skip_other_files": skip_other_files, "format": format}
    return search(a, b, step, reading, options)[0]


def search(
    a: Any, b: Any, key: str | None, reading: Options, options: Options
) -> tuple[Divergence | None, Runs]:
    """Give the divergence, and the runs, which can tell how much was compared."""
    runs = _open(a, b, key, reading, options)
    try:
        return _first(runs), runs
    except UnsortedError:  # A resumed run has appended to its log.
        if any(isinstance(run, Iterator) for run in (a, b)):
            raise
    runs = _open(a, b, key, reading, options, are_unsorted=True)
    return _first(runs), runs


def _open(
    a: Any,
    b: Any,
    key: str | None,
    reading: Options,
    options: Options,
    *,
    are_unsorted: bool = False,
) -> Runs:
    """Tell what kind of runs these are, and pair their steps."""
    check_options(**options)
    paths = [_path(each) for each in (a, b)]
    journals = [journal_files(path) if path else [] for path in paths]
    if any(journals):
        from eqreg._runs.journals import Journals  # It imports NumPy.

        _require_both(journals, "a journal")
        return Journals(journals[0], journals[1], options)
    folders = [numbered_checkpoints(path) if path and path.is_dir() else {} for path in paths]
    formats = [path and format_of(path, reading["format"]) for path in paths]
    if are_series(*folders, beside_a_log=EVENTS in formats):
        _require_both(folders, "a folder of numbered checkpoints")
        return Checkpoints(folders[0], folders[1], options, reading)
    if options.get("align_by") or options.get("unordered"):
        raise TypeError("steps pair by their order, or by the column that step= names")

    skipped: list[str] = []
    loading = {name: reading[name] for name in ("allow_pickle", "format")}
    loading["registry"] = options.get("registry")
    a, b = (
        read_log(path, loading, skipped.append) if path else run
        for path, run in zip(paths, (a, b), strict=True)
    )
    if are_unsorted:
        a, b = (list(run) if isinstance(run, Sequence) else run for run in (a, b))
    if convert := options.get("convert"):
        a, b, options = convert(a), convert(b), {**options, "convert": None}
    elif {*formats} <= TABLES and not options.get("rename"):
        add_empty_columns(a, b)
    if formats[0] != formats[1] or formats[0] in TABLES:  # Their numbers have no declared types.
        options = {"check_types": False, **options}
    key = key or ("step" if EVENTS in formats else None)
    runs = runs_of_values(a, b, key, options, are_files=any(paths))
    runs.skipped += skipped
    return runs


def _path(run: object) -> pathlib.Path | None:
    if not isinstance(run, (str, os.PathLike)):
        return None
    if not os.fspath(run):  # An unset variable in a script must not mean the working folder.
        raise ValueError("the name of a run is empty")
    path = pathlib.Path(run)
    if str(path) != "-":
        path.stat()  # A missing run must not be taken for one of another kind.
    return path


def _require_both(found: list[Any], kind: str) -> None:
    if not all(found):
        has, lacks = ("left", "right") if found[0] else ("right", "left")
        raise ValueError(f"the {has} run is {kind}, and the {lacks} one is not")


def _first(runs: Runs) -> Divergence | None:
    """Go through the steps until one differs."""
    with runs.comparison() as comparison:
        for pair in runs.suspects(comparison):
            if pair.left and pair.right:
                found = runs.compare(pair, comparison)
            else:
                runs.check_overlap()
                found = _ended(pair)
            if found.diff:
                follow = partial(_follow, runs, chain([pair], runs.pairs))
                return Divergence(*_noted(found, runs), runs.steps_before(pair), follow)
            runs.note_agreement([pair])
        runs.check_overlap()
        if outside := runs.conclude():
            return Divergence(*_noted(outside, runs))
    return None


def _ended(pair: Pair) -> Finding:
    ended, other = ("right", "left") if pair.left else ("left", "right")
    message = f"the {ended} run has ended, and the {other} one goes on"
    return Finding(pair.step, Diff([Difference(kind="length", message=message)]))


def _noted(found: Finding, runs: Runs) -> Finding:
    old, skipped = found.diff, [*found.diff.skipped, *runs.left_out()]
    new = Diff(old, truncated=old.truncated, unmatched=old.unmatched, skipped=skipped)
    return found._replace(diff=new)


def _follow(runs: Runs, pairs: Iterable[Pair]) -> Growth:
    """Measure with no tolerance, under which two sketches that differ give their distance."""
    exact = _without_tolerances(runs.options)
    growth: Growth = {}
    for pair in _thinned(pairs):
        worst: dict[str, float] = {}
        with suppress(ComparisonError):  # The options may leave nothing of one step.
            for path, gap in runs.measure(pair, exact):
                name = subject_of(path)
                worst[name] = max(worst.get(name, 0.0), math.inf if math.isnan(gap) else gap)
        for name, gap in worst.items():
            if gap or name in growth:
                growth.setdefault(name, []).append((pair.step, gap))
    return growth


def _without_tolerances(options: Options) -> dict[str, Any]:
    kept = {name: value for name, value in options.items() if name not in _TOLERANCES}
    if "at" in kept:
        kept["at"] = {place: _without_tolerances(own) for place, own in kept["at"].items()}
    return kept


def _thinned(pairs: Iterable[Pair]) -> Iterator[Pair]:
    """Keep ever fewer steps of a long run, and the last that can be read."""
    due, passed = 0, None
    with suppress(ComparisonError):
        for count, pair in enumerate(each for each in pairs if each.left and each.right):
            passed = pair
            if count == due:
                due, passed = count + 1 + count // _DENSE_STEPS, None
                yield pair
    if passed:
        yield passed
