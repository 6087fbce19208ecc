"""One call of a public function: its checked options, and the walks or the fold that it runs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from types import NoneType
from typing import Any, TypedDict

from eqreg._folds.fingerprint import FORMAT, SKIPPED, Hasher
from eqreg._folds.fold import Fold, Result
from eqreg._model import context
from eqreg._model.comparator import Comparator
from eqreg._model.difference import Difference
from eqreg._model.errors import ComparisonError, located
from eqreg._model.options import DEFAULTS, Options, Settings, check_settings
from eqreg._model.path import Path
from eqreg._model.text import listing, preview
from eqreg._pairing import TRANSFORMS
from eqreg._pairing.masks import MaskedPlaces
from eqreg._recipes.hints import add_hints
from eqreg._registry.registry import Registry, default_registry
from eqreg._registry.rules import Rules
from eqreg._report.diff import Diff
from eqreg._scopes.matcher import Directive
from eqreg._scopes.scope import (
    COMPARATORS_SEE,
    UNPATTERNED,
    Notes,
    Scope,
    Scopes,
    is_tolerant,
    plain_scope,
)
from eqreg._views.view import View
from eqreg._walk.evidence import Evidence
from eqreg._walk.fast_paths import are_identical
from eqreg._walk.findings import Findings
from eqreg._walk.judges import BY_TOLERANCE, Judge
from eqreg._walk.observers import Observer
from eqreg._walk.state import Transform
from eqreg._walk.walk import Walk

Patterns = str | Path | Collection[str | Path]


class OptionKeywords(TypedDict, total=False):
    """The options of a comparison, for annotating ``**options: Unpack[OptionKeywords]``."""

    rtol: float | None
    """Relative tolerance for floats; None picks by dtype. Default 0."""
    atol: float | None
    """Absolute tolerance for floats and integers; None picks by dtype. Default 0."""
    ulps: int | None
    """Floats also match within this many representable steps of the coarser dtype."""
    max_mismatch: float | None
    """The share of an array's values that may be outside the tolerance."""
    rel_l2: float | None
    """The relative L2 error that an array may have."""
    equal_nan: bool
    """NaN and NaT match themselves at the same position. Default True."""
    check_types: bool
    """Off, a list meets a tuple, an int a float, and an ndarray a Tensor. Default True."""
    check_dtype: bool
    """Arrays must have the same dtype. Default True."""
    check_device: bool
    """Arrays must be on the same device. Default False."""
    check_key_order: bool
    """Mappings must have their keys in the same order. Default False."""
    check_private: bool
    """Compare all instance state of records and containers, whatever is declared. Default False."""
    where: Any
    """A boolean mask over the leading axes, or the path to one that both sides hold alike."""
    rename: Mapping[str, str]
    """Regular expressions and their replacements, applied to string keys before pairing."""
    align_by: Patterns | None
    """Pair the rows of the whole value by the key, or the keys, at these paths."""
    unordered: bool
    """Pair the items of the whole value by content. Default False."""
    convert: Callable[[Any], object] | None
    """Compare what this function makes of each whole value."""
    only: Patterns | None
    """Path patterns of the subtrees to compare."""
    ignore: Patterns
    """Path patterns to skip, even when missing on one side."""
    at: Mapping[Any, Mapping[str, Any]]
    """Options for the subtrees that patterns match."""
    registry: Registry | None
    """The comparators to use, in place of the default ones."""


DEFAULT_LIMIT = 1000

