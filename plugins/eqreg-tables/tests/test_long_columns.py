"""Long columns of cells, which are compared a run at a time and hashed in batches."""

from math import inf, nan

import numpy as np
import pytest

import eqreg
from tests.support import findings

pa = pytest.importorskip("pyarrow")

ROWS = 5000
CELLS = {
    "floats": lambda n: [None, nan, -inf, -0.0][n] if n < 4 else -n / 7,
    "integers": lambda n: 100 - n if n else None,
    "text": lambda n: f"é{n}" if n else None,
    "lists": lambda n: [str(n)] * (1 + n % 3),
    "structs": lambda n: {"x": n / 2, "y": str(n)},
}
BY_CELL = {"ignore": "**.nowhere"}  # A pattern that may match inside a cell turns both off.


def table(make, changes=None):
    return pa.table({"c": [(changes or {}).get(n, make(n)) for n in range(ROWS)], "n": range(ROWS)})


@pytest.mark.parametrize("options", [{}, {"atol": 0.6}, {"max_mismatch": 0.5}, {"align_by": "n"}])
@pytest.mark.parametrize("make", CELLS.values(), ids=CELLS)
def test_runs_find_what_single_cells_do(make, options):
    a, b = table(make), table(make, {255: None, 256: make(257), 4096: make(9), ROWS - 1: None})
    if "align_by" in options:
        b = b.take(np.arange(ROWS - 1, 20, -1))
    found = findings(a, b, **options)
    assert found == findings(a, b, **options, **BY_CELL)
    assert ("c[255]", "type") in found


@pytest.mark.parametrize("make", CELLS.values(), ids=CELLS)
def test_batches_hash_as_single_cells_do(make):
    assert eqreg.fingerprint(table(make)) == eqreg.fingerprint(table(make), **BY_CELL)


def test_nulls_are_not_counted_among_the_values():
    a, b = (pa.array([last, 2.0, 3.0, None]) for last in (1.0, 9.0))
    assert "1 of 3 values differs" in str(eqreg.diff(a, b))
    assert eqreg.stats(a, b)[0].count == 3
