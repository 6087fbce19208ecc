"""The rules for whole arrays, in fractions and by counting, with none of eqreg's arithmetic."""

import math
from fractions import Fraction
from functools import cache

import ml_dtypes
import numpy as np
import pytest
from hypothesis import strategies as st

import eqreg
from tests.support import verdict

FLOATS = ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
"""From the finest to the coarsest."""


def ordinal(value, dtype):
    """Number a dtype's values by their bits. One that it cannot hold lies between two of them."""
    dtype = np.dtype(dtype)
    if dtype.itemsize > 2:
        near = dtype.type(min(abs(value), float(np.finfo(dtype).max)))
        bits = int(near.view(f"u{dtype.itemsize}")) - (float(near) > abs(value))
        low, high = np.array([bits, bits + 1], f"u{dtype.itemsize}").view(dtype).tolist()
    else:
        ladder = positive_values(dtype)
        bits = int(np.searchsorted(ladder, abs(value), "right")) - 1
        low, high = ladder[bits : bits + 2].tolist() if bits + 1 < len(ladder) else (ladder[-1], 0)
    rest = Fraction(abs(value)) - Fraction(low)
    return (bits + (rest and rest / (Fraction(high) - Fraction(low)))) * (-1 if value < 0 else 1)


@cache
def positive_values(dtype):
    bits = np.arange(1 << (8 * dtype.itemsize - 1), dtype=f"u{dtype.itemsize}")
    values = bits.view(dtype).astype(float)
    return values[np.isfinite(values)]


def figures(a, b, keep, rtol=0, atol=0, ulps=None, max_mismatch=None, rel_l2=None, equal_nan=True):
    """Give the verdict on two flat arrays, and the figures of their row."""
    floats = a.dtype.name in FLOATS
    coarser = max(a.dtype.name, b.dtype.name, key=FLOATS.index) if floats else None
    sides = (each.astype(float if floats else object)[keep].tolist() for each in (a, b))
    pairs = list(zip(*sides, strict=True))
    finite = [(x, y) for x, y in pairs if math.isfinite(x) and math.isfinite(y)]
    twins = sum((x == y and math.isinf(x)) or (equal_nan and x != x and y != y) for x, y in pairs)  # noqa: PLR0124
    steps = [abs(ordinal(x, coarser) - ordinal(y, coarser)) if floats else 0 for x, y in finite]
    exact = [(Fraction(x), Fraction(y)) for x, y in finite]
    excess = [
        0
        if floats and ulps and apart <= ulps
        else abs(x - y) - floats * Fraction(rtol) * max(abs(x), abs(y))
        for (x, y), apart in zip(exact, steps, strict=True)
    ]
    nonfinite = len(pairs) - len(finite) - twins
    mismatches = nonfinite + sum(each > atol for each in excess)
    gaps = [x - y for x, y in exact]
    square, left, right = (sum(x * x for x in side) for side in (gaps, *sides_of(exact)))
    product = sum(x * y for x, y in exact)

    kept = []
    if max_mismatch is not None:
        kept.append(mismatches <= Fraction(str(max_mismatch)) * len(pairs))
    if rel_l2 is not None and floats:
        kept.append(square <= Fraction(str(rel_l2)) ** 2 * max(left, right))
    cosine = root(product**2 / (left * right)) * (1 if product > 0 else -1) if product else 0
    return not mismatches or bool(kept and all(kept) and not nonfinite), {
        "count": len(pairs),
        "mismatches": mismatches,
        "nonfinite": nonfinite,
        "max_ulps": math.ceil(max(steps, default=0)) if floats else None,
        "max_abs": rounded(max(map(abs, gaps), default=0)),
        "mean_abs": rounded(Fraction(sum(map(abs, gaps)), len(gaps) or 1)),
        "bias": rounded(Fraction(sum(gaps), len(gaps) or 1)),
        "rel_l2": root(square / max(left, right)) if square else 0,
        "cosine": cosine if square else 1,
        "atol_needed": rounded(max([0, *excess])),
    }


def sides_of(pairs):
    return [x for x, _ in pairs], [y for _, y in pairs]


def root(fraction):
    return float(Fraction(math.isqrt(int(fraction * 4**1200)), 2**1200))


def rounded(fraction):
    try:
        return float(fraction)
    except OverflowError:
        return math.inf if fraction > 0 else -math.inf


