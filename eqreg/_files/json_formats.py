"""JSON and JSON Lines."""

from __future__ import annotations

import json
from collections import Counter
from pathlib import Path


def load_json(path: Path) -> object:
    """Read one JSON document."""
    return json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)


def load_json_lines(path: Path) -> list[object]:
    """Read a JSON document from each line that is not blank."""
    decode = json.JSONDecoder(object_pairs_hook=_without_repeats).decode
    rows = []
    with path.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            try:
                rows += [decode(line)] if line.strip() else []
            except ValueError as error:
                raise ValueError(f"line {number}: {getattr(error, 'msg', error)}") from error
    return rows


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Refuse a repeated key: keeping the last value would hide a difference in the first."""
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} appears twice in one object")
    return mapping
