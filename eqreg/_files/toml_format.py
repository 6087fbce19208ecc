"""TOML."""

from __future__ import annotations

from pathlib import Path

import tomli  # Before Python 3.15, the standard library's copy knows only TOML 1.0.

from eqreg._files.json_formats import exact_number
from eqreg._files.trouble import decoding


def load_toml(path: Path) -> object:
    """Read a TOML document."""
    with decoding():
        text = path.read_text(encoding="utf-8-sig")
    try:
        return tomli.loads(text, parse_float=exact_number)
    except tomli.TOMLDecodeError as error:
        raise ValueError(f"line {error.lineno}: it is not TOML 1.1 ({error.msg})") from error
