import dataclasses
import pickle
from collections import UserList

import numpy as np
import pytest

import eqreg
from tests.specimens import Made, doubled
from tests.support import MIB, findings, peak_bytes, verdict


def chain(depth, leaf, beside=None):
    for _ in range(depth):
        leaf = [leaf, beside]
    return leaf


def test_deep_nests():
    a, b = chain(100_000, 1), chain(100_000, 2)
    assert eqreg.equal(a, chain(100_000, 1))
    found = eqreg.diff(a, b)
    assert [len(each.path) for each in found] == [100_000]
    assert len(str(found)) < 400
    assert len(eqreg.flatten_with_path(chain(100, 1))) == 101
    assert eqreg.fingerprint(a) != eqreg.fingerprint(b)


def test_memory_is_linear_when_every_level_differs():
    a, b = chain(100_000, 0, "a"), chain(100_000, 0, "b")
    assert eqreg.diff(a, b).truncated
    assert peak_bytes(lambda: eqreg.diff(a, b)) < 128 * MIB


@pytest.mark.parametrize("options", [{}, {"equal_nan": False}, {"ignore": "**.t"}])
def test_shared_subgraphs_are_walked_once(options):
    assert verdict(doubled(200, [1]), doubled(200, [1]), **options)
    assert len(eqreg.diff(doubled(200, [1]), doubled(200, [2]), **options)) == 1


def test_shared_subgraphs_are_not_printed_in_full():
    record = dataclasses.make_dataclass("Record", ["value"])(doubled(200, 1))
    listed = UserList(doubled(200, 1))
    assert len(str(eqreg.diff({"a": doubled(200, 1), "b": record, "c": listed}, {}))) < 400


def test_cycles_match_when_they_unfold_alike():
    one, two = [1], [1, [1]]
    one.append(one)
    two[1].append(two)
    assert verdict(one, two, at={"**[0]": {"atol": 1}})
    two[1][0] = 2
    assert findings(one, two) == [("[1][0]", "value")]


def test_temporaries_do_not_share_a_memo():
    assert findings(Made([0] * 50), Made([0] * 49 + [1])) == [("[49][0]", "value")]


def test_an_endless_nest_is_refused():
    class Endless(Made):
        def __getitem__(self, index):
            return [Endless([0])][index]

    with pytest.raises(eqreg.ComparisonError, match="200,000 levels") as caught:
        eqreg.equal(Endless([0]), Endless([0]))
    assert len(str(caught.value)) < 500


def registry_with(cls, **methods):
    registry = eqreg.Registry()
    registry.register(cls, type("Custom", (eqreg.Comparator,), methods)())
    return registry


def test_a_comparator_that_raises_gives_its_path_and_leaves_no_state():
    calls = []

    def fail_once(self, a, b, options):
        calls.append(a)
        if len(calls) == 1:
            raise KeyError("boom")
        return a.values == b.values

    registry = registry_with(Made, equal=fail_once)
    a, b = {"k": [Made(1)]}, {"k": [Made(2)]}
    with pytest.raises(eqreg.ComparisonError, match=r"at k\[0\].*boom") as caught:
        eqreg.equal(a, b, registry=registry)
    assert isinstance(caught.value.__cause__, KeyError)
    assert pickle.loads(pickle.dumps(caught.value)).path == ("k", 0)
    assert findings(a, b, registry=registry) == [("k[0]", "value")]


def test_equal_stops_at_the_first_difference():
    registry = registry_with(Made, equal=lambda *_: 1 / 0)
    assert not eqreg.equal([1, Made(0)], [2, Made(0)], registry=registry)


@pytest.mark.parametrize(
    ("methods", "words"),
    [
        ({}, "neither judges nor unpacks"),
        ({"equal": lambda *_: np.ones(2)}, "True, False or None"),
        ({"unpack": lambda self, value, options: Made(0)}, "stand-ins"),
        ({"unpack": lambda *_: eqreg.Node(iter([]))}, "sequence or a mapping"),
    ],
)
def test_a_faulty_comparator_is_never_taken_for_equal(methods, words):
    with pytest.raises(eqreg.ComparisonError, match=words):
        eqreg.equal(Made(0), Made(0), registry=registry_with(Made, **methods))


def test_diff_agrees_with_a_verdict_that_the_parts_do_not_show():
    registry = registry_with(Made, equal=lambda *_: False, unpack=lambda *_: eqreg.Node([]))
    assert not verdict(Made([0]), Made([0]), registry=registry)


def test_a_whole_value_verdict_yields_to_patterns_below():
    registry = registry_with(
        Made,
        equal=lambda self, a, b, options: a.values == b.values,
        unpack=lambda self, value, options: eqreg.Node(value.values, meta=len(value.values)),
    )
    assert verdict(Made([1, 2]), Made([1, 3]), ignore="[1]", registry=registry)
    assert findings(Made([1]), Made([1, 3]), atol=9, registry=registry) == [("<root>", "meta")]


def test_a_word_that_one_long_list_lacks_shifts_no_others():
    words = [f"w{number}" for number in range(100)]
    edited = [*words[:3], *words[4:50], "new", *words[51:70], *words[71:]]
    found = [(each.path[0], each.kind) for each in eqreg.diff(words, edited)]
    assert found == [(3, "extra"), (50, "value"), (70, "extra")]
    assert [each.kind for each in eqreg.diff(edited, words)] == ["missing", "value", "missing"]
    assert [each.kind for each in eqreg.diff(words, words[:40])] == ["length"]
    assert eqreg.equal(words, words[:99], ignore="[99]")
    assert not eqreg.equal(words, words[1:], ignore="[0]")
