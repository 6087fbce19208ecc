"""Runs that are folders of numbered checkpoints."""

from __future__ import annotations

import pathlib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from eqreg._api import Comparison
from eqreg._files.comparing import diff_files, stats_files
from eqreg._model.difference import Difference
from eqreg._model.errors import ComparisonError
from eqreg._model.path import Path
from eqreg._report.diff import Diff
from eqreg._runs.steps import Entry, Finding, Gaps, Options, Pair, Runs, gaps_of

Numbered = dict[int, list[pathlib.Path]]

# In order of trust, for names such as "epoch=3-step=400.ckpt" and "gpt2_400.h5".
_NUMBERS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?:step|iter)[a-z]*[-_=]?(\d+)",
        r"epoch[-_=]?(\d+)",
        r"(?<![a-z\d])(\d+)(?!.*[^a-z\d]\d)",
        r"(\d+)\D*$",
    )
]
_TELLING = re.compile(r"step|iter|epoch|checkpoint|ckpt|^\d+($|\.)", re.IGNORECASE)
_NO_STEPS = re.compile(r"(rank|rng_state|seed|shard|worker)[-_=]?\d+", re.IGNORECASE)
_SUFFIXES = re.compile(r"(\.[a-z][a-z\d]*)+$", re.IGNORECASE)
# Shards, event files, and a table's parts and partitions have numbers too, but are one value.
_PARTS = re.compile(
    r"^\.|\d-of-\d|tfevents|distcp$|^(part[-._]|data_|[\da-f]{32}-).*\.parquet$|^(?!.*(step|iter|epoch)).*=",
    re.IGNORECASE,
)


def numbered_checkpoints(folder: pathlib.Path) -> Numbered:
    """List the files and folders of each step.

    A log may have a number too. So the steps are those of the names that begin alike most often,
    among those that say "step", "checkpoint" or the like, if any do.
    """
    numbers: dict[pathlib.Path, int] = {}
    kinds: dict[tuple[bool, str], set[int]] = defaultdict(set)
    for path in sorted(folder.iterdir()):
        stem = _NO_STEPS.sub("", _SUFFIXES.sub("", path.name))
        match = next(filter(None, (pattern.search(stem) for pattern in _NUMBERS)), None)
        if match and not _PARTS.search(path.name):
            numbers[path] = int(match[1])
            beginning = re.sub(r"\d+", "0", stem[: match.start(1)])
            kinds[bool(_TELLING.search(stem)), beginning].add(numbers[path])
    ranked = ((is_telling, len(x), max(x), sorted(x)) for (is_telling, _), x in kinds.items())
    *_, steps = max(ranked, default=([],))
    found: Numbered = {step: [] for step in steps}
    for path, step in numbers.items():
        if step in found:
            found[step].append(path)
    return found


def are_series(a: Numbered, b: Numbered, *, beside_a_log: bool) -> bool:
    """Tell checkpoints from a lone ``version_0``, and from the numbered folders of a log."""
    names = (path.name for side in (a, b) for paths in side.values() for path in paths)
    signs = max(len(a), len(b)) > 1, any(map(_TELLING.search, names))
    return all(signs) if beside_a_log else any(signs)


def _unnumbered(checkpoints: Numbered) -> list[str]:
    """Name what lies beside the checkpoints, such as a final model."""
    taken = {path for paths in checkpoints.values() for path in paths}
    return sorted(path.name for path in min(taken).parent.iterdir() if path not in taken)


class Checkpoints(Runs):
    """Two folders of checkpoints, of which each pair is compared as `diff_files` does."""

    def __init__(self, a: Numbered, b: Numbered, options: Options, reading: Options) -> None:
        self._reading = reading
        super().__init__(map(Entry._make, a.items()), map(Entry._make, b.items()), options)
        self.skipped += [*_unnumbered(a), *_unnumbered(b)]

    def comparison(self) -> Comparison:
        return Comparison()  # It stays idle, since `diff_files` takes the options.

    def compare(self, pair: Pair, comparison: Comparison) -> Finding:
        differences: list[Difference] = []
        found = Diff()
        for name, a, b in _files(pair):
            if not (a and b):
                side, kind = ("left", "extra") if a else ("right", "missing")
                differences.append(Difference(name, kind, f"only on the {side}"))
                continue
            found = diff_files(a, b, **self._reading, **self.options)
            differences += [replace(each, path=Path(name + each.path)) for each in found]
            self.skipped += found.skipped
        if differences and all(each.kind == "unreadable" for each in differences):
            raise ComparisonError(f"{differences[0].message}; or ignore it", differences[0].path)
        whole = Diff(differences, truncated=found.truncated, unmatched=found.unmatched)
        return Finding(pair.step, whole)

    def measure(self, pair: Pair, options: Options) -> Gaps:
        for name, a, b in _files(pair):
            if a and b:
                measured = stats_files(a, b, **self._reading, **options)
                yield from ((Path(name + path), gap) for path, gap in gaps_of(measured))


def _files(pair: Pair) -> Iterator[tuple[Path, pathlib.Path | None, pathlib.Path | None]]:
    """Pair the files of a step. Only where it has several do paths begin with their names."""
    left, right = pair.contents
    if len(left) == len(right) == 1:
        yield Path(), left[0], right[0]
        return
    ours, theirs = ({path.name: path for path in side} for side in (left, right))
    for name in ours | theirs:
        yield Path([name]), ours.get(name), theirs.get(name)
