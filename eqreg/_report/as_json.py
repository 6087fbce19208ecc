"""The JSON report. docs/reports.md specifies the format; readers rely on every key."""

from __future__ import annotations

import json
from collections.abc import Sequence

from eqreg._model.difference import Difference, as_data
from eqreg._model.path import Path
from eqreg._model.text import safe_repr

_FORMAT_VERSION = 1


def render_json(
    differences: Sequence[Difference],
    truncated: bool,
    unmatched: Sequence[str],
    skipped: Sequence[str],
) -> str:
    """Write a report that any JSON parser reads: ASCII, with no NaN or Infinity."""
    report = {
        "version": _FORMAT_VERSION,
        "equal": not differences,
        "truncated": truncated,
        "unmatched": list(unmatched),
        "skipped": list(skipped),
        "differences": [
            {
                "path": str(Path(difference.path)),
                "keys": [key_as_data(key) for key in difference.path],
                "kind": difference.kind,
                "message": difference.message,
                "details": as_data(difference.details),
            }
            for difference in differences
        ],
    }
    return json.dumps(report, allow_nan=False)


def key_as_data(key: object) -> object:
    """Write one key of a path as JSON can hold it."""
    return as_data(key) if type(key) in (str, int) else {"repr": safe_repr(key)}
