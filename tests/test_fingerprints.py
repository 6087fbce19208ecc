import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from xxhash import xxh3_128_digest

import eqreg
from eqreg import fingerprint
from tests.specimens import DIFFERENT, SAME, Made, doubled
from tests.strategies import arrays, nests, similar_nests, switches
from tests.support import ROOT, python, seeded

# Users store fingerprints, so these may never change within a format version.
PINNED = {
    "None": "v1:135a13238d6703385fa8bcdea0ba3baf",
    "[1, -0.0, float('nan'), 2**80, 1j, 'é', b'b', True]": ("v1:bb3679a9309b130da48725ac474cb192"),
    "{'b': {'x', 'y', (1, 'z')}, 'a': (), 3: range(4)}": "v1:afc4c2fc2f679b1964297fe4f3203e81",
    "[Decimal('1.50'), Fraction(1, 3), datetime(2020, 1, 2, 3), PurePosixPath('a')]": (
        "v1:9c637ed848ccbb625fbd80561c833145"
    ),
    "np.arange(100_000, dtype='>f4').reshape(4, -1).T": "v1:18ba90e48eb9a1aa8d5ef9f3917465ef",
    "[np.int8(1), np.float16([1.5]), np.array([True]), np.array([1j])]": (
        "v1:56931377320d12f92e1baac1dd81fa2c"
    ),
    "np.array([('ab', 'NaT', None)], 'U9,M8[s],O')": "v1:6c3b3eb828eb966166608d3222797e30",
    "np.ma.array([1, 2], mask=[0, 1])": "v1:2c6bd421dc73ab7f83f9d93bd37b1895",
}
PRELUDE = """
from datetime import *
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePosixPath
import numpy as np, eqreg
"""


@pytest.mark.parametrize("hash_seed", [0, 1, 4242])
def test_pinned_values(hash_seed):
    code = PRELUDE + "\n".join(f"print(eqreg.fingerprint({source}))" for source in PINNED)
    assert python(code, cwd=ROOT, PYTHONHASHSEED=hash_seed).split() == list(PINNED.values())


def test_the_documented_format():
    def digest(body, label):
        return xxh3_128_digest(body + xxh3_128_digest(b"") + label)

    text = digest(b"L" + xxh3_128_digest(b"hi"), b"str")
    listed = digest(b"N" + xxh3_128_digest(b"") + b"Q" + xxh3_128_digest(text + text), b"list")
    assert fingerprint(["hi", "hi"]) == f"v1:{listed.hex()}"


@seeded
@given(similar_nests, similar_nests, st.sampled_from([(), "a", "**[1]"]))
def test_fingerprints_match_exactly_when_equal_does(a, b, ignore):
    same = fingerprint(a, ignore=ignore) == fingerprint(b, ignore=ignore)
    assert same is eqreg.Comparison(ignore=ignore).equal(a, b)  # It allows an empty pass.


@seeded
@given(nests, nests)
def test_the_same_on_any_nest(a, b):
    assert fingerprint(a) == fingerprint(pickle.loads(pickle.dumps(a)))
    assert (fingerprint(a) == fingerprint(b)) is eqreg.equal(a, b)
    # Under a pattern, no container takes the fast path.
    assert fingerprint([a, a]) == fingerprint([a, a], ignore="**.no_such_key")


@seeded
@given(arrays)
def test_storage_leaves_no_trace(array):
    other = np.array(array.astype(array.dtype.newbyteorder()), order="F")
    if other.dtype.kind == "f":
        np.negative(other, out=other, where=(other == 0) | np.isnan(other))
    assert fingerprint(np.stack([other, other], -1, dtype=other.dtype)[..., 0]) == fingerprint(
        array
    )


def test_a_stand_in_for_numpys_arrays_holds_for_each_one():
    registry = eqreg.Registry()
    registry.register(np.float32, eqreg.compare_as(lambda number: np.abs([number])))
    a, b = ([np.float32(1), np.float32(last)] for last in (2, -2))
    assert fingerprint(a, registry=registry) == fingerprint(b, registry=registry)


def test_string_width_changes_the_blocks_but_not_the_result():
    words = np.arange(3000).astype(str)
    assert fingerprint(words) == fingerprint(words.astype("U999"))
    assert fingerprint(np.array(["ab", ""])) != fingerprint(np.array(["a", "b"]))


CLEAR = {
    f"{same}: {name}": (a, b, same)
    for same, table in ((True, SAME), (False, DIFFERENT))
    for name, (a, b, options) in table.items()
    if not options and name not in ("own __eq__ comes before attributes", "partial", "namesakes")
}


@pytest.mark.parametrize(("a", "b", "same"), CLEAR.values(), ids=CLEAR)
def test_standard_types(a, b, same):
    assert (fingerprint(a) == fingerprint(b)) is same


def test_shared_subgraphs_are_hashed_once_and_sharing_is_not_data():
    assert fingerprint(doubled(200, 1)) != fingerprint(doubled(200, 2))
    assert fingerprint(doubled(2, 1)) == fingerprint([[1, 1], [1, 1]])


def test_cycles_and_opaque_leaves_are_refused_unless_ignored():
    loop = {"n": 1}
    loop["k"] = [loop]
    for value, words in ((loop, "contains itself"), ({"n": 1, "k": [object()]}, "opaque")):
        with pytest.raises(eqreg.ComparisonError, match=rf"at k\[0\].*{words}"):
            fingerprint(value)
        assert fingerprint(value, ignore="k") == fingerprint({"n": 1})


@seeded
@given(similar_nests, similar_nests, switches)
def test_outlines_compare_as_their_values(a, b, options):
    options = options | {"check_types": True, "check_dtype": True}
    drawn = [
        eqreg.outline(each, lambda path, leaf: leaf, ignore=options.get("ignore", ()))
        for each in (a, b)
    ]
    x, y = map(copy.deepcopy, drawn)
    diff = eqreg.Comparison(**options).diff
    assert [each.path for each in diff(x, y)] == [each.path for each in diff(a, b)]


def test_a_shared_array_is_read_once_and_temporaries_are_not_mistaken_for_it():
    reads = []

    class Counting(eqreg.ArrayComparator):
        def to_numpy(self, array):
            reads.append(len(array))
            return array

    class Fresh(Made):
        def __getitem__(self, index):
            return np.full(1, self.values[index])

    registry = eqreg.Registry()
    registry.register(np.ndarray, Counting())
    fingerprint([np.ones(9)] * 50, registry=registry)
    assert reads == [9]
    assert fingerprint(Fresh([0] * 50)) != fingerprint(Fresh([0] * 49 + [1]))
