"""One call of a public function: its checked options, and the walks or the fold that it runs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from types import NoneType

from eqreg._folds.fingerprint import FORMAT, SKIPPED, Hasher
from eqreg._folds.fold import Fold, Result
from eqreg._model import context
from eqreg._model.comparator import Comparator
from eqreg._model.difference import Difference
from eqreg._model.errors import ComparisonError, located
from eqreg._model.lazy import LazyList
from eqreg._model.options import DEFAULTS, Options
from eqreg._model.path import Path
from eqreg._model.settings import Settings, check_settings
from eqreg._model.text import listing, preview
from eqreg._pairing import TRANSFORMS
from eqreg._recipes.hints import add_hints
from eqreg._registry.registry import Registry, default_registry
from eqreg._registry.rules import Rules
from eqreg._report.diff import Diff
from eqreg._scopes.lookup import suggest_quoting
from eqreg._scopes.matcher import Directive
from eqreg._scopes.scope import COMPARATORS_SEE, UNPATTERNED, Notes, Scope, Scopes, plain_scope
from eqreg._views.view import View
from eqreg._walk.fast_paths import are_identical
from eqreg._walk.findings import Findings
from eqreg._walk.judges import BY_TOLERANCE, Judge
from eqreg._walk.observers import Observer
from eqreg._walk.state import Transform
from eqreg._walk.walk import Walk

DEFAULT_LIMIT = 1000

_SCALARS = frozenset({bool, int, float, NoneType})


class Engine:
    """A registry's rules at one moment, and the context of the comparators that they call."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules

    def walk(self, walk: Walk, a: object, b: object, scope: Scope) -> Findings:
        """Run a walk over two values."""
        token = context.RUNNING.set(self)
        try:
            walk.run(a, b, scope)
        finally:
            context.RUNNING.reset(token)
        return walk.findings

    def fold(self, fold: Fold[Result], value: object, scope: Scope) -> Result:
        """Run a fold over one value."""
        token = context.RUNNING.set(self)
        try:
            return fold.run(value, scope)
        finally:
            context.RUNNING.reset(token)

    def are_equal(self, a: object, b: object) -> bool:
        """Give the verdict under the default options, which need no checks and no transforms."""
        if are_identical(a, b, self.rules):
            return True
        return not self.walk(Walk(self.rules, Findings(0)), a, b, UNPATTERNED).truncated

    def first_difference(
        self, a: object, b: object, options: Options = DEFAULTS, /
    ) -> Difference | None:
        findings = self.walk(Walk(self.rules, Findings(1)), a, b, plain_scope(options))
        return next(iter(findings.differences), None)

    def reading(self, value: object, /) -> tuple[Comparator, object]:
        view = View(value, self.rules, DEFAULTS)
        return view.comparator, view.unpacked


_engine_over = lru_cache(maxsize=16)(Engine)


def engine_for(registry: object = None) -> Engine:
    """Return the engine for a registry as it stands now, or for the default one."""
    if registry is None:
        registry = default_registry
    elif not isinstance(registry, Registry):
        raise TypeError(f"registry must be an eqreg.Registry, not {preview(registry)}")
    return _engine_over(registry._rules())


context.set_default(engine_for)