_SCALARS = frozenset({bool, int, float, NoneType})
_LOOSENING = frozenset({"atol", "rtol", "ulps", "check_types", "check_dtype", "ignore", "registry"})
"""Options under which identical values are surely equal."""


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
        return self.within(fold.run, value, scope)

    def within(self, function: Callable[..., Result], *arguments: object) -> Result:
        """Call a function that reads values, with this as their comparators' context."""
        token = context.RUNNING.set(self)
        try:
            return function(*arguments)
        finally:
            context.RUNNING.reset(token)

    def are_equal(self, a: object, b: object) -> bool:
        """Give the verdict under the default options, which need no checks and no transforms."""
        if are_identical(a, b, self.rules):
            return True
        walk = Walk(self.rules, Findings(0))
        if self.walk(walk, a, b, UNPATTERNED).truncated:
            return False
        if walk.met_vacancy:
            evidence = Evidence(self.rules)
            evidence.note_vacancy()
            evidence.look(a, b, UNPATTERNED)
            evidence.check()
        return True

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
        self._top_level: Settings = {}
        self._evidence = Evidence(self.engine.rules, is_judged=judge.overrules)
        self._masked: MaskedPlaces | None = None
        self._skipped: tuple[str, ...] = ()
        self._only_loosens = keywords.keys() <= _LOOSENING
        self.root: Scope | None = self._root(keywords, by_dtype)
        """The scope of the whole value, or None if all of it is ignored."""
        if not self.root:
            self._evidence.note_all_ignored()
        elif (self.root.is_tolerant or judge.overrules) and "equal_nan" not in keywords:
            self._evidence.needs_number = True

    def __enter__(self) -> Call:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of everything that the walks have seen."""
        if self._scopes:
            self._scopes.close()

    def scratch(self) -> AbstractContextManager[None]:
        """Let go afterwards of what one of many walks has made for its own masks and rows."""
        return self._scopes.leaving_no_values() if self._scopes else nullcontext()

    def confirms(self, a: object, b: object) -> bool:
        """Spare an identical pair its walk, once a walk has nothing left to learn or to note."""
        if not (self._only_loosens and self._evidence.is_enough):
            return False
        if self._scopes and self._scopes.matcher.unmatched():
            return False
        return are_identical(a, b, self.engine.rules)

    def walk(self, a: object, b: object, scope: Scope | None, limit: int) -> Findings:
        """Compare two values. A limit of zero wants a verdict."""
        findings = self.run(a, b, scope, Findings(limit))
        if scope and self._masked and self._masked.waiting:
            self.engine.within(self._masked.look, a, b, self.engine.rules, scope)
        return findings

    def run(
        self, a: object, b: object, scope: Scope | None, findings: Findings, *first: Transform
    ) -> Findings:
        """Compare two values into these findings, with transforms that act before the options'."""
        walk = Walk(self.engine.rules, findings)
        walk.observer, walk.transforms, walk.evidence = self._observer, first, self._evidence
        if self._scopes:
            self._scopes.forget_masks()
            walk.transforms, walk.judge = (*first, *TRANSFORMS), self._judge
            findings.is_exhaustive = self._is_observed
        if scope:
            self.engine.walk(walk, a, b, scope)
            self._skipped += findings.skipped
            if walk.met_vacancy:
                self._evidence.note_vacancy()
            if not (self._evidence.is_enough or findings.truncated or findings.differences):
                self.engine.within(self._evidence.look, a, b, scope)
        return findings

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
        """Make the result of a whole call, and raise if that would be an empty pass."""
        self.check(has_passed=not (differences or truncated))
        return self.partial_report(differences, truncated=truncated, skipped=skipped)

    def partial_report(
        self, differences: Sequence[Difference], *, truncated: bool, skipped: Iterable[str] = ()
    ) -> Diff:
        """Make the result of some of the walks, which need not have compared anything."""
        unmatched = self._scopes.matcher.unmatched() if self._scopes and not truncated else ()
        skipped, self._skipped = dict.fromkeys([*skipped, *self._skipped]), ()
        return Diff(differences, truncated=truncated, unmatched=unmatched, skipped=skipped)

    def check(self, *, has_passed: bool) -> None:
        """Raise if a mask had no array to act on, or if a pass could not have failed."""
        if self._masked:
            self._masked.check()
        if has_passed:
            self.check_selection()
            self._evidence.check()
            self.check_tightenings()

    def check_masks(self) -> None:
        """Raise if a mask has hidden all that it covers."""
        self._evidence.check_masks()

    def check_tightenings(self) -> None:
        """Raise if a pattern of `at` that is stricter than its surroundings has matched nothing."""
        if self._scopes and (idle := self._scopes.matcher.idle_tightenings(self._top_level)):
            raise _idle("at", idle, "so its stricter options have judged nothing")

    def check_selection(self, option: str = "only") -> None:
        """Raise if a pattern of `only` has reached nothing, so that a typo cannot pass."""
        if self._scopes and (idle := self._scopes.matcher.unselected()):
            raise _idle(option, idle, "so no difference could be found there")

    def _root(self, keywords: Mapping[str, object], by_dtype: bool) -> Scope | None:
        given = {name: value for name, value in keywords.items() if name != "registry"}
        is_plain = given.keys() <= COMPARATORS_SEE and {*map(type, given.values())} <= _SCALARS
        if is_plain and not self._is_observed:
            return _plain_root(by_dtype, **given)
        settings = check_settings(given)
        directives = _take_directives(settings)
        self._scopes = Scopes(directives, settings.get("where"))
        self._top_level = ({"rtol": None, "atol": None} if by_dtype else {}) | settings
        self._evidence.needs_value = any(each.changes is None for each in directives)
        has_tolerance = any(is_tolerant(each.changes or {}) for each in directives)
        self._evidence.needs_number = has_tolerance and "equal_nan" not in settings
        self._masked = _masked_places(settings, directives)
        is_selected = not any(each.selects for each in directives)
        return self._scopes.root(settings, Notes(by_dtype, self._is_observed, is_selected))


def _masked_places(settings: Settings, directives: Sequence[Directive]) -> MaskedPlaces | None:
    places = [(None, settings), *((x.pattern, x.changes) for x in directives if x.changes)]
    if any(changes.get("convert") for _, changes in places):
        return None  # The arrays may not exist until the walk makes them.
    masked = (pattern for pattern, changes in places if changes.get("where") is not None)
    named = [pattern for pattern in masked if pattern is None or pattern.is_literal]
    return MaskedPlaces(named) if named else None


def _idle(option: str, patterns: Sequence[str], consequence: str) -> ComparisonError:
    shown = listing(map(preview, patterns[:3]), len(patterns))
    return ComparisonError(
        f"{option}={shown} reaches nothing that is compared, {consequence}. "
        "Check it against a path in a report"
    )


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