@st.composite
def noisy_pairs(draw):
    """Draw two flat arrays that are mostly a few steps apart, a mask, and options."""
    size = draw(st.integers(0, 12))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    if draw(st.integers(0, 5)):
        left = draw(st.sampled_from(FLOATS))
        right = draw(st.sampled_from([left, left, *FLOATS]))
        a, b = _floats(rng, size, left, right)
    else:
        a = rng.integers(-9, 9, size) * draw(st.sampled_from([1, 2**59]))
        b = a + rng.integers(-3, 4, size) * (rng.random(size) < 0.4)
    options = {
        "rtol": st.sampled_from([2.0**-7, 1e-3, 0.25]),
        "atol": st.sampled_from([2.0**-10, 1e-6, 1, 2]),
        "ulps": st.integers(0, 3),
        "max_mismatch": st.sampled_from([0, 0.1, 0.25, 0.3, 0.5, 0.9]),
        "rel_l2": st.sampled_from([0, 1e-15, 1e-7, 1e-3, 0.01, 0.3]),
        "equal_nan": st.booleans(),
    }
    keep = rng.random(size) < 0.7 if draw(st.booleans()) else None
    if size and np.isnan(a.astype(float))[... if keep is None else keep].all():
        keep, a[0] = None, 1  # Or the pass would be an empty one.
    drawn = draw(st.fixed_dictionaries({}, optional=options))
    if drawn.keys() & {"max_mismatch", "rel_l2"} and a.dtype.name in FLOATS:
        # An allowance leaves out the NaNs and fills that both sides share, which is tested apart.
        x, y = a.astype(float), b.astype(float)
        shared = ~((x > -9000) & (x < np.inf)) & ~((y > -9000) & (y < np.inf))
        a[shared] = b[shared] = 1
    return a, b, keep, drawn


def _floats(rng, size, left, right):
    limits = [ml_dtypes.finfo(dtype) for dtype in (left, right)]
    largest = min(float(each.max) for each in limits)
    tiny = max(float(each.smallest_subnormal) for each in limits)
    scale = rng.choice([1, 1, 1, tiny * 3, largest / 3])
    with np.errstate(all="ignore"):
        a = (rng.standard_normal(size) * scale).clip(-largest, largest).astype(left)
        b = a.astype(float).astype(right)
        bits = b.view(f"i{b.itemsize}")
        bits += (rng.integers(-3, 4, size) * (rng.random(size) < 0.5)).astype(bits.dtype)
        b = np.nan_to_num(b.astype(float)).clip(-largest, largest)
        b = np.where(rng.random(size) < 0.03, -b, b).astype(right)
        odd = rng.random(size) < 0.06
        for side in (a, b):
            side[odd] = rng.choice([np.nan, np.nan, np.inf, 0], odd.sum())
        # Clipping can round past the other dtype's range, where it has no steps to count.
        beyond = np.isfinite(a.astype(float) + b.astype(float)) & (
            np.maximum(abs(a.astype(float)), abs(b.astype(float))) > largest
        )
        a[beyond] = b[beyond] = 0
    return a, b


def assert_row_is_exact(given, flat, options, registry=None):
    """Check the verdicts and the row of two values and a mask, which hold these flat arrays."""
    (a, b, mask), (x, y, keep) = given, flat
    expected, exact = figures(x, y, slice(None) if keep is None else keep, **options)
    options = {**options, "registry": registry, "check_dtype": False, "at": {"": {"where": mask}}}
    assert verdict(a, b, **options) is expected
    found = eqreg.stats(a, b, **options)
    (row,) = found
    assert (row.passed, found.diff) == (expected, eqreg.diff(a, b, **options))
    for name, value in exact.items():
        slack = {"cosine": 1e-14} | dict.fromkeys(
            ["bias", "atol_needed"], 1e-13 * min(row.max_abs, 1e308)
        )
        ours = getattr(row, name)
        assert ours == value or ours == pytest.approx(value, 1e-12, slack.get(name, 0) + 1e-320), (
            name
        )
    if not row.nonfinite and row.atol_needed < math.inf:
        strict = {**options, "atol": row.atol_needed, "max_mismatch": None, "rel_l2": None}
        assert eqreg.equal(a, b, **strict)