class Call:
    """The options of a call, ready for use. Close it, or use it in a ``with`` block.

    Args:
        keywords: The options as the user gave them, with or without `registry`.
        observer: Hears what each walk does.
        judge: Gives the verdict on each pair of arrays.
        by_dtype: Pick the tolerances that are not stated by dtype, as `assert_close` does.
    """

    def __init__(
        self,
        keywords: Mapping[str, object],
        observer: Observer | None = None,
        *,
        judge: Judge = BY_TOLERANCE,
        by_dtype: bool = False,
    ) -> None:
        self.engine = engine_for(keywords.get("registry"))
        self._observer, self._judge = observer, judge
        self._is_observed = bool(judge.overrules or (observer and observer.hears_leaves))
        self._scopes: Scopes | None = None
        self._suggestions: dict[str, str] = {}
        self._skipped: tuple[str, ...] = ()
        self.root: Scope | None = self._root(keywords, by_dtype)
        """The scope of the whole value, or None if all of it is ignored."""

    def __enter__(self) -> Call:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of everything that the walks have seen."""
        if self._scopes:
            self._scopes.close()

    def walk(self, a: object, b: object, scope: Scope | None, limit: int) -> Findings:
        """Compare two values. A limit of zero wants a verdict."""
        return self.run(a, b, scope, Findings(limit))

    def run(
        self, a: object, b: object, scope: Scope | None, findings: Findings, *first: Transform
    ) -> Findings:
        """Compare two values into these findings, with transforms that act before the options'."""
        walk = Walk(self.engine.rules, findings)
        walk.observer, walk.transforms = self._observer, first
        if self._scopes:
            self._scopes.forget_masks()
            walk.transforms, walk.judge = (*first, *TRANSFORMS), self._judge
            findings.is_exhaustive = self._is_observed
        if scope:
            self.engine.walk(walk, a, b, scope)
            self.suggest_keys_of(a, b, scope, findings)
            self._skipped += findings.skipped
        return findings

    def suggest_keys_of(self, a: object, b: object, scope: Scope, findings: Findings) -> None:
        """Look in two values that were walked for the keys that patterns were meant to match."""
        if self._scopes and not findings.truncated:
            # Only a report or an error shows the hints, so an equal pair is spared the search.
            matcher = self._scopes.matcher
            unmatched = matcher.unmatched() if findings.differences else matcher.unselected()
            values = [each for each in (a, b) if not isinstance(each, LazyList)]  # Slow to index.
            self._suggestions |= suggest_quoting(unmatched, values, self.engine.rules, scope)

    def fingerprint(self, value: object) -> str:
        """Hash one value."""
        engine, root = self.engine, self.root
        digest = engine.fold(Hasher(engine.rules), value, root) if root else SKIPPED
        return f"{FORMAT}:{digest.hex()}"

    def checksums(self, value: object) -> dict[str, str]:
        """Give the checksum of each leaf of one value."""
        from eqreg._folds.checksums import Checksums

        fold = Checksums(self.engine.rules)
        if self.root:
            self.engine.fold(fold, value, self.root)
        try:
            return fold.entries()
        except Exception as error:  # A backend may have failed on the last of the arrays.
            raise located(error, Path()) from error

    def report(
        self, differences: Sequence[Difference], *, truncated: bool, skipped: Iterable[str] = ()
    ) -> Diff:
        """Make the result of the walks so far.

        Raises:
            ComparisonError: If nothing differs, and a pattern of `only` reached nothing.
        """
        if not (differences or truncated):
            self.check_selection()
        unmatched = self._scopes.matcher.unmatched() if self._scopes and not truncated else ()
        skipped = dict.fromkeys([*skipped, *self._skipped])
        found = Diff(differences, truncated=truncated, unmatched=unmatched, skipped=skipped)
        if hints := {text: hint for text, hint in self._suggestions.items() if text in unmatched}:
            found._suggestions = hints
        return found

    def check_selection(self, option: str = "only") -> None:
        """Raise if a pattern of `only` has reached nothing, so that a typo cannot pass."""
        if self._scopes and (idle := self._scopes.matcher.unselected()):
            hint = self._suggestions.get(idle[0])
            remedy = f"Did you mean {hint}?" if hint else "Check it against a path in a report"
            raise ComparisonError(
                f"{option}={listing(map(preview, idle[:3]), len(idle))} reaches nothing that is "
                f"compared, so no difference could be found there. {remedy}"
            )

    def _root(self, keywords: Mapping[str, object], by_dtype: bool) -> Scope | None:
        given = {name: value for name, value in keywords.items() if name != "registry"}
        is_plain = given.keys() <= COMPARATORS_SEE and {*map(type, given.values())} <= _SCALARS
        if is_plain and not self._is_observed:
            return _plain_root(by_dtype, **given)
        settings = check_settings(given)
        directives = _take_directives(settings)
        self._scopes = Scopes(directives, settings.get("where"))
        is_selected = not any(each.selects for each in directives)
        return self._scopes.root(settings, Notes(by_dtype, self._is_observed, is_selected))


@lru_cache(maxsize=64, typed=True)
def _plain_root(by_dtype: bool, /, **given: object) -> Scope | None:
    """Spare a call in a hot loop the checks of the options that the last one had."""
    return Scopes().root(check_settings(given), Notes(by_dtype))


def _take_directives(settings: Settings) -> list[Directive]:
    return [
        *(Directive(pattern, None) for pattern in settings.pop("ignore", ())),
        *(Directive(pattern, {}, selects=True) for pattern in settings.pop("only", None) or ()),
        *(Directive(*override) for override in settings.pop("at", ())),
    ]


def check_limit(limit: object) -> None:
    """Raise unless `limit` is a number of differences that a report can stop at."""
    if type(limit) is not int:
        raise TypeError(f"limit must be an int, not {preview(limit)}")
    if limit < 1:
        raise ValueError(f"limit must be at least 1, not {limit}")


def compare(
    a: object,
    b: object,
    keywords: Mapping[str, object],
    limit: int = DEFAULT_LIMIT,
    observer: Observer | None = None,
    *,
    judge: Judge = BY_TOLERANCE,
    by_dtype: bool = False,
) -> Diff:
    """Make the whole call that `diff` is."""
    with Call(keywords, observer, judge=judge, by_dtype=by_dtype) as call:
        findings = call.walk(a, b, call.root, limit)
        found = add_hints(findings.differences, (a, b), call.engine.rules, call.root, keywords)
        return call.report(found, truncated=findings.truncated)
