"""Pluggable equality for nested ML and RL data: are two values the same, and if not, where?

PYTEST_DONT_REWRITE
"""

import typing as _typing

if _typing.TYPE_CHECKING:
    from eqreg._public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """Load the names of `_public` at first use: every pytest run imports this package."""
        if name == "__all__" or not name.startswith("_"):
            from eqreg import _public

            globals().update({each: getattr(_public, each) for each in _public.__all__})
            globals()["__all__"] = _public.__all__
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return list(__getattr__("__all__"))
