"""`match` and its result. NumPy is imported only once it is called."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from eqreg._api import Comparison, check_options, diff
from eqreg._call import OptionKeywords
from eqreg._model.difference import Difference
from eqreg._model.errors import ComparisonError
from eqreg._model.path import Path
from eqreg._model.text import listing
from eqreg._report.as_text import Line, join_lines
from eqreg._report.diff import key_as_data

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from eqreg._match.nests import Nest
    from eqreg._match.verdict import Verdict
    from eqreg._recipes.algebra import Recipe
    from eqreg._recipes.arrays import Array, Values

TOLERANCES = ("rtol", "atol", "ulps", "max_mismatch", "rel_l2", "at")
_PATTERNS = ("ignore", "only")
_IMPLIED = ("check_types", "check_dtype")
"""Any library meets any other, and a cast is a step, so turning these off changes nothing."""

_FORMAT_VERSION = 1


def match(
    source: object,
    target: object,
    /,
    *,
    allow_pickle: bool = False,
    **options: Unpack[OptionKeywords],
) -> Matching:
    """Find, from the values and not the names, how each array of `target` is made of `source`'s.

    >>> import numpy as np
    >>> q, k = np.random.default_rng(0).normal(size=(2, 4, 3))
    >>> print(match({"q": q, "k": k}, {"qk": np.concatenate([q, k]).T}))
    1 of 1 array explained
    <BLANKLINE>
    qk = cat(q.T, k.T, axis=1)

    Args:
        source: A nest of arrays, or the path of a file or a folder.
        target: Likewise, what a converter made of it.
        allow_pickle: Allow files that need full pickle, which can run code from the file.
        **options: `ignore` and `only`, for both sides; `registry`; and tolerances for the proofs.

    Raises:
        ComparisonError: If a side has no array.
    """
    return explain(source, target, options, allow_pickle=allow_pickle)


def explain(
    source: object,
    target: object,
    options: Mapping[str, Any],
    *,
    allow_pickle: bool,
    on_array: Callable[[str, int, int], None] = lambda name, done, total: None,
) -> Matching:
    """Do what `match` does. `on_array` gets each array's name, its number, and their count."""
    from eqreg._match.nests import Nest, nested
    from eqreg._match.search import Search
    from eqreg._match.verdict import Verdict

    check_options(**options)
    usable = {*TOLERANCES, *_PATTERNS, "registry", *(x for x in _IMPLIED if not options.get(x))}
    placed = {name for settings in (options.get("at") or {}).values() for name in settings}
    if unusable := sorted(options.keys() - usable | placed - {*TOLERANCES}):
        raise TypeError(f"match takes ignore, only, registry and tolerances, but not {unusable[0]}")
    tolerances = {name: options[name] for name in TOLERANCES if name in options}
    patterns = {name: options[name] for name in _PATTERNS if name in options}
    reading: dict[str, Any] = {"allow_pickle": allow_pickle, "registry": options.get("registry")}
    sources = Nest(source, "source", **reading, **patterns)
    targets = Nest(target, "target", **reading, **patterns)
    for side, nest in (("source", sources), ("target", targets)):
        if not nest.paths:
            raise ComparisonError(f"the {side} has no array, so nothing would be checked")
    if "at" in tolerances:  # This refuses a strict pattern that reaches no array.
        diff(*(nested(dict.fromkeys(targets.paths.values(), 0.0)) for _ in "ab"), **tolerances)
    comparison = Comparison(registry=options.get("registry"), **tolerances)

    def compare(values: Values, array: Array) -> Difference | None:
        reader, path = targets.readers[array.name], targets.paths[array.name]
        a, b = (nested({path: reader.from_numpy(x, array.dtype)}) for x in (values, array.read()))
        return next(iter(comparison.diff(a, b)), None)

    search = Search(sources.arrays, compare, is_tolerant=bool(tolerances))
    verdict = Verdict(sources, targets, search, on_array)
    return Matching(verdict, sources, targets, reading)


