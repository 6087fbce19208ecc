"""Measures the gaps between two flat blocks of numbers, in double precision or more."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from eqreg._arrays.kernel import EXACT_INTEGERS, are_integers, cast, differences, kind, widest
from eqreg._arrays.tolerance import as_fraction
from eqreg._model.foreign import Array, Namespace, Scalar
from eqreg._model.tally import Sum, Tally

_SAFE = 2.0**400  # Between it and its inverse, a block's squares neither overflow nor vanish.
_CANCELLED = 2.0**-24  # A sum so much smaller than its terms may be mostly rounding error.
_SHORT = 4096
_ROUNDING = 2.0**-49
_LOW_BITS = (1 << 11) - 1  # Without them, a double holds any 64-bit integer.


class Gaps:
    """The differences at the `usable` positions: those that are kept, and finite on both sides.

    Everywhere else, `a`, `b` and `sizes` are zero. A `tally`, if given, gets the sums.
    """

    def __init__(
        self, a: Array, b: Array, keep: Array | None, xp: Namespace, tally: Tally | None = None
    ) -> None:
        self._xp = xp
        self.usable = xp.isfinite(a) & xp.isfinite(b)
        if keep is not None:
            self.usable &= keep
        self.count = int(xp.count_nonzero(self.usable))
        if self.count < len(a):
            a, b = (xp.where(self.usable, side, xp.zeros_like(side[:1])) for side in (a, b))
        self.a, self.b = a, b
        self._unit = 1
        x, y = widest(a, b, xp)
        if tally:
            self._add_norms(tally, x, y)

        # Working in a copy that is already there keeps a block's temporaries in the cache.
        if kind(a) in "biu" or kind(b) in "iu" or x.dtype == a.dtype:
            signed = self._signed()
        else:
            signed = xp.subtract(x, y, out=x)
        net = float(signed.real.sum()) if tally else 0
        self._rank(abs(signed) if kind(signed) == "c" else xp.abs(signed, out=signed))
        if self._largest == math.inf:
            self._unit = 4
            self._rank(abs(self._signed()))
        if tally and self._largest:
            self._add_gaps(tally, net)

    @property
    def any(self) -> bool:
        """Whether some gap is not zero."""
        return bool(self._largest)

    def widest_among(self, flags: Array) -> int:
        """Find the first of the largest gaps among some usable positions."""
        if flags[self._peak]:
            return self._peak
        return int(self._xp.where(flags, self.sizes, -1).argmax())

    def heights(self) -> Array:
        """Give the sizes in their true unit, in which some may be infinite."""
        return self.sizes if self._unit == 1 else self.sizes * self._unit

    def atol_needed(self, rtol: float, forgiven: Array | None) -> float:
        """Give an `atol` under which all gaps but the `forgiven` pass. It errs only upwards."""
        xp = self._xp
        sizes = self.sizes if forgiven is None else self.sizes * ~forgiven
        if rtol:
            allowed = xp.maximum(*map(abs, widest(self.a, self.b, xp)))
            allowed *= rtol / self._unit
            excess = float((sizes * (1 + _ROUNDING) - allowed).max()) * self._unit
            return math.nextafter(excess, math.inf) if excess > 0 else 0.0
        largest = self._largest if forgiven is None else sizes.max().item()
        if not largest or self._is_exact(sizes, largest):
            return float(largest)
        return math.nextafter(float(largest) * self._unit * (1 + _ROUNDING), math.inf)

    def _signed(self) -> Array:
        if are_integers(self.a, self.b):
            return differences(self.a, self.b, self._xp)
        x, y = widest(self.a, self.b, self._xp)
        if kind(self.a) in "iu":
            return _integers_less(self.a, y, self._xp) / self._unit
        if kind(self.b) in "iu":
            return -_integers_less(self.b, x, self._xp) / self._unit
        return x - y if self._unit == 1 else x / self._unit - y / self._unit

    def _rank(self, sizes: Array) -> None:
        self.sizes = sizes
        self._peak = int(sizes.argmax())
        self._largest: Scalar = sizes[self._peak].item()

    def _add_norms(self, tally: Tally, x: Array, y: Array) -> None:
        xp = self._xp
        # The squares of a narrower dtype always fit.
        (x, x_unit), (y, y_unit) = (
            _within_range(wide, abs(wide).max().item(), xp)
            if wide.dtype == own.dtype
            else (wide, 1)
            for wide, own in ((x, self.a), (y, self.b))
        )
        tally.square_a = _times(_dot(x, x, xp), x_unit, x_unit)
        tally.square_b = _times(_dot(y, y, xp), y_unit, y_unit)
        tally.product = _times(_dot(x, y, xp), x_unit, y_unit)

    def _add_gaps(self, tally: Tally, net: float) -> None:
        xp = self._xp
        sizes, unit = _within_range(self.sizes, self._largest, xp)
        total = float(sizes.sum())
        if unit != 1 or abs(net) < total * _CANCELLED:
            net = math.fsum(_within_range(self._signed(), self._largest, xp)[0].real.tolist())
        unit *= self._unit
        tally.sum_abs, tally.sum_gap = _times(total, unit), _times(net, unit)
        tally.square_gap = _times(_dot(sizes, sizes, xp), unit, unit)

    def _is_exact(self, sizes: Array, size: Scalar) -> bool:
        """Tell whether all the gaps of one size are free of rounding."""
        if are_integers(self.a, self.b):
            return bool(size < EXACT_INTEGERS)
        if kind(self.a) != "f" or kind(self.b) != "f" or float(size) != size:
            return False
        ties = self._xp.where(sizes == size)[0]
        x, y = widest(self.a[ties], self.b[ties], self._xp)
        step = x - y
        return bool(((x - step == y) & (y + step == x)).all())


def widest_finite(a: Array, b: Array, flags: Array, xp: Namespace) -> int | None:
    """Find what `Gaps.widest_among` would, at less cost, in the floats' own precision.

    Give None unless both have one float dtype, every flagged gap is finite and few gaps tie.
    """
    if a.dtype != b.dtype or kind(a) != "f":
        return None
    sizes = a - b
    xp.abs(sizes, out=sizes)
    if not flags[peak := int(sizes.argmax())]:
        sizes *= flags
        peak = int(sizes.argmax())
    if not 0 < sizes[peak] < math.inf:
        return None
    # Rounding keeps the order of the gaps, but may have made some of them equal.
    ties = xp.where((sizes == sizes[peak]) & flags)[0]
    if len(ties) > _SHORT:
        return None
    return int(ties[Gaps(a[ties], b[ties], None, xp).sizes.argmax()]) if len(ties) > 1 else peak


def _integers_less(integers: Array, floats: Array, xp: Namespace) -> Array:
    """Subtract floats from integers. Those that a double would round go in two exact parts."""
    wrapped = cast(integers, xp.int64, xp)
    low = (wrapped & _LOW_BITS) * (abs(cast(integers, xp.float64, xp)) >= EXACT_INTEGERS)
    high = cast(wrapped - low, integers.dtype, xp)
    return cast(high, floats.dtype, xp) - floats + low


def _within_range(values: Array, largest: Scalar, xp: Namespace) -> tuple[Array, Fraction | int]:
    """Divide values by a power of two if their squares need it. Give them, and that unit."""
    if not largest or 1 / _SAFE < largest < _SAFE:
        return values, 1
    ratio = as_fraction(largest if largest < math.inf else xp.finfo(values.dtype).max)
    half = (ratio.numerator.bit_length() - ratio.denominator.bit_length()) // 2
    two = xp.asarray(2, dtype=values.real.dtype, device=values.device)
    factor = two**-half  # The whole power may not fit in a float.
    return values * factor * factor, Fraction(4) ** half


def _dot(x: Array, y: Array, xp: Namespace) -> float:
    if xp is not np or len(x) <= _SHORT:
        return float(xp.vdot(x, y).real)
    # BLAS would share a long product among threads of its own, and its rounding would vary.
    tail = len(x) % _SHORT
    rows = np.vecdot(x[tail:].reshape(-1, _SHORT), y[tail:].reshape(-1, _SHORT))
    return float((rows.sum() + np.vdot(x[:tail], y[:tail])).real)


def _times(value: float, unit: Fraction | int, other: Fraction | int = 1) -> Sum:
    return value if unit == other == 1 else Fraction(value) * unit * other
