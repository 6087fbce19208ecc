"""A rollout: where an environment started, and each step from there."""

from __future__ import annotations

import os
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import eqreg
from eqreg_gymnasium._stacking import stack, unstack

if TYPE_CHECKING:
    from typing_extensions import Unpack

Seed = int | Sequence[int]
"""What ``env.reset`` is seeded with. A vector takes a list too."""
Policy = Callable[[Any], Any]

SPACES = ("observation_space", "action_space")


class _Public(NamedTuple):
    """Pickles as a class of this package, so that a pickle names no private module.

    Setting ``__module__`` would do that too, but would change the fingerprints of rollouts.
    """

    name: str

    def __call__(self, *arguments: object) -> object:
        return globals()[self.name](*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"eqreg_gymnasium:{self.name}",)


_public = cache(_Public)  # A pickle then holds each once for all steps.


def _maker(cls: type) -> object:
    return _public(cls.__name__) if cls.__module__ == __name__ else cls


class Reset(NamedTuple):
    """What ``env.reset`` returned."""

    observation: Any
    info: Mapping[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return _maker(type(self)), tuple(self)


class Step(NamedTuple):
    """What ``env.step`` returned, the action that it took, and any reset that followed."""

    observation: Any
    reward: Any
    terminated: Any
    truncated: Any
    info: Mapping[str, Any]
    action: Any = None
    reset: Reset | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _maker(type(self)), tuple(self)


@dataclass(frozen=True, eq=False, init=False)
class Rollout:
    """A first observation and the steps that follow. Its length is its number of steps.

    An index gives a `Step`. A slice gives a rollout that starts with the observation that its
    first action answered, so neighbouring slices share their boundary.

    The other attributes say how to replay a rollout. They are None if unknown, and are not data.

    Attributes:
        seed: What the first ``env.reset`` was seeded with.
        options: The options of each call of ``env.reset``.
        spaces: The environment's ``observation_space`` and ``action_space``, by those names.
    """

    start: Reset
    steps: tuple[Step, ...]
    seed: Seed | None = field(default=None, compare=False)
    options: Mapping[str, Any] | None = field(default=None, compare=False)
    spaces: Mapping[str, Any] | None = field(default=None, compare=False)
    _columns: tuple[str, ...] | None = field(default=None, compare=False)
    """The columns that it was built from. A replay compares only those, by their values."""

    def __init__(
        self,
        observation: Any,
        steps: Iterable[Sequence[Any]] = (),
        *,
        info: Mapping[str, Any] | None = None,
        seed: Seed | None = None,
        options: Mapping[str, Any] | None = None,
        spaces: Mapping[str, Any] | None = None,
    ) -> None:
        """Take the first observation, and `Step`s or the tuples that ``env.step`` returns."""
        object.__setattr__(self, "start", Reset(observation, {} if info is None else info))
        object.__setattr__(self, "steps", tuple(Step(*step) for step in steps))
        object.__setattr__(self, "seed", seed)
        object.__setattr__(self, "options", options)
        object.__setattr__(self, "spaces", spaces)

    @classmethod
    def of(
        cls, episode: Any, /, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> Rollout:
        """Read Minari's ``EpisodeData`` or RLlib's ``SingleAgentEpisode``.

        Neither knows the `seed` and the `options` of its reset, which a replay needs.
        """
        from eqreg_gymnasium._episodes import columns_of

        return cls.from_columns(**columns_of(episode), seed=seed, options=options)

    @classmethod
    def from_columns(
        cls,
        *,
        observations: Any,
        actions: Any,
        rewards: Any,
        terminations: Any = None,
        truncations: Any = None,
        infos: Sequence[Mapping[str, Any]] | None = None,
        resets: Mapping[int, Reset] | None = None,
        seed: Seed | None = None,
        options: Mapping[str, Any] | None = None,
        spaces: Mapping[str, Any] | None = None,
    ) -> Rollout:
        """Build a rollout from columns, each a list of steps or a nest of stacked arrays.

        `observations` and `infos` have one more row than the others. `resets` maps the step
        that ended an episode to the reset after it. With a `seed`, the rollout can be replayed.
        """
        seen = unstack(observations, "observations")
        if not seen:
            raise ValueError("observations needs a row for the first observation")
        count = len(seen) - 1

        def rows(name: str, column: Any, expected: int) -> list[Any]:
            found = unstack(column, name)
            if len(found) != expected:
                raise ValueError(
                    f"{name} has {len(found)} rows, but {len(seen)} observations need {expected}"
                )
            return found

        notes = rows("infos", [{} for _ in seen] if infos is None else list(infos), count + 1)
        resets = resets or {}
        if stray := set(resets) - set(range(count)):
            raise ValueError(f"resets names steps that do not exist: {sorted(stray)}")
        steps = zip(
            seen[1:],
            rows("rewards", rewards, count),
            rows("terminations", [False] * count if terminations is None else terminations, count),
            rows("truncations", [False] * count if truncations is None else truncations, count),
            notes[1:],
            rows("actions", actions, count),
            map(resets.get, range(count)),
            strict=True,
        )
        rollout = cls(seen[0], steps, info=notes[0], seed=seed, options=options, spaces=spaces)
        given = {"terminations": terminations, "truncations": truncations, "infos": infos}
        optional = (name for name, column in given.items() if column is not None)
        return rollout._built_from(("observations", "actions", "rewards", *optional))

    def to_columns(self) -> dict[str, Any]:
        """Give the arguments of `from_columns`, stacked into arrays where they can be."""
        return {
            "observations": stack(
                [self.start.observation, *(step.observation for step in self.steps)]
            ),
            "actions": stack([step.action for step in self.steps]),
            "rewards": stack([step.reward for step in self.steps]),
            "terminations": stack([step.terminated for step in self.steps]),
            "truncations": stack([step.truncated for step in self.steps]),
            "infos": [self.start.info, *(step.info for step in self.steps)],
            "resets": {number: step.reset for number, step in enumerate(self.steps) if step.reset},
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a snapshot, with all that a replay needs. See `eqreg.save`."""
        _check_storable(self.options)
        data = {"check_private": False}
        eqreg.save(
            self, path, check_private=True, at=dict.fromkeys(["start", "steps", "spaces.*"], data)
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Rollout:
        """Read the snapshot of a rollout.

        Raises:
            ValueError: If the file is damaged, or holds something else.
        """
        saved: Any = eqreg.load(path)
        try:
            steps = [
                Step(*step)._replace(reset=step.reset and Reset(*step.reset))
                for step in saved.steps
            ]
            observation, info = saved.start
            # `eqreg.save` keeps the data alone, unless it is asked for private state.
            names = ("seed", "options") if hasattr(saved, "seed") else ()
            known = {name: getattr(saved, name) for name in names}
            _check_storable(known.get("options"))
            spaces = getattr(saved, "spaces", None)
            if not isinstance(spaces, Mapping | None):
                # They were opaque. Under their names, a replay refuses them or can ignore them.
                spaces = dict.fromkeys(SPACES, spaces)
            rollout = cls(observation, steps, info=info, spaces=spaces, **known)
            return rollout._built_from(getattr(saved, "_columns", None))
        except (AttributeError, TypeError, eqreg.ComparisonError):
            raise ValueError(f"{path} does not hold a whole rollout") from None

    def __reduce__(self) -> tuple[Any, ...]:
        if type(self) is not Rollout:  # A subclass may have another constructor.
            return object.__new__, (type(self),), vars(self)
        return _maker(type(self)), (None,), vars(self)

    def __repr__(self) -> str:
        # Fields with repr=False would do this too, but their text would be secret, and not saved.
        return f"{type(self).__qualname__}(start={self.start!r})"

    def __len__(self) -> int:
        return len(self.steps)

    @overload
    def __getitem__(self, index: int) -> Step: ...
    @overload
    def __getitem__(self, index: slice) -> Rollout: ...
    def __getitem__(self, index: int | slice) -> Step | Rollout:
        if not isinstance(index, slice):
            return self.steps[index]
        start, stop, stride = index.indices(len(self))
        if stride != 1:
            raise ValueError("a slice of a rollout must take every step")
        if not start:
            return self._with_steps(self.steps[:stop])
        observation, info = self._before(start)
        return Rollout(observation, self.steps[start:stop], info=info, spaces=self.spaces)

    def _with_steps(self, steps: Iterable[Step]) -> Rollout:
        observation, info = self.start
        rollout = Rollout(
            observation, steps, info=info, seed=self.seed, options=self.options, spaces=self.spaces
        )
        return rollout._built_from(self._columns)

    def _built_from(self, columns: tuple[str, ...] | None) -> Rollout:
        object.__setattr__(self, "_columns", columns)
        return self

    def _before(self, number: int) -> Reset:
        """Give what the agent saw when it chose the action of a step."""
        if not number:
            return self.start
        step = self.steps[number - 1]
        return step.reset or Reset(step.observation, step.info)


def _check_storable(options: object) -> None:
    """Raise if a snapshot cannot give these back, so that ``reset`` never gets a placeholder."""
    eqreg.fingerprint({"options": options})  # It refuses what is opaque, and cycles.
    pending: list[tuple[tuple[Any, ...], object]] = [(("options",), options)]
    while pending:
        path, value = pending.pop()
        found = eqreg.view(value)
        if found.label in ("function", "builtin_function_or_method", "type"):
            raise eqreg.ComparisonError("a snapshot holds no code, so it could not replay", path)
        if isinstance(value, (dict, list, tuple)):
            pending += [((*path, key), part) for key, part in found.parts.items()]


def concat_rollouts(
    chunks: Iterable[Rollout], /, **options: Unpack[eqreg.OptionKeywords]
) -> Rollout:
    """Join chunks, each of which must start with the observation that ended the one before.

    Patterns in the options are relative to the observation.

    Raises:
        MismatchError: At a bad seam. The earlier chunk is on the left.
    """
    __tracebackhide__ = True
    listed = list(chunks)
    if not listed:
        raise ValueError("concat_rollouts needs at least one chunk")
    for number, chunk in enumerate(listed):
        if not isinstance(chunk, Rollout):
            raise TypeError(f"chunk {number} is a {type(chunk).__name__}, not a Rollout")
    eqreg.check_options(**options)  # Even where there is no seam.
    for number, (before, after) in enumerate(pairwise(listed), 1):
        if found := eqreg.diff(
            before._before(len(before)).observation, after.start.observation, **options
        ):
            context = (
                f"chunk {number} does not start with the observation that ended chunk {number - 1}"
            )
            raise eqreg.MismatchError(found, context)
    return listed[0]._with_steps(step for chunk in listed for step in chunk.steps)
