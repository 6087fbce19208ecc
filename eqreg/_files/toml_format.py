"""TOML."""

from __future__ import annotations

import sys
from pathlib import Path

from eqreg._files.json_formats import exact_number

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def load_toml(path: Path) -> object:
    """Read a TOML document."""
    return tomllib.loads(path.read_text(encoding="utf-8-sig"), parse_float=exact_number)
