"""Runs that are journals. It reads their files, joins shards, and finds the rank that parts."""

from __future__ import annotations

import json
import math
import pathlib
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple

from eqreg._api import Comparison
from eqreg._model.difference import Difference
from eqreg._model.errors import ComparisonError
from eqreg._model.path import Path
from eqreg._registry.registry import default_registry
from eqreg._report.diff import Diff
from eqreg._runs.journal import HEADER, VERSION
from eqreg._runs.records import Container, Logged, decode, register_records
from eqreg._runs.steps import Entry, Finding, Gaps, Options, Pair, Runs, gaps_between

_STEP = re.compile(rb'\{"step":(-?\d+),')


class _Record(NamedTuple):
    offset: int
    ranks: int | None
    """How many ranks the job had that wrote it."""


class _RankFile:
    """Where the records of one rank lie, by step. A record is read only when it is compared."""

    def __init__(self, path: pathlib.Path) -> None:
        self.path = path
        self.rank: int | None = None
        self.ranks: int | None = None
        self.is_cut_off = False
        self.steps: dict[int, list[_Record]] = {}
        is_reopened = False
        for offset, line in self._whole_lines():
            if line.startswith(HEADER):
                header = self._parse(line)
                if header["eqreg_journal"] != VERSION:
                    raise ValueError(f"{path}: it needs a later release of eqreg")
                self.rank, self.ranks, is_reopened = header["rank"], header["ranks"], True
            elif match := _STEP.match(line):
                step = int(match[1])
                if is_reopened:
                    self.steps = {old: x for old, x in self.steps.items() if old < step}
                self.steps.setdefault(step, []).append(_Record(offset, self.ranks))
                is_reopened = False
            else:
                raise ValueError(f"{path}: it is damaged at byte {offset:,}, or is no journal")

    def _whole_lines(self) -> Iterator[tuple[int, bytes]]:
        """Leave out the lines that a killed run may have cut: the last, and any before a header."""
        offset, previous = 0, b""
        with self.path.open("rb") as file:
            for line in file:
                if previous.strip() and not line.startswith(HEADER):
                    yield offset, previous
                offset, previous = offset + len(previous), line
        self.is_cut_off = not previous.endswith(b"\n")
        if previous.strip() and not self.is_cut_off:
            yield offset, previous

    def _parse(self, line: bytes) -> Any:
        try:
            return json.loads(line)
        except ValueError as error:
            raise ValueError(f"{self.path}: a record is damaged ({error})") from error

    def read(self, step: int) -> _Step:
        """Give all that was logged at a step."""
        found = _Step([], {})
        with self.path.open("rb") as file:
            for record in self.steps[step]:
                file.seek(record.offset)
                for name, data in self._parse(file.readline())["values"].items():
                    found.add(name, decode(data))
        return found


class _Step(NamedTuple):
    """What one rank logged at one step.

    Attributes:
        rounds: The values by name. A name that is logged again goes into the next round, so that
            its path, and the patterns that match it, are the same each time.
        order: When each name of each round was logged.
    """

    rounds: list[dict[str, object]]
    order: dict[tuple[int, Hashable], int]

    def add(self, name: str, value: object) -> None:
        """Note the next value."""
        number = sum(name in each for each in self.rounds)
        if number == len(self.rounds):
            self.rounds.append({})
        self.rounds[number][name] = value
        self.order[number, name] = len(self.order)


class _Journal:
    """The files of all ranks."""

    def __init__(self, paths: Sequence[pathlib.Path]) -> None:
        files = map(_RankFile, paths)
        self.files = dict(sorted(((x.rank or 0, x) for x in files), key=lambda item: item[0]))

    def losses(self, side: str) -> Iterator[str]:
        """Name what the run may have logged, but is not here."""
        first = next(iter(self.files.values()))
        if absent := len({*range(first.ranks or 0)} - {*self.files}):
            yield f"{absent:,} of the {side} run's {first.ranks:,} ranks, which have no file"
        if any(file.is_cut_off for file in self.files.values()):
            yield f"the {side} run's last record, which is cut off"

    def entries(self) -> Iterator[Entry]:
        """Give each step with the ranks that have it."""
        steps = {step for file in self.files.values() for step in file.steps}
        for step in sorted(steps):
            # A job that resumes with fewer ranks leaves the others' old records behind.
            first = next(iter(self.files.values()))
            latest = min(step, max(first.steps, default=step))
            limit = first.steps[latest][0].ranks if latest in first.steps else None
            files = {rank: x for rank, x in self.files.items() if limit is None or rank < limit}
            if any(step in file.steps for file in files.values()):
                yield Entry(step, files)


def _read_ranks(files: dict[int, _RankFile], step: int) -> dict[int, _Step]:
    """Read a step of each rank, with the whole array in the place of each shard."""
    steps = {rank: file.read(step) for rank, file in files.items() if step in file.steps}
    holders: dict[Hashable, list[tuple[Any, Hashable]]] = defaultdict(list)
    for each in steps.values():
        for path, parent, key in _shards(each.rounds, ()):
            holders[path].append((parent, key))
    for places in holders.values():
        shards: list[Logged] = [parent[key] for parent, key in places]
        # Of the replicas of a shard, the lowest rank's stands for all but its own holder.
        firsts = {shard.corner: shard for shard in reversed(shards) if shard.count}
        usual = _joined(list(firsts.values()) or shards[:1])
        for (parent, key), own in zip(places, shards, strict=True):
            is_usual = not own.count or firsts[own.corner] is own
            whole = usual if is_usual else _joined(list((firsts | {own.corner: own}).values()))
            parent[key] = replace(whole, own=own)
    return steps


