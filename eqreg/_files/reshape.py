"""Lines two checkpoints up before they are compared: subtrees, key prefixes and tied weights."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from eqreg._files.folders import Folder
from eqreg._files.formats import Source
from eqreg._files.loading import Reader
from eqreg._folds.lookup import select
from eqreg._model.pattern import Step, parse_pattern
from eqreg._registry.rules import Rules
from eqreg._scopes.scope import Scope


class Subtree(NamedTuple):
    """The part of one file that `steps` lead to. `path` is how the user wrote them."""

    source: Source
    steps: tuple[Step, ...] = ()
    path: str = ""

    def read(self, reader: Reader, rules: Rules) -> object:
        """Read the file, and go down to the part."""
        value = reader.read(self.source)
        try:
            return select(value, self.steps, rules, Scope())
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


def restore_ties(once: object, other: object, scope: Scope) -> object:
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
