"""Generated nests and numbers, and the tolerance rule restated independently in Fractions."""

import dataclasses
import math
from collections import OrderedDict, namedtuple
from fractions import Fraction

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

Pair = namedtuple("Pair", "second first")


@dataclasses.dataclass
class Box:
    content: object


keys = st.one_of(
    st.text(max_size=4),
    st.sampled_from(["a", "b", "a.b", "*", "**", "x*", "it's", 'say "]"', "\\", "\n", "0"]),
    st.integers(-3, 3),
    st.booleans(),
    st.none(),
    st.floats(allow_nan=False),
    st.just(math.nan),  # One object: a dict with two NaN keys may have no fingerprint.
    st.binary(max_size=2),
    st.tuples(st.text(max_size=2), st.integers(0, 2)),
    st.frozensets(st.integers(0, 2), max_size=1),
)
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.complex_numbers(),
    st.text(max_size=5),
    st.binary(max_size=5),
    st.decimals(),
    st.fractions(),
    st.dates(),
    st.datetimes(),
    st.timedeltas(),
    st.sets(keys, max_size=3),
)
shapes = hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
arrays = hnp.arrays(hnp.scalar_dtypes() | hnp.unicode_string_dtypes(max_len=3), shapes)


def object_array(items):
    array = np.empty(len(items), dtype=object)
    for index, item in enumerate(items):
        array[index] = item
    return array


def _containers(children):
    return st.one_of(
        st.lists(children, max_size=3),
        st.lists(children, max_size=3).map(tuple),
        st.lists(children, max_size=3).map(object_array),
        st.dictionaries(keys, children, max_size=3),
        st.dictionaries(keys, children, max_size=3).map(OrderedDict),
        st.builds(Pair, children, children),
        st.builds(Box, children),
    )


nests = st.recursive(scalars | arrays, _containers, max_leaves=8)

# Few enough values that two independent draws are often equal, or nearly.
_near = st.sampled_from([0, 1, True, 1.0, 1.25, 0.0, -0.0, math.nan, "1", b"1", None])
_near_arrays = hnp.arrays(
    st.sampled_from(["f4", ">f4", "f8", "i8"]),
    st.sampled_from([(), (1,), (1, 1)]),
    elements=st.integers(0, 1),
)
similar_nests = st.recursive(
    _near | _near_arrays,
    lambda children: st.one_of(
        st.lists(children, max_size=2),
        st.lists(children, max_size=2).map(tuple),
        st.lists(children, max_size=2).map(object_array),
        st.dictionaries(st.sampled_from(["a", 1, True]), children, max_size=2),
    ),
    max_leaves=2,
)
switches = st.fixed_dictionaries(
    {},
    optional={
        "atol": st.sampled_from([0.5, None]),
        "equal_nan": st.booleans(),
        "check_types": st.booleans(),
        "check_dtype": st.booleans(),
        "check_key_order": st.booleans(),
        "ignore": st.sampled_from(["a", "**.a", "[0]", "*[1]"]),
    },
)

REAL_DTYPES = ["?", "i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8"]


def _fit(number, dtype):
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        number = min(max(int(number), limits.min), limits.max) if math.isfinite(number) else 0
    with np.errstate(all="ignore"):
        return dtype.type(number)


@st.composite
def borderline_numbers(draw, dtypes=REAL_DTYPES):
    """Two NumPy scalars, and tolerances that are often within a rounding error of their gap."""
    left = np.dtype(draw(st.sampled_from(dtypes)))
    right = draw(st.just(left) | st.sampled_from(dtypes).map(np.dtype))
    edges = st.sampled_from([2**53 + 1, 2**63 - 1, -(2**63), 2**64 - 1, 2**24 + 1, 5e-324, 1e-45])
    a = draw(hnp.from_dtype(left) | edges.map(lambda number: _fit(number, left)))
    nudged = st.sampled_from([a.item() + 1, a.item() * 2, a.item() * 1.001, -a.item(), a.item()])
    b = draw(hnp.from_dtype(right) | nudged.map(lambda number: _fit(number, right)))
    x, y = a.item(), b.item()
    rtol, atol = draw(st.sampled_from([0, 1e-3, 0.5, 2])), draw(st.sampled_from([0, 1e-3, 1]))
    if math.isfinite(x) and math.isfinite(y) and x != y and abs(x - y) < 1e308:
        gap = abs(Fraction(x) - Fraction(y))
        relative = float(gap / max(abs(Fraction(x)), abs(Fraction(y))))
        whole = [(0, int(gap)), (0, max(0, int(gap) - 1))]
        tight = [(0, float(gap)), (relative, 0), (relative / 2, float(gap) / 2)]
        rtol, atol = draw(st.sampled_from([(rtol, atol), *whole, *tight]))
        if draw(st.booleans()):
            rtol, atol = math.nextafter(rtol, 0), math.nextafter(atol, 0)
    return a, b, {"rtol": rtol, "atol": atol, "equal_nan": draw(st.booleans())}


def reference(a, b, rtol, atol, equal_nan):
    if not (math.isfinite(a) and math.isfinite(b)):
        return a == b or (equal_nan and math.isnan(a) and math.isnan(b))
    if isinstance(a, bool) or isinstance(b, bool):
        return a == b
    if isinstance(a, int) or isinstance(b, int):
        rtol = 0
    a, b = Fraction(a), Fraction(b)
    return abs(a - b) <= Fraction(atol) + Fraction(rtol) * max(abs(a), abs(b))
