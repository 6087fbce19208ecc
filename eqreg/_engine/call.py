"""One call of a public function: its checked options, and the walks or the fold that it runs."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from types import NoneType

from eqreg._engine.engine import engine_for
from eqreg._engine.suggestions import suggest_quoting
from eqreg._folds.fingerprint import FORMAT, SKIPPED, Hasher
from eqreg._model.difference import Difference
from eqreg._model.errors import ComparisonError, located
from eqreg._model.lazy import LazyList
from eqreg._model.path import Path
from eqreg._model.pattern import Pattern
from eqreg._model.settings import Settings, check_settings
from eqreg._model.text import listing, preview
from eqreg._report.diff import Diff
from eqreg._scopes.matcher import Directive, PatternMatcher
from eqreg._scopes.scope import (
    COMPARATORS_SEE,
    Notes,
    Scope,
    Scopes,
    is_mask,
    needs_patterns,
    options_from,
)
from eqreg._walk.findings import Findings
from eqreg._walk.observer import Observer

DEFAULT_LIMIT = 1000

_SCALARS = frozenset({bool, int, float, NoneType})


class Call:
    """The options of a call, ready for use. Close it, or use it in a ``with`` block.

    Args:
        keywords: The options as the user gave them, with or without `registry`.
        observer: Hears what each walk does.
        by_dtype: Pick the tolerances that are not stated by dtype, as `assert_close` does.
    """

    def __init__(
        self,
        keywords: Mapping[str, object],
        observer: Observer | None = None,
        *,
        by_dtype: bool = False,
    ) -> None:
        self.engine = engine_for(keywords.get("registry"))
        self._observer = observer
        self._scopes: Scopes | None = None
        self._suggestions: dict[str, str] = {}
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

    def walk(
        self, a: object, b: object, scope: Scope | None, limit: int, under: Sequence[Hashable] = ()
    ) -> Findings:
        """Compare two values that lie at the keys `under`. A limit of zero wants a verdict."""
        findings = Findings(limit)
        findings.keys += under
        if self._scopes:
            self._scopes.masks.clear()  # Those of an earlier walk lie in other values.
        if scope:
            self.engine.walk(a, b, scope, findings, self._observer)
        if scope and self._scopes and not findings.truncated:
            # Only a report or an error shows the hints, so an equal pair is spared the search.
            matcher = self._scopes.matcher
            unmatched = matcher.unmatched() if findings.differences else matcher.unselected()
            values = [each for each in (a, b) if not isinstance(each, LazyList)]  # Slow to index.
            self._suggestions |= suggest_quoting(unmatched, values, self.engine.rules, scope)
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

    def suggest_keys_of(self, value: object) -> None:
        """Look in a value that is not walked for the keys that patterns were meant to match."""
        if self._scopes:
            unmatched = self._scopes.matcher.unmatched()
            self._suggestions |= suggest_quoting(unmatched, [value], self.engine.rules, Scope())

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
        is_observed = bool(self._observer and self._observer.hears_leaves)
        if (
            given.keys() <= COMPARATORS_SEE
            and {*map(type, given.values())} <= _SCALARS
            and not is_observed
        ):
            return _plain_scope(by_dtype, **given)
        settings = check_settings(given)
        if is_mask(settings.get("where")):
            raise TypeError("a mask as where belongs to a path: at={'log_probs': {'where': mask}}")
        if not (is_observed or needs_patterns(settings)):
            return Scope(options_from(settings, by_dtype))
        directives = _take_directives(settings)
        masks = (each.get("where") for each in (settings, *(d.changes or {} for d in directives)))
        matcher = PatternMatcher(directives)
        self._scopes = Scopes(matcher, any(isinstance(mask, Pattern) for mask in masks))
        notes = Notes(by_dtype, is_observed, not any(each.selects for each in directives))
        return self._scopes.enter(matcher.start, settings, notes)


@lru_cache(maxsize=64, typed=True)
def _plain_scope(by_dtype: bool, /, **given: object) -> Scope:
    """Spare a call in a hot loop the checks of the options that the last one had."""
    return Scope(options_from(check_settings(given), by_dtype))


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
    by_dtype: bool = False,
) -> Diff:
    """Make the whole call that `diff` is."""
    with Call(keywords, observer, by_dtype=by_dtype) as call:
        findings = call.walk(a, b, call.root, limit)
        return call.report(findings.differences, truncated=findings.truncated)
