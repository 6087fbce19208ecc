"""The native path: an optional C extension, which confirms identical nests for the walk."""

from contextlib import suppress
from importlib import import_module
from typing import Any

extension: Any = None
"""The module that `_confirm.c` makes, or None if the install found no compiler."""

with suppress(ImportError):
    extension = import_module("eqreg._native._confirm")
