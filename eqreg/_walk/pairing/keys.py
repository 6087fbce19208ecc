"""Pairs the keys of two mappings, or the members of two sets."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from contextlib import suppress
from typing import NamedTuple

from eqreg._folds.fingerprint import digest
from eqreg._model import context
from eqreg._model.difference import ABSENT
from eqreg._model.errors import ComparisonError
from eqreg._model.options import Options
from eqreg._registry.rules import Rules

_WITHOUT_NAN = Options(equal_nan=False)


class Pairing(NamedTuple):
    """Each left key with its twin or `ABSENT`, and the right keys that have no twin."""

    twins: list[tuple[Hashable, Hashable]]
    right_only: list[Hashable]


def pair_keys(
    left: Iterable[Hashable], right: Collection[Hashable], rules: Rules, options: Options
) -> Pairing:
    """Pair keys that are equal by eqreg's rules: a plain lookup would take 1 for True."""
    free = {key: key for key in right}
    if len(free) != len(right):
        raise ComparisonError("its keys repeat. Register a comparator that gives each key once")
    twins = []
    for key in left:
        twin = free.get(key, ABSENT)
        if twin is not ABSENT and _same(key, twin, rules, options):
            twins.append((key, free.pop(key)))
        else:
            twins.append((key, ABSENT))
    if free:
        _pair_by_content(twins, free, rules, options)
    return Pairing(twins, list(free))


def _same(key: object, twin: object, rules: Rules, options: Options) -> bool:
    """Confirm what ``==`` found."""
    if (
        not options.equal_nan
        and type(key) is not str
        and context.current().first_difference(key, key, _WITHOUT_NAN)
    ):
        return False
    if (
        key is twin
        or not (options.check_types or options.check_private)
        or (type(key) is type(twin) and type(key) in rules.scalar_types)
    ):
        return True
    return context.current().first_difference(key, twin, _exact(options)) is None


def _exact(options: Options) -> Options:
    """Give the options for keys, which no tolerance loosens."""
    return Options(
        equal_nan=options.equal_nan,
        check_types=options.check_types,
        check_private=options.check_private,
    )


def _pair_by_content(
    twins: list[tuple[Hashable, Hashable]],
    free: dict[Hashable, Hashable],
    rules: Rules,
    options: Options,
) -> None:
    """Pair the keys that a lookup cannot find: NaN, and objects that hash by identity."""
    exact = _exact(options)

    def content(key: object) -> bytes | None:
        if type(key) not in (str, int):
            with suppress(ComparisonError):
                return digest(key, rules)
        return None

    candidates = defaultdict(list)
    for key in reversed(free):
        candidates[content(key)].append(key)
    candidates.pop(None, None)
    if not candidates:
        return
    for number, (key, twin) in enumerate(twins):
        alike = candidates.get(content(key)) if twin is ABSENT else None
        if alike and not context.current().first_difference(key, alike[-1], exact):
            twins[number] = key, free.pop(alike.pop())
