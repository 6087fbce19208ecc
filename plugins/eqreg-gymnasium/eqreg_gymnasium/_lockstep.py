"""Steps two environments with the same actions, and compares them event by event."""

from __future__ import annotations

import pickle
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

import eqreg
from eqreg_gymnasium._copying import copied
from eqreg_gymnasium._drivers import Driver, VectorDriver, driver_for, lane_seeds
from eqreg_gymnasium._lanes import Copies, Event, Lanes, Row, Vector, fields_of, waits
from eqreg_gymnasium._recorder import add_note
from eqreg_gymnasium._rollout import Policy, Seed

Make = Callable[[], Any]
Sync = Callable[[Any, Any], object]
Pair = tuple[Event, Event]
Arguments = tuple[Any, ...]


@dataclass
class Parting:
    """Where two environments first differ.

    Attributes:
        event: The left side's event, unless one side raised `error`.
        before: The observation that its lane gave before it. After an error, that of every lane.
    """

    diff: eqreg.Diff
    event: Event | None
    before: list[Any]
    episode: int
    error: Exception | None = None

    def is_like(self, other: Parting) -> bool:
        """Tell whether another parting shows the same fault, as far as a report can tell."""
        first, theirs = self.diff[0], {(each.path, each.kind) for each in other.diff}
        same_side = self.error is None or first.details == other.diff[0].details
        return same_side and (first.path, first.kind) in theirs


@dataclass
class Run:
    """What two environments did under one seed.

    Attributes:
        size: The number of lanes.
        actions: The rows of actions, end to end. A list for each would triple the memory.
        last_start: The number of the step with which the latest episode of any lane began.
        for_one_env: If a side is a single environment, the seed and the actions of the copy that
            parted.
        shares_generator: The first reset changed the global generator of NumPy or of Python.
    """

    seed: Seed
    size: int
    actions: list[Any] = field(default_factory=list)
    parting: Parting | None = None
    terminations: int = 0
    truncations: int = 0
    last_start: int = 0
    for_one_env: tuple[int, list[Any]] | None = None
    shares_generator: bool = False

    @property
    def steps(self) -> int:
        """How many steps were begun."""
        return len(self.actions) // self.size

    @property
    def last_step(self) -> int:
        """The number of the latest step. The first reset counts as step 0."""
        return max(self.steps - 1, 0)

    @cached_property
    def rows(self) -> list[Row]:
        """The actions of each step, once the run is over."""
        starts = range(0, len(self.actions), self.size)
        return [self.actions[start : start + self.size] for start in starts]


class _OneSideError(Exception):
    """One environment raised its cause where the other did not."""

    def __init__(self, side: Lanes) -> None:
        self.side = side


