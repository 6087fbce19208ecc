"""The function that gives a checksum for each leaf."""

from __future__ import annotations

from eqreg._engine.call import Call
from eqreg._engine.keywords import Patterns
from eqreg._model.errors import located
from eqreg._model.path import Path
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
    from eqreg._folds.checksums import Checksums

    with Call({"ignore": ignore, "registry": registry}) as call:
        fold = Checksums(call.engine.rules)
        if call.root:
            call.engine.fold(fold, value, call.root)
    try:
        return fold.entries()
    except Exception as error:  # A backend may have failed on the last of the arrays.
        raise located(error, Path()) from error
