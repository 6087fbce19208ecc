import copy
import pickle
from collections import OrderedDict

import attrs
import numpy as np
import pytest
import tree
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import eqreg
from tests import strategies
from tests.strategies import borderline_numbers, nests, reference, similar_nests, switches
from tests.support import seeded, verdict


def verdict_or_refusal(a, b, **options):
    """Give None for an empty pass, having checked that it is one in either order."""
    try:
        return verdict(a, b, **options)
    except eqreg.ComparisonError:
        for call in (eqreg.equal, eqreg.diff):
            for pair in ((a, b), (b, a)):
                with pytest.raises(eqreg.ComparisonError, match=r"leave nothing|is NaN"):
                    call(*pair, **options)
    return None


@seeded
@given(similar_nests, similar_nests, switches)
def test_order_never_matters_and_diff_agrees_with_equal(a, b, options):
    assert verdict_or_refusal(a, b, **options) in (True, False, None)


@seeded
@given(nests)
def test_copies_are_equal(value):
    assert verdict(value, copy.deepcopy(value))
    assert verdict(value, pickle.loads(pickle.dumps(value)))


@seeded
@given(nests, nests, switches)
def test_inputs_are_unchanged(a, b, options):
    before = repr((a, b))
    verdict_or_refusal(a, b, **options)
    assert repr((a, b)) == before


@st.composite
def planted(draw):
    """Two nests that differ in one leaf, and the keys that lead to it."""
    a, b, path = "old", "new", []
    for _ in range(draw(st.integers(0, 4))):
        sibling = draw(nests)
        key, wrap = draw(
            st.sampled_from(
                [
                    (1, lambda x, other: [other, x]),
                    (0, lambda x, other: strategies.object_array([x, other])),
                    ("first", lambda x, other: strategies.Pair(other, x)),
                    ("content", lambda x, other: strategies.Box(x)),
                ]
            )
            | strategies.keys.map(lambda key: (key, lambda x, other: {"sibling": other, key: x}))
        )
        a, b = wrap(a, sibling), wrap(b, copy.deepcopy(sibling))
        path.insert(0, key)
    return a, b, tuple(path)


@seeded
@given(planted())
def test_a_planted_change_is_found_at_its_path_which_pastes_back(example):
    a, b, path = example
    [found] = eqreg.diff(a, b)
    assert found.path == path
    # With no sibling, nothing is left to compare.
    assert verdict_or_refusal(a, b, ignore=[str(found.path)]) is not False
    assert verdict_or_refusal(a, b, ignore=found.path) is not False


@seeded
@given(st.dictionaries(strategies.keys.filter(lambda key: key == key), st.none(), min_size=2))  # noqa: PLR0124
def test_a_pasted_path_matches_no_other_key(keyed):
    a, b = dict.fromkeys(keyed, 0), dict.fromkeys(keyed, 1)
    first, *others = eqreg.diff(a, b)
    assert list(eqreg.diff(a, b, ignore=str(first.path))) == others


@seeded
@given(st.lists(borderline_numbers(), min_size=5, max_size=5))
def test_numbers_match_the_exact_reference(examples):
    for a, b, options in examples:
        expected = reference(a.item(), b.item(), **options)
        loose = {**options, "check_types": False, "check_dtype": False}
        assert verdict(a.item(), b.item(), **loose) is expected
        assert verdict(a, b, **loose) is expected
        assert verdict(a, b.item(), **loose) is expected
        assert verdict(np.full(3, a), np.full(3, b), **loose) is expected


@seeded
@given(st.complex_numbers(width=64), st.complex_numbers(width=64), st.floats(0, 2), st.floats(0, 9))
def test_complex_arrays_agree_with_complex_numbers(a, b, rtol, atol):
    options = {"rtol": rtol, "atol": atol, "equal_nan": True}
    expected = verdict(a, b, **options)
    for dtype in ("c8", "c16", np.clongdouble):
        assert verdict(np.full(2, a, dtype), np.full(2, b, dtype), **options) is expected


Attrs = attrs.make_class("Attrs", ["z", "a"])
tree_nests = st.recursive(
    strategies.scalars | st.just(np.zeros(2)),
    lambda children: st.one_of(
        st.lists(children, max_size=3),
        st.lists(children, max_size=3).map(tuple),
        st.dictionaries(st.text(max_size=2), children, max_size=3),
        st.dictionaries(st.integers(), children, max_size=3).map(OrderedDict),
        st.dictionaries(st.text(max_size=2), children, max_size=3).map(dict.values),
        st.builds(range, st.integers(0, 3)),
        st.builds(strategies.Pair, children, children),
        st.builds(Attrs, children, children),
    ),
)


@seeded
@given(tree_nests)
def test_flattening_matches_dm_tree(value):
    ours, theirs = eqreg.flatten_with_path(value), tree.flatten_with_path(value)
    assert [(path, id(leaf)) for path, leaf in ours] == [(path, id(leaf)) for path, leaf in theirs]


_plain = st.recursive(
    st.sampled_from([0, 1, True, 1.0, float("nan"), "a", b"a", None]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.tuples(inner)
        | st.dictionaries(st.sampled_from(["x", "y", 1, True, (1,), (True,)]), inner, max_size=2)
    ),
    max_leaves=3,
)


@seeded
@given(_plain, _plain, st.integers(0, 69), switches)
def test_long_sequences_in_bulk_agree_with_the_plain_walk(usual, odd, index, options):
    a, b = ([copy.deepcopy(usual) for _ in range(70)] for _ in range(2))
    b[index] = odd
    options.pop("ignore", None)
    options.setdefault("equal_nan", True)  # Or a list of NaNs would be an empty pass.
    by_item = eqreg.diff(a, b, ignore="**.keeps_every_fast_path_off", **options)
    assert list(eqreg.diff(a, b, **options)) == list(by_item)
    assert eqreg.equal(
        strategies.object_array(a), strategies.object_array(b), **options
    ) is not bool(by_item)


def test_bulk_comparison_is_not_fooled_by_key_order():
    assert not verdict([{"x": 1, "y": True}] * 40, [{"y": 1, "x": True}] * 40)


@seeded
@given(
    st.data(),
    st.sampled_from(["f4", "f8", "c8", "i2", "?"]),
    st.sampled_from([3, 20_001]),
    switches,
)
def test_comparing_bytes_agrees_with_comparing_values(data, dtype, size, options):
    a = np.full(size, data.draw(hnp.from_dtype(np.dtype(dtype))), dtype)
    b = a.copy()
    b[-1] = data.draw(st.just(a[0]) | hnp.from_dtype(a.dtype))
    assert verdict_or_refusal(a, b, **options) is verdict_or_refusal(
        a, b.astype(b.dtype.newbyteorder())[::-1].copy()[::-1], **options
    )
