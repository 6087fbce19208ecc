"""What a plain comparison says of arrays that have only moved or changed their shape."""

import numpy as np
import pytest

import eqreg
from tests.support import MIB, peak_bytes, python

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("shape", "change", "word"),
    [
        ((4, 4), np.transpose, "transposed"),
        ((700, 900), np.transpose, "transposed"),
        ((8, 4, 3, 3), lambda x: x.transpose(2, 3, 1, 0), "transposed"),
        ((4, 6), lambda x: x.reshape(6, 4), "reshaped"),
    ],
)
def test_hints_in_memory(shape, change, word):
    weight = RNG.normal(size=shape)
    [found] = eqreg.diff({"w": weight}, {"w": change(weight)})
    assert f"same values, {word}" in found.message
    assert found.details[word] is True
    extra, missing = eqreg.diff({"old": weight}, {"new": change(weight)})
    assert f"same values as new on the right, {word}" in extra.message
    assert missing.details["same_as"] == "old"


def test_a_group_claims_only_the_hint_that_all_its_members_earned():
    a = {f"layers.{n}.weight": RNG.normal(size=(4, 6)) for n in range(4)}
    b = {name: weight.T for name, weight in a.items()}
    b["layers.2.weight"] = a["layers.2.weight"].reshape(6, 4)
    b["layers.3.weight"] = RNG.normal(size=(6, 4))
    first, *others = str(eqreg.diff(a, b)).split("\n['layers")[1:]
    assert ("2 times" in first, "transposed" in first) == (True, True)
    assert ["same values" in text for text in others] == [True, False]
    assert "reshaped" in others[0]


def test_one_wrong_value_in_the_last_tile_earns_no_hint():
    weight = RNG.normal(size=(700, 900))
    wrong = weight.T.copy()
    wrong[-2, -1] += 1
    assert "same values" not in str(eqreg.diff(weight, wrong))


def test_integers_that_only_round_to_the_same_float_earn_no_hint():
    large = np.array([1, 2**53 + 1, 3])
    assert "same values" not in str(eqreg.diff({"a": large}, {"b": large.astype(float)}))


def test_converted_values_earn_no_hint():
    weight = RNG.normal(size=(4, 4))
    assert "same values" not in str(eqreg.diff(weight, weight.T, convert=np.cumsum))


def test_a_hint_needs_little_memory():
    weight = RNG.normal(size=(2048, 2048))
    found = []
    assert peak_bytes(lambda: found.extend(eqreg.diff({"a": weight}, {"b": weight.T}))) < 8 * MIB
    assert found[0].details["transposed"]


def test_values_without_arrays_import_no_numpy():
    code = "import eqreg, sys; eqreg.diff({'a': 1}, {'b': 1}); print('numpy' in sys.modules)"
    assert python(code) == "False"
