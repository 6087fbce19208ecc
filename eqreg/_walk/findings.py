"""Collects the differences of one walk, up to its limit."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from eqreg._arrays.queue import Queue
from eqreg._model.difference import Difference, as_data
from eqreg._model.path import Path
from eqreg._model.secrets import names_a_secret
from eqreg._model.text import Sight
from eqreg._scopes.scope import Scope

_LONG_PATH = 100
_MAX_KEYS_IN_LONG_PATHS = 2_000_000


class Enough(BaseException):
    """Ends a walk that has found more than it may report."""


class Findings:
    """Differences, described only if there is room for them. A limit of zero wants a verdict."""

    # Defaults on the class keep the set-up of a small comparison short.
    truncated = False
    _fallback: Sequence[Difference] = ()
    _long_keys = 0
    skipped: tuple[str, ...] = ()
    """The first few paths at which a snapshot has no record, so that they were not compared."""
    counts_identity = True
    """Two objects whose content is out of reach differ, unless they are one."""
    is_exhaustive = False
    """The walk goes on when the report is full, since an observer must hear of everything."""
    scope: Scope | None = None
    """That of the last pair that was visited, which decides what a description may show."""
    queue: Queue | None = None
    """Holds earlier places whose verdicts have been put off, and which must be recorded first."""

    def __init__(self, limit: int) -> None:
        self.keys: list[Hashable] = []
        """Where the walk is. It becomes a path only when something differs."""
        self.limit = limit
        self._found: list[Difference] = []

    @property
    def differences(self) -> Sequence[Difference]:
        """What was found, in the order of the walk."""
        return self._found or self._fallback

    @property
    def has_room(self) -> bool:
        """Whether a difference found now might be described."""
        return len(self._found) < self.limit

    @property
    def room(self) -> int:
        """How many more differences fit."""
        if self.queue:
            self.queue.settle()
        return max(0, self.limit - len(self._found))

    def add(
        self, describe: Callable[..., Difference], *arguments: object, is_measured: bool = False
    ) -> None:
        """Record a difference at the current place.

        An exhaustive walk keeps as many again past the limit, of those that no statistics show.
        """
        if self.queue and self.limit:
            self.queue.settle()
        is_too_long = self._long_keys > _MAX_KEYS_IN_LONG_PATHS
        if is_too_long or not self.has_room:
            self.cut()
            if is_too_long or is_measured or len(self._found) >= 2 * self.limit:
                return
        self._found.append(self._placed(describe, arguments))
        if len(self.keys) > _LONG_PATH:  # Or memory would grow with limit times depth.
            self._long_keys += len(self.keys)

    def expect(self, describe: Callable[..., Difference], *arguments: object) -> None:
        """Note that a container differs as a whole. It is reported if none of its parts is."""
        if not self.limit:
            self.cut()
        if not self.differences:
            self._fallback = [self._placed(describe, arguments)]

    def skip(self, key: Hashable) -> None:
        """Note that a child of the current place is left uncompared."""
        if len(self.skipped) < self.limit:
            self.skipped += (str(Path([*self.keys, key])),)

    def cut(self) -> None:
        """Note that there are more differences than fit, which ends most walks."""
        self.truncated = True
        if not self.is_exhaustive:
            raise Enough

    def resume(self, error: BaseException, scope: Scope | None) -> int:
        """Raise what stopped the walk here, or give the depth whose next child it goes on with.

        `error` may be `Enough`. There is no `scope` if the value could not even be fetched.
        """
        try:
            raise error
        finally:
            del error  # Its traceback leads back to this frame, and so to the values.

    def _may_be_secret(self) -> bool:
        return bool(self.scope and self.scope.is_secret) or any(map(names_a_secret, self.keys))

    def _placed(
        self, describe: Callable[..., Difference], arguments: Sequence[object]
    ) -> Difference:
        with Sight(self.keys, self.scope).in_force():
            difference = describe(*arguments)
        if difference.kind == "dtype" and "['" in difference.message and self._may_be_secret():
            difference = Difference(kind="dtype", message="dtypes with secret categories differ")
        path, message = Path((*self.keys, *difference.path)), str(difference.message)
        details, notes = as_data(difference.details), self.scope and self.scope.notes
        if notes and notes.is_exact and notes.was_tolerant and {"gap", "largest"} & {*details}:
            message += "\nno tolerance reaches a setting or a label, unless at= names it"
        return Difference(path, str(difference.kind), message, details)
