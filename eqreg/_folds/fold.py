"""The one traversal of a single value. It owns depth, cycles, sharing and the paths of errors.

A subclass says what to make of one value, given what was made of its parts.
"""

from __future__ import annotations

from collections.abc import Generator, Hashable, Iterable, Iterator
from contextlib import suppress
from typing import ClassVar, Generic, TypeVar

from eqreg._comparators.containers import Views
from eqreg._model.comparator import Keyed, Kind
from eqreg._model.errors import ComparisonError, located
from eqreg._model.path import Path
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import Scope
from eqreg._views.view import MAX_DEPTH, View, resolve, too_deep

Result = TypeVar("Result")
Made = TypeVar("Made")

Part = tuple[Hashable, object, Scope]
"""A key, the value under it, and its scope."""

Steps = Generator[Part, Result, Made]
"""Yields each part, is sent the result for it, and returns what it made of them."""

_Place = tuple[int, int]
_UNFINISHED = object()
_SPARE_VISITS = 20_000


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
        self._links = self._repeats = 0

    def visit(self, view: View, scope: Scope) -> Steps[Result, Result]:
        """Make the result for one value, from the view that it is resolved to."""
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
        if is_repeat := place in self._memo:
            *_, known = self._memo[place]
            if known is _UNFINISHED:
                return self.revisit(value, scope)
            if not self.depends_on_path:
                return known  # type: ignore[return-value]
        if (result := self.shortcut(value, scope)) is not None:
            return result
        self.check_depth()
        view = resolve(value, self.rules, scope.options)
        node = view.node
        if not (node or view.all_attributes()):
            return (yield from self.visit(view, scope))
        if node and self.depends_on_path:
            self._count(len(node.children), is_repeat)
        self._memo[place] = value, scope, _UNFINISHED
        steps = self.visit(view, scope)
        try:
            result = yield from (self._forgetting(steps) if node and node.lazy else steps)
        finally:
            self._memo.pop(place, None)
        self._memo[place] = value, scope, result
        return result

    def _count(self, children: int, is_repeat: bool) -> None:
        """Refuse sharing that multiplies the paths at every level, as nested aliases of YAML do."""
        self._links += 0 if is_repeat else children
        self._repeats += children if is_repeat else 0
        if self._repeats > _SPARE_VISITS + self._links * min(self._links, 1000):
            raise ComparisonError(
                f"its parts are shared so often that the {self.product} would have over "
                f"{self._repeats:,} paths. Use a fingerprint, or skip them with ignore="
            )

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
    children = scope.rekeyed(children)
    for key in children.keys():  # noqa: SIM118  (a TensorDict iterates over its rows)
        if inner := scope.child(key):
            yield key, children[key], inner


def numbered_parts(children: Iterable[object], scope: Scope) -> Iterator[tuple[int, object, Scope]]:
    """Give the items of a sequence that are not ignored."""
    for index, child in enumerate(children):
        if inner := scope.child(index):
            yield index, child, inner


class Flattener(Fold[None]):
    """Gathers each leaf with its path in `leaves`, in dm-tree's order."""

    product = "flat form"
    depends_on_path = True

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        self.leaves: list[tuple[Path, object]] = []

    def visit(self, view: View, scope: Scope) -> Steps[None, None]:
        node = view.opened() if type(view.subject) is range else view.by_cell().node
        # dm-tree keeps the views of a dict whole.
        if node is None or node.kind is Kind.SET or isinstance(view.comparator, Views):
            self.leaves.append((Path(self.keys), view.layers()[0].value))
            return
        if node.kind is Kind.SEQUENCE:
            yield from numbered_parts(node.children, scope)
        else:
            yield from keyed_parts(node.children if node.attrs else _sorted(node.children), scope)
        yield from keyed_parts(view.all_attributes(once=True), scope)


def _sorted(children: Keyed) -> Keyed:
    with suppress(TypeError):  # Keys that cannot be sorted keep their order.
        return {key: children[key] for key in sorted(children.keys())}
    return children