def _joined(shards: Sequence[Logged]) -> Logged:
    whole, *others = sorted(shards, key=lambda shard: shard.corner or ())
    for shard in others:
        whole = whole.plus(shard)
    return whole


def _children(value: object) -> Any:
    if isinstance(value, Container):
        return value.children
    return value if isinstance(value, (dict, list)) else None


def _shards(value: object, path: tuple[Hashable, ...]) -> Iterator[tuple[Path, Any, Hashable]]:
    """Find the sharded arrays, each with its parent and its key in that."""
    children = _children(value) or ()
    for key in children if isinstance(children, dict) else range(len(children)):
        child = children[key]
        if isinstance(child, Logged) and (child.corner or _lacks_values(child)):
            yield Path([*path, key]), children, key
        else:
            yield from _shards(child, (*path, key))


def _lacks_values(array: Logged) -> bool:
    return array.count != math.prod(array.shape)


def _own_shard(value: Any, path: Path) -> Logged | None:
    try:
        for key in path:
            value = _children(value)[key]
    except (LookupError, TypeError):
        return None
    return value.own if isinstance(value, Logged) else None


class _Found(NamedTuple):
    """A difference, which sorts by when it was logged and then by how far its shard is off."""

    when: float
    place: int
    lead: float
    difference: Difference


class Journals(Runs):
    """Two journals. Each rank is compared with the same one or, failing that, with the lowest."""

    def __init__(self, a: Sequence[pathlib.Path], b: Sequence[pathlib.Path], options: Options):
        registry = (options.get("registry") or default_registry).copy()
        register_records(registry)
        left, right = _Journal(a), _Journal(b)
        self._has_ranks = any(x.rank is not None for j in (left, right) for x in j.files.values())
        super().__init__(left.entries(), right.entries(), {**options, "registry": registry})
        self.skipped += [*left.losses("left"), *right.losses("right")]

    def compare(self, pair: Pair, comparison: Comparison) -> Finding:
        left, right = (_read_ranks(files, pair.step) for files in pair.contents)
        for side, files, ours, theirs in zip(
            ("left", "right"), pair.contents, (left, right), (right, left), strict=True
        ):
            if ended := [rank for rank in theirs if rank in files and rank not in ours]:
                return _lacking(pair.step, f"the {side} run has no record of this rank", ended[0])
        _require_whole(left, right, pair.step)
        results = [
            (rank, *_compare_rank(a, b, comparison)) for rank, a, b in _rank_pairs(left, right)
        ]
        parted = [each for each in results if each[1]]
        if not parted:
            return Finding(pair.step, Diff())
        rank, found, last = min(parted, key=lambda each: (*each[1][0][:3], each[0]))
        differences = [each.difference for each in found]
        whole = Diff(differences, truncated=last.truncated, unmatched=last.unmatched)
        return Finding(pair.step, whole, rank if self._has_ranks else None)

    def measure(self, pair: Pair, options: Options) -> Gaps:
        left, right = (_read_ranks(files, pair.step) for files in pair.contents)
        for _, a, b in _rank_pairs(left, right):
            for x, y in zip(a.rounds, b.rounds, strict=False):
                yield from gaps_between(x, y, options)


def _lacking(step: int, message: str, rank: int) -> Finding:
    return Finding(step, Diff([Difference(kind="length", message=message)]), rank)


def _require_whole(left: dict[int, _Step], right: dict[int, _Step], step: int) -> None:
    for each in (*left.values(), *right.values()):
        for path, parent, key in _shards(each.rounds, ()):
            if _lacks_values(parent[key]):
                raise ComparisonError(
                    f"at step {step}, the journal lacks shards of this array. Have every rank log "
                    "it, and gather their files in one folder",
                    path[1:],
                )


def _rank_pairs(
    left: dict[int, _Step], right: dict[int, _Step]
) -> Iterator[tuple[int, _Step, _Step]]:
    def stand_in(steps: dict[int, _Step], other: _Step) -> _Step:
        """The lowest rank often logs more than the others, which is compared with its twin."""
        lowest = steps[min(steps)]
        rounds = zip(lowest.rounds, other.rounds, strict=False)
        return lowest._replace(rounds=[{k: x[k] for k in x if k in y} for x, y in rounds])

    for rank in sorted(left | right):
        a = left[rank] if rank in left else stand_in(left, right[rank])
        yield rank, a, right[rank] if rank in right else stand_in(right, a)


def _compare_rank(a: _Step, b: _Step, comparison: Comparison) -> tuple[list[_Found], Diff]:
    """Give the differences in the order of logging, and a report that has the last of them."""
    found: list[_Found] = []
    last = Diff()
    nothing: dict[str, object] = {}
    for number, (x, y) in enumerate(zip_longest(a.rounds, b.rounds, fillvalue=nothing)):
        report = comparison.diff(x, y)
        last = report or last
        places: dict[Hashable, int] = {}
        for each in report:
            name = each.path[0] if each.path else None
            when = a.order.get((number, name), b.order.get((number, name), math.inf))
            places[name] = places.get(name, -1) + 1
            note = f"    (record {number + 1} of this name in the step)" * bool(number)
            head, newline, rest = each.message.partition("\n")
            difference = replace(each, message=head + note + newline + rest)
            found.append(_Found(when, places[name], -_shard_gap(x, y, each.path), difference))
    return sorted(found, key=lambda each: each[:2]), last


def _shard_gap(a: object, b: object, path: Path) -> float:
    """Measure two shards that cover the same values. Any other difference measures zero."""
    x, y = _own_shard(a, path), _own_shard(b, path)
    if not (x and y and (x.shape, x.corner, x.count) == (y.shape, y.corner, y.count)):
        return 0.0
    gap = x.gap(y)
    return math.inf if math.isnan(gap) else gap
