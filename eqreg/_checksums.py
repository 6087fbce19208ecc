"""The function that gives a checksum for each leaf."""

from __future__ import annotations

from eqreg._engine.call import Call
from eqreg._engine.keywords import Patterns
from eqreg._registry.registry import Registry


def checksums(
    value: object, /, *, ignore: Patterns = (), registry: Registry | None = None
) -> dict[str, str]:
    """Give a checksum for each leaf, by path. An array's is the same in any library, anywhere.

    What is in no leaf, such as a class or an empty container, has an entry too.

    >>> before, after = (checksums({"lr": 0.1, "betas": [0.9, beta]}) for beta in (0.99, 0.95))
    >>> [path for path in before if before[path] != after[path]]
    ['betas[1]']

    Raises:
        ComparisonError: If the value has a cycle or an opaque leaf.
    """
    with Call({"ignore": ignore, "registry": registry}) as call:
        return call.checksums(value)
