from unittest import mock

import numpy as np
import pytest

from eqreg import like


def test_either_side_of_the_operator():
    expected = like({"x": [1.0, np.nan]}, atol=0.1)
    assert {"x": [1.05, np.nan]} == expected
    assert expected == {"x": [1.05, np.nan]}
    assert {"x": [1.5, np.nan]} != expected
    assert [0, like(1.0, atol=0.1)] == [0, 1.05]


@pytest.mark.parametrize(
    ("library", "make"),
    [("numpy", "array"), ("torch", "tensor"), ("jax.numpy", "array"), ("pandas", "Series")],
)
def test_arrays_defer_and_give_one_bool(library, make):
    if library == "pandas":
        pytest.importorskip("eqreg_tables")
    array = getattr(pytest.importorskip(library), make)
    near, far = (like(array([1.0, last]), atol=0.1) for last in (2.05, 3.0))
    value = array([1.0, 2.0])
    assert [value == near, value != near, value == far, value != far] == [True, False, False, True]


def test_mock_calls():
    step = mock.Mock()
    step(np.ones(2), lr=0.1001)
    step.assert_called_with(like(np.ones(2)), lr=like(0.1, atol=1e-3))
    with pytest.raises(AssertionError, match=r"like\(ndarray\(float64, shape \(2,\)\), atol=0.5\)"):
        step.assert_called_with(like(np.zeros(2), atol=0.5), lr=mock.ANY)


def test_options_are_checked_at_once():
    with pytest.raises(TypeError, match="atoll"):
        like(1, atoll=1)
