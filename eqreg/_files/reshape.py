"""Lines two checkpoints up before they are compared: subtrees, prefixes, and what formats lose."""

from __future__ import annotations

import re
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from eqreg._files.folders import Folder
from eqreg._files.formats import Source
from eqreg._files.loading import Reader
from eqreg._model.lazy import LazyDict, LazyList
from eqreg._model.loader import Loader
from eqreg._model.pattern import Step, parse_pattern
from eqreg._registry.rules import Rules
from eqreg._scopes.lookup import select
from eqreg._scopes.scope import UNPATTERNED, Scope

_NOTES = "__metadata__"
"""The key under which notes are compared. safetensors reserves it, so no tensor has it."""


class Subtree(NamedTuple):
    """The part of one file that `steps` lead to. `path` is how the user wrote them."""

    source: Source
    steps: tuple[Step, ...] = ()
    path: str = ""

    @property
    def has_notes(self) -> bool:
        """Whether it is all of a file, in a format that has notes."""
        return bool(not self.steps and self.source.loader and self.source.loader.notes)

    def read(self, reader: Reader, rules: Rules, *, skips_notes: bool = True) -> object:
        """Read the file, and go down to the part."""
        value = reader.read(self.source, skips_notes=skips_notes)
        try:
            return select(value, self.steps, rules, UNPATTERNED)
        except LookupError as error:
            place = f"{self.source.name}: {self.path}"
            raise ValueError(f"{place} does not name one subtree; {error}") from None


def find_subtree(reader: Reader, opened: Source | Path, path: str | None) -> Subtree:
    """Follow a path into a file, or into a folder, whose other files are then noted as left out.

    As in a report, a path into a folder begins with a file's name, or else within the weights.
    """
    pattern = parse_pattern(path or "")
    steps = pattern.steps
    if isinstance(opened, Source):
        return Subtree(opened, steps, pattern.text)
    entries = Folder(opened, reader.formats).entries
    if len(named := [entries[name] for name in entries if steps and steps[0](name)]) == 1:
        source, steps = named[0], steps[1:]
    else:
        source = reader.formats.main_source(opened)
    others = [name for name, each in entries.items() if each.file != source.file]
    reader.skipped |= dict.fromkeys(others)
    return Subtree(source, steps, pattern.text)


def with_stripping(
    options: Mapping[str, object], prefixes: str | Iterable[str]
) -> Mapping[str, object]:
    """Put before the rules of `rename` one that removes prefixes, in any order and number."""
    texts = [prefixes] if isinstance(prefixes, str) else prefixes
    choices = "|".join(re.escape(text) for text in texts if text != "")
    rules = options.get("rename", {})
    if not (choices and isinstance(rules, Mapping)):
        return options
    return {**options, "rename": {f"^(?:{choices})+": "", **rules}}


def line_up(
    x: object, y: object, left: Loader, right: Loader, scope: Scope
) -> tuple[object, object]:
    """Give back to each value what its format cannot store, where the other value shows it."""
    x = _restore_ties(x, y, scope) if left.stores_ties_once else x
    y = _restore_ties(y, x, scope) if right.stores_ties_once else y
    x = _restore_dicts(x, y, scope) if left.flattens_dicts else x
    y = _restore_dicts(y, x, scope) if right.flattens_dicts else y
    return x, y


def with_notes(
    x: object, y: object, left: dict[str, object], right: dict[str, object]
) -> tuple[object, object]:
    """Put each file's notes into its dict, so that paths and patterns reach them."""
    if not (left or right):
        return x, y
    if not (isinstance(x, dict) and isinstance(y, dict)) or _NOTES in x or _NOTES in y:
        raise ValueError(f"notes can be compared only beside dicts that lack the key {_NOTES}")
    return x | {_NOTES: left}, y | {_NOTES: right}


def _restore_ties(once: object, other: object, scope: Scope) -> object:
    """Add to `once` the names that it lacks for tensors which `other` holds under several.

    The restored name points at `once`'s own tensor, so its values are still compared.
    """
    if not (isinstance(once, dict) and isinstance(other, dict)):
        return once
    ours = {scope.renamed(key): tensor for key, tensor in once.items()}
    twins = {
        id(tensor): ours[name]
        for key, tensor in other.items()
        if (name := scope.renamed(key)) in ours and hasattr(tensor, "shape")
    }
    lacking = (key for key in other if scope.renamed(key) not in ours)
    return once | {key: twins[id(other[key])] for key in lacking if id(other[key]) in twins}


def _restore_dicts(flat: object, other: object, scope: Scope) -> object:
    """Give `flat` the keys that saving `other` would turn into text, and its empty dicts.

    Only the lazy containers were flattened. A value below them was stored whole, and stays as is.
    """
    if isinstance(flat, LazyDict) and not flat and _is_hollow(other):
        return other  # It fills a gap in a list.
    if isinstance(flat, LazyDict) and isinstance(other, dict):
        return LazyDict(dict(_restored_readers(flat, other, scope)))
    if isinstance(flat, LazyList) and isinstance(other, list):
        surplus = other[len(flat) :]
        dropped = surplus if all(map(_is_hollow, surplus)) else []

        def items() -> Iterator[object]:
            for index, item in enumerate(flat):
                yield _restore_dicts(item, other[index], scope) if index < len(other) else item
            yield from dropped

        return LazyList(len(flat) + len(dropped), items)
    return flat


def _restored_readers(
    flat: LazyDict, other: dict[Hashable, object], scope: Scope
) -> Iterator[tuple[Hashable, Callable[[], object]]]:
    def read(text: Hashable, partner: object) -> object:
        return _restore_dicts(flat[text], partner, scope)

    # Keys that read alike, such as 0 and "0", are left alone: neither can claim the text.
    spellings = Counter(map(str, other))
    originals: dict[Hashable, Hashable] = {str(k): k for k in other if spellings[str(k)] == 1}
    partners = {scope.renamed(key): value for key, value in other.items()}
    names = set()
    for text in flat:
        key = originals.get(text, text)
        names.add(name := scope.renamed(key))
        yield key, partial(read, text, partners.get(name))
    for key, value in other.items():
        if scope.renamed(key) not in names and _is_hollow(value):
            yield key, partial(other.get, key)


def _is_hollow(value: object) -> bool:
    """Tell whether a value is only empty dicts, of which flattening leaves no trace."""
    if isinstance(value, dict) and type(value) in (dict, OrderedDict, defaultdict):
        return all(map(_is_hollow, value.values()))
    return type(value) is list and bool(value) and all(map(_is_hollow, value))