class _Recipes(dict[Path, "Recipe"]):
    """Also gives a recipe for the text of its path, or for its keys joined by dots."""

    def __missing__(self, text: object) -> Recipe:
        for path, recipe in self.items():
            if text in (str(path), ".".join(map(str, path))):
                return recipe
        raise KeyError(text)


class Matching:
    """How the arrays of a target are made of those of a source. It keeps neither alive.

    Attributes:
        recipes: For each explained path of the target, its recipe, whose text reads like code.
        unexplained: The paths of the target that have no recipe.
        unused: The paths of the source that the recipes use only in part, or not at all.
        ambiguous: The paths where the values allow several recipes, and no sibling decides.
        odd: The paths whose recipe is not that of their siblings in the other layers.
    """

    __eqreg_name__ = "eqreg.Matching"

    def __init__(
        self, verdict: Verdict, source: Nest, target: Nest, reading: Mapping[str, Any]
    ) -> None:
        def noted(notes: Mapping[str, str], nest: Nest) -> dict[Path, str]:
            return {path: notes[name] for name, path in nest.paths.items() if name in notes}

        self.recipes: dict[Path, Recipe] = _Recipes(
            (target.paths[name], recipe) for name, recipe in verdict.recipes.items()
        )
        self._notes = {
            "unexplained": noted(verdict.unexplained, target),
            "unused": noted(verdict.unused, source),
            "ambiguous": noted(verdict.ambiguous, target),
            "odd": noted(verdict.odd, target),
        }
        self.unexplained, self.unused, self.ambiguous, self.odd = map(list, self._notes.values())
        self._text = verdict.lines()
        self._reading, self._sequences = reading, target.sequences
        used = {name for recipe in verdict.recipes.values() for name in recipe.names}
        self._shapes = {name: x.shape for name, x in source.arrays.items() if name in used}
        self._forms = {
            target.paths[name]: (target.readers[name], target.arrays[name].dtype)
            for name in verdict.recipes
        }

    @property
    def ok(self) -> bool:
        """Whether nothing is unexplained, unused, ambiguous or odd. That is not yet "intended"."""
        return not (self.unexplained or self.unused or self.ambiguous or self.odd)

    def apply(self, source: object, /) -> Any:
        """Make the target of another source, which may be a file, in the target's dtypes.

        The result holds the arrays that have a recipe, in dicts, lists and tuples, on the host.

        Raises:
            ValueError: If the source lacks an array, or has it in another shape.
        """
        from eqreg._match.nests import Nest, nested
        from eqreg._recipes.arrays import cast

        arrays = Nest(source, "source", **self._reading).arrays
        if lacking := [name for name in self._shapes if name not in arrays]:
            raise ValueError(f"the source lacks {listing(lacking[:3], len(lacking))}")
        for name, shape in self._shapes.items():
            if arrays[name].shape != shape:
                raise ValueError(f"{name} has the shape {arrays[name].shape}, and had {shape}")
        made = {
            path: reader.from_numpy(cast(self.recipes[path].build(arrays), dtype), dtype)
            for path, (reader, dtype) in self._forms.items()
        }
        return nested(made, self._sequences)

    def to_json(self) -> str:
        """Give every recipe and every problem as strict JSON, with a format version."""

        def entries(texts: Iterable[tuple[Path, object]], key: str) -> list[dict[str, object]]:
            return [
                {"path": str(path), "keys": [*map(key_as_data, path)], key: str(text)}
                for path, text in texts
            ]

        report = {"version": _FORMAT_VERSION, "ok": self.ok}
        recipes = {"recipes": entries(self.recipes.items(), "recipe")}
        problems = {kind: entries(each.items(), "message") for kind, each in self._notes.items()}
        return json.dumps(report | recipes | problems)

    def __bool__(self) -> bool:
        """Follow `ok`, so that ``assert match(a, b)`` cannot pass by mistake."""
        return self.ok

    def __repr__(self) -> str:
        return f"<Matching: {self._text[0].text}>"

    def __str__(self) -> str:
        return join_lines(self._text)

    def _lines(self) -> list[Line]:
        return self._text
