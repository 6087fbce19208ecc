import numpy as np
import pytest

import eqreg
from eqreg.testing import check_laws
from tests.support import MIB, peak_bytes, verdict

sparse = pytest.importorskip("scipy.sparse")

NAN = float("nan")
DENSE = np.array([[4.0, 0, NAN, 0], [0, 0, 0, 5]])
CLASSES = [
    getattr(sparse, f"{layout}_{kind}")
    for layout in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
    for kind in ("array", "matrix")
]


@pytest.mark.parametrize("cls", CLASSES)
def test_every_format_keeps_the_laws(cls):
    values = [
        DENSE,
        DENSE[::-1],
        DENSE.T,
        DENSE.astype("f4"),
        DENSE > 0,
        np.zeros((2, 4)),
        np.zeros((2, 5)),
    ]
    check_laws(map(cls, values), plugin="science")
    assert verdict(cls(DENSE), DENSE, check_types=False)
    assert verdict(cls(DENSE), sparse.coo_array(DENSE), check_types=False)
    assert verdict(cls(DENSE), cls(DENSE * 1.01), rtol=0.1)
    a, b = ({"uid": np.arange(2)[::step], "x": cls(DENSE[::step])} for step in (1, -1))
    assert verdict(a, b, align_by="uid")


def row(values, columns, cls=sparse.csr_array):
    return cls((values, columns, [0, len(values), len(values)]), shape=(2, 3))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (row([4.0, NAN], [0, 2]), row([4.0, 0.0, NAN], [0, 1, 2])),
        (row([4.0, 5.0], [0, 2]), row([5.0, 1.0, 3.0], [2, 0, 0])),
        (row([True], [0]), row([True, True], [0, 0])),
        (sparse.bsr_array(DENSE, blocksize=(1, 1)), sparse.bsr_array(DENSE, blocksize=(2, 2))),
        tuple(sparse.dia_array(([[outside, 1.0]], [1]), shape=(2, 2)) for outside in (7.0, 8.0)),
    ],
)
def test_storage_leaves_no_trace_and_is_left_alone(a, b):
    stored = b.data.copy()
    assert verdict(a, b)
    assert eqreg.fingerprint(a) == eqreg.fingerprint(b)
    assert eqreg.equal(b.data, stored)


def test_no_tolerance_reaches_an_index():
    assert not verdict(row([4.0], [0]), row([4.0], [1]), atol=2)


def test_other_ranks():
    check_laws(map(sparse.coo_array, [DENSE[0], DENSE[1], DENSE[None], DENSE[:, None]]))


@pytest.mark.parametrize("layout", ["coo", "csr", "dia", "dok"])
def test_nothing_is_made_dense(layout):
    def huge(value):
        return sparse.coo_array(([value], ([99_999], [5])), shape=(10**5, 10**5)).asformat(layout)

    a, b = huge(1.0), huge(2.0)
    assert eqreg.diff(a, b)[0].details["first"]["index"] == [99_999, 5]
    eqreg.stats(a, b)
    assert peak_bytes(lambda: (eqreg.diff(a, b), eqreg.stats(a, b), eqreg.fingerprint(a))) < 8 * MIB


class Adjacency(sparse.csr_array):
    pass


def test_a_subclass_has_its_own_attributes_compared():
    a, b = Adjacency(DENSE), Adjacency(DENSE)
    b.sum_duplicates()
    assert verdict(a, b)
    a.directed, b.directed = True, False
    assert not verdict(a, b)


def test_rows_of_three_axes_pair_by_a_key():
    if not hasattr(sparse.coo_array, "__getitem__"):
        pytest.skip("this SciPy cannot index COO")

    def batch(uids, rows):
        return {"uid": np.array(uids), "x": sparse.coo_array(np.arange(8).reshape(2, 2, 2)[rows])}

    assert verdict(batch([0, 1], [0, 1]), batch([1, 0], [1, 0]), align_by="uid")
    assert not verdict(batch([0, 1], [0, 1]), batch([1, 0], [0, 1]), align_by="uid")
