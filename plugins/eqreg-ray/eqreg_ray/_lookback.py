"""Checks that the lookback of a chunk repeats the end of the chunk before it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import eqreg
from eqreg_ray._buffers import all_steps, as_numpy

_FOR_EVERY_BUFFER = ("rtol", "atol", "ulps", "equal_nan", "ignore", "registry")


def check_lookback(
    first: Any, second: Any, of_observations: eqreg.Comparison, options: Mapping[str, Any]
) -> None:
    """Raise `MismatchError` at the first step that the two chunks remember differently."""
    __tracebackhide__ = True
    # NumPy storage promotes the numbers of each chunk on its own, so only their values count.
    by_value: dict[str, Any] = {"check_types": False, "check_dtype": False}
    by_value |= {name: options[name] for name in _FOR_EVERY_BUFFER if name in options}
    of_others = eqreg.Comparison(**by_value)  # With no `with`, since they need not overlap.
    for name, earlier, lookback in _overlaps(first, second):
        comparison = of_observations if name == "observations" else of_others
        shared = min(len(earlier), len(lookback))
        for back in range(shared, 0, -1):
            a, b = as_numpy(earlier[-back]), as_numpy(lookback[-back])
            if name == "infos":  # As at the seam, a key that one chunk lacks contradicts nothing.
                a, b = ({key: info[key] for key in a if key in b} for info in (a, b))
            if found := comparison.diff(a, b):
                raise eqreg.MismatchError(
                    found,
                    f"the second chunk's lookback contradicts the first chunk's {name} "
                    f"at step {first.t - back}",
                )


def _overlaps(first: Any, second: Any) -> Iterator[tuple[str, list[Any], list[Any]]]:
    """Give each buffer's name, and its steps before the seam in either chunk."""
    for name in ("observations", "infos"):  # Their last item is the seam itself.
        yield name, all_steps(getattr(first, name))[:-1], _lookback(getattr(second, name))
    for name in ("actions", "rewards"):
        yield name, all_steps(getattr(first, name)), _lookback(getattr(second, name))
    for key, buffer in first.extra_model_outputs.items():
        if key in second.extra_model_outputs:
            name = f"extra_model_outputs[{key!r}]"
            yield name, all_steps(buffer), _lookback(second.extra_model_outputs[key])


def _lookback(buffer: Any) -> list[Any]:
    return all_steps(buffer)[: buffer.lookback] if buffer.lookback else []
