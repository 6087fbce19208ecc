"""The one traversal of a single value. It owns depth, cycles, sharing and the paths of errors.

A subclass says what to make of one value, given what was made of its parts.
"""

from __future__ import annotations

from collections.abc import Generator, Hashable, Iterable, Iterator
from typing import ClassVar, Generic, TypeVar

from eqreg._folds.lookup import renamed
from eqreg._folds.resolve import MAX_DEPTH, Resolved, resolve, too_deep
from eqreg._model.comparator import Keyed
from eqreg._model.errors import ComparisonError, located
from eqreg._model.lazy import LazyDict, LazyList
from eqreg._model.path import Path
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import Scope

Result = TypeVar("Result")
Made = TypeVar("Made")

Part = tuple[Hashable, object, Scope]
"""A key, the value under it, and its scope."""

Steps = Generator[Part, Result, Made]
"""Yields each part, is sent the result for it, and returns what it made of them."""

_Place = tuple[int, int]
_UNFINISHED = object()


class Fold(Generic[Result]):
    """Makes a result bottom-up, with a stack of generators in place of recursion.

    An error in a part is raised at the parent's ``yield``, as a `ComparisonError` with its path.
    """

    product: ClassVar[str]
    """What is made, as in "a value that contains itself has no ..."."""

    depends_on_path: ClassVar[bool] = False
    """Set it to visit a container at each of its paths. Otherwise its result is reused."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.keys: list[Hashable] = []
        """The path of the value that is being visited."""
        # Each entry keeps its value and scope alive, since temporaries reuse ids.
        self._memo: dict[_Place, tuple[object, Scope, object]] = {}

    def visit(self, resolved: Resolved, scope: Scope) -> Steps[Result, Result]:
        """Make the result for one value."""
        raise NotImplementedError

    def shortcut(self, value: object, scope: Scope) -> Result | None:
        """Give what `visit` would, where that is cheap, or else None."""
        return None

    def revisit(self, value: object, scope: Scope) -> Result:
        """Give the result for a value that is met again inside itself."""
        raise ComparisonError(
            f"a value that contains itself has no {self.product}. Skip the link back with ignore="
        )

    def check_depth(self) -> None:
        """Raise if the value at `keys` lies too deep."""
        if len(self.keys) > MAX_DEPTH:
            raise too_deep()

    def run(self, value: object, scope: Scope) -> Result:
        """Fold a whole value."""
        stack = [self._enter(value, scope)]
        result: Result = None  # type: ignore[assignment]  # A new generator must be sent None.
        failure: ComparisonError | None = None
        try:
            while True:
                try:
                    top = stack[-1]
                    key, value, scope = top.throw(failure) if failure else top.send(result)
                except StopIteration as done:
                    result, failure = done.value, None
                except Exception as error:
                    failure = failure if error is failure else located(error, Path(self.keys))
                else:
                    self.keys.append(key)
                    stack.append(self._enter(value, scope))
                    result = failure = None  # type: ignore[assignment]
                    continue
                stack.pop()
                if not stack:
                    if failure:
                        raise failure.with_traceback(None) from failure.__cause__
                    return result
                self.keys.pop()
        finally:
            failure = None  # Its traceback leads back to this frame, and so to the value.
            self._memo.clear()

    def _enter(self, value: object, scope: Scope) -> Steps[Result, Result]:
        place = id(value), id(scope)
        if place in self._memo:
            *_, known = self._memo[place]
            return self.revisit(value, scope) if known is _UNFINISHED else known  # type: ignore[return-value]
        if (result := self.shortcut(value, scope)) is not None:
            return result
        self.check_depth()
        resolved = resolve(value, self.rules, scope.options)
        if not (resolved.node or resolved.extras):
            return (yield from self.visit(resolved, scope))
        self._memo[place] = value, scope, _UNFINISHED
        steps = self.visit(resolved, scope)
        is_lazy = resolved.node and isinstance(resolved.node.children, (LazyDict, LazyList))
        try:
            result = yield from (self._forgetting(steps) if is_lazy else steps)
        finally:
            self._memo.pop(place, None)
        if not self.depends_on_path:
            self._memo[place] = value, scope, result
        return result

    def _forgetting(self, steps: Steps[Result, Result]) -> Steps[Result, Result]:
        """Pass `steps` on, but keep nothing of a part once it is done: a file may be huge."""
        size = len(self._memo)
        try:
            part = next(steps)
            while True:
                try:
                    result = yield part
                except ComparisonError as error:
                    part = steps.throw(error)
                else:
                    while len(self._memo) > size:
                        self._memo.popitem()
                    part = steps.send(result)
        except StopIteration as done:
            made: Result = done.value
            return made


def keyed_parts(children: Keyed, scope: Scope) -> Iterator[Part]:
    """Give the values of a mapping, without fetching those that are ignored."""
    children = renamed(children, scope)
    for key in children.keys():  # noqa: SIM118  (a TensorDict iterates over its rows)
        if inner := scope.child(key):
            yield key, children[key], inner


def numbered_parts(children: Iterable[object], scope: Scope) -> Iterator[tuple[int, object, Scope]]:
    """Give the items of a sequence that are not ignored."""
    for index, child in enumerate(children):
        if inner := scope.child(index):
            yield index, child, inner
