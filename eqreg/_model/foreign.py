"""Names for the values of libraries that the core cannot import, and so cannot type."""

from __future__ import annotations

from typing import Any, TypeAlias

Array: TypeAlias = Any
"""An array of any library."""

Namespace: TypeAlias = Any
"""NumPy, or a module that spells its operations alike."""

Scalar: TypeAlias = Any
"""One value of an array, or a Python number of any class."""