class Lockstep:
    """A new pair of environments, which `cleanup` closes.

    Attributes:
        leader: The side that chooses the actions. It is the left one, unless that must lag behind.
    """

    def __init__(
        self,
        makers: tuple[Make, Make],
        sync: Sync | None,
        comparison: eqreg.Comparison,
        cleanup: ExitStack,
    ) -> None:
        self._sync, self._comparison = sync, comparison
        self._cleanup = cleanup
        self._drivers = a, b = self._new_driver(makers[0]), self._new_driver(makers[1])
        if getattr(a.env, "unwrapped", a.env) is getattr(b.env, "unwrapped", b.env):
            raise ValueError("make_a and make_b gave the very same environment. Each must make one")
        if a.interface != b.interface:
            raise TypeError(f"{a.interface} cannot be compared with {b.interface}")
        self._vectors = [each for each in (a, b) if isinstance(each, VectorDriver)]
        self.size = self._vectors[0].size if self._vectors else 1
        self.left, self.right = map(self._lanes, makers, self._drivers)
        self._lags = self.left.waits != self.right.waits
        self.leader, self._follower = self.left, self.right
        if self._lags and self.left.waits:
            self.leader, self._follower = self.right, self.left
        if self._lags and sync:
            raise ValueError(
                "sync needs both vectors at the same step, but only one of them spends a step on "
                "each reset. Give them one autoreset mode, or num_envs=1"
            )
        self._are_single = type(a) is type(b) is Driver

    def _new_driver(self, make: Make) -> Driver:
        env = make()
        if not hasattr(env, "step"):
            raise TypeError(f"expected a function that makes an environment, but it gave {env!r}")
        self._cleanup.callback(getattr(env, "close", lambda: None))
        return driver_for(env)

    def _lanes(self, make: Make, driver: Driver) -> Lanes:
        if isinstance(driver, VectorDriver):
            return Vector(driver)
        others = [self._new_driver(make) for _ in range(self.size - 1)]
        return Copies([driver, *others], waits=any(map(waits, self._vectors)))

    def diff_spaces(self) -> eqreg.Diff:
        """Compare the spaces of one lane, and for two vectors those of the batch."""
        diff = self._comparison.diff
        a, b = (
            each.lane_spaces() if isinstance(each, VectorDriver) else each.spaces()
            for each in self._drivers
        )
        if len(self._vectors) < 2:
            return diff(a, b)
        x, y = self._vectors
        if x.size != y.size:
            return eqreg.diff({"num_envs": x.size}, {"num_envs": y.size})
        return diff(a, b) or diff(x.spaces(), y.spaces())

    def chosen(self, steps: int, policy: Policy | None) -> Iterator[Row]:
        """Choose the actions of each step when their turn has come."""
        choose, other = self.leader.choose, self._follower
        for _ in range(steps):
            row = choose(policy)
            yield other.cast(row) if policy is not None and isinstance(other, Vector) else row
        # A side that lags has yet to match some of those steps. The policy may have no more to say.
        for _ in range(max(map(len, self._ahead))):
            yield choose(None)

    def run(self, seed: Seed, rows: Iterable[Row]) -> Run:
        """Reset both sides and step them, until they part or the rows run out."""
        run = self._run = Run(seed, self.size)
        self._before: list[Any] = [None] * self.size
        self._episodes = [0] * self.size
        self._ahead: list[deque[Event]] = [deque() for _ in range(self.size)]
        try:
            generators = _global_generators()
            starts = self._on_both("start", (seed,), (seed,))
            run.shares_generator = generators != _global_generators()
            run.parting = self._compare(starts) or self._compare(self._pairs(rows))
        except _OneSideError as raised:
            run.parting = self._parting_by_error(raised)
        except Exception as error:
            add_note(error, f"This happened under seed {seed}, at step {run.last_step}")
            raise
        if run.parting:
            run.for_one_env = self._for_one_env(seed, run.parting.event)
        return run

    def _for_one_env(self, seed: Seed, event: Event | None) -> tuple[int, list[Any]] | None:
        singles = [side for side in (self.left, self.right) if isinstance(side, Copies)]
        if not singles or (event is None and self.size > 1):
            return None
        lane = event.lane if event else 0
        return lane_seeds(seed, self.size)[lane], singles[0].taken[lane]

    def to_repeat(self, run: Run) -> tuple[Seed, list[Any]]:
        """Give the seed and the actions of a run, for a single environment if one parted."""
        if run.for_one_env:
            return run.for_one_env
        return run.seed, list(map(self._vectors[0].join, run.rows))

    def _pairs(self, rows: Iterable[Row]) -> Iterator[Pair]:
        """Take each step when the events before it have been compared."""
        left, right = self.left, self.right
        if isinstance(left, Copies) and isinstance(right, Copies) and self._are_single:
            yield from self._eventful_pairs(left, right, rows)
            return
        for row in rows:
            self._run.actions += row
            if self._sync:
                self._sync(left.env, right.env)
            yield from self._catch_up(row) if self._lags else self._on_both("step", (row,), (row,))

    def _eventful_pairs(self, left: Copies, right: Copies, rows: Iterable[Row]) -> Iterator[Pair]:
        """Do as `_pairs` for two single environments, without the steps that agree and end nothing.

        To make events of those would cost more than the steps of a small environment do.
        """
        (ours,), (theirs,) = left.drivers, right.drivers
        sync, equal = self._sync, self._comparison.equal
        for row in rows:
            action, side = row[0], left
            self._run.actions.append(action)
            left.taken[0].append(action)
            if sync:
                sync(left.env, right.env)
            try:
                a = fields_of(ours, x := left.env.step(copied(action)))
                side = right
                b = fields_of(theirs, y := right.env.step(copied(action)))
            except Exception as error:
                if side is left:
                    right.step(row)  # If it raises too, nothing can be said.
                raise _OneSideError(side) from error
            if x[2] or x[3] or y[2] or y[3] or not equal(a, b):
                yield from self._on_both("events_of", (0, action, x, a), (0, action, y, b))
            else:
                left.seen[0], self._before[0] = (x[0], x[4]), a["observation"]

    def _on_both(self, method: str, ours: Arguments, theirs: Arguments) -> Iterable[Pair]:
        try:
            left = getattr(self.left, method)(*ours)
        except Exception as error:
            getattr(self.right, method)(*theirs)  # If it raises too, nothing can be said.
            raise _OneSideError(self.left) from error
        return zip(left, _on_one(self.right, method, *theirs))  # noqa: B905

    def _catch_up(self, row: Row) -> Iterator[Pair]:
        """Step the leader, and then the side that spends steps on resets as far as it can go."""
        for event in self.leader.step(row):  # If it raises, the other side may yet do so too.
            self._ahead[event.lane].append(event)
        while all(self._ahead):
            led = [lane.popleft() for lane in self._ahead]
            actions = [row[event.lane] if event.is_reset else event.action for event in led]
            followed = _on_one(self._follower, "step", actions)
            sides = (led, followed) if self.leader is self.left else (followed, led)
            yield from zip(*sides, strict=True)

    def _compare(self, pairs: Iterable[Pair]) -> Parting | None:
        for event, theirs in pairs:
            lane, a, is_reset, is_last, _ = event
            observation, b = a["observation"], theirs.fields
            for vector in self._vectors:
                a, b = vector.as_given(a, b), vector.as_given(b, a)
            if is_reset and self._sync:
                a, b = _with_forms(a), _with_forms(b)
            if not self._comparison.equal(a, b) or is_last != theirs.is_last:
                found = self._comparison.diff(a, b) or _ended_alone(is_last)
                return Parting(found, event, [self._before[lane]], self._episodes[lane])
            self._before[lane] = observation
            if is_last:
                self._count_ending(event)
        return None

    def _count_ending(self, event: Event) -> None:
        run = self._run
        self._episodes[event.lane] += 1
        run.last_start = run.steps
        run.terminations += _is_set(event.fields["terminated"])
        run.truncations += _is_set(event.fields["truncated"])

    def _parting_by_error(self, raised: _OneSideError) -> Parting:
        error = raised.__cause__
        assert isinstance(error, Exception)
        side, name = "left" if raised.side is self.left else "right", type(error).__name__
        difference = eqreg.Difference(
            kind="error",
            message=f"only the {side} environment raised {name}: {error!s:.300}",
            details={"side": side, "error": name},
        )
        return Parting(eqreg.Diff([difference]), None, self._before, min(self._episodes), error)


def _on_one(side: Lanes, method: str, *arguments: Any) -> list[Event]:
    try:
        return getattr(side, method)(*arguments)  # type: ignore[no-any-return]
    except Exception as error:
        raise _OneSideError(side) from error


def _global_generators() -> object:
    return random.getstate(), pickle.dumps(np.random.get_state(legacy=False))  # noqa: NPY002


def _is_set(flag: Any) -> bool:
    return any(flag.values()) if isinstance(flag, Mapping) else bool(flag)


def _ended_alone(on_the_left: bool) -> eqreg.Diff:
    """Report an ending that the options hid, since no later step could be paired."""
    side = "left" if on_the_left else "right"
    message = f"only the {side} environment ended its episode"
    return eqreg.Diff([eqreg.Difference(kind="ending", message=message, details={"side": side})])


def _with_forms(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {name: _form(fields[name]) for name in ("observation", "info")}


def _form(value: Any) -> Any:
    """Keep the structure, the types and the shapes of a value, and nothing of what it says."""
    if isinstance(value, Mapping):
        return {key: _form(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_form, value))
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(_form, value))
    if isinstance(value, np.ndarray):
        return np.zeros(value.shape, value.dtype)
    return type(value)() if type(value) in (bool, int, float, str) else type(value).__name__
