import random
import threading
from collections import defaultdict

import pytest

import eqreg
from tests.specimens import DIFFERENT, SAME, Config, Plain
from tests.support import findings, verdict

pytestmark = pytest.mark.usefixtures("either_path")


@pytest.mark.parametrize(("a", "b", "options"), SAME.values(), ids=SAME)
def test_same(a, b, options):
    assert verdict(a, b, **options)
    assert verdict({"k": [a]}, {"k": [b]}, **options)


@pytest.mark.parametrize(("a", "b", "options"), DIFFERENT.values(), ids=DIFFERENT)
def test_different(a, b, options):
    assert not verdict(a, b, **options)
    assert not verdict({"k": [a]}, {"k": [b]}, **options)


@pytest.mark.parametrize(
    "make", [object, Plain, threading.Lock, random.SystemRandom, lambda: (x for x in "a")]
)
def test_opaque_objects_go_by_identity_and_the_report_says_so(make):
    one = make()
    assert verdict([one], [one], equal_nan=False)
    [found] = eqreg.diff(one, make())
    assert found.kind == "identity"
    assert "identity" in found.message


def test_nothing_is_consumed_or_inserted():
    a, b, table = iter([1]), iter([1]), defaultdict(list)
    assert verdict(a, b)
    assert findings(table, {"k": []}) == [("k", "missing")]
    assert (list(a), list(b), table) == ([1], [1], {})


def test_an_eq_that_gives_no_bool_cannot_tell():
    class Lazy:
        def __eq__(self, other):
            return [True]

    with pytest.raises(eqreg.ComparisonError, match=r"not a bool.*Register") as caught:
        eqreg.equal({"k": Lazy()}, {"k": Lazy()})
    assert caught.value.path == ("k",)


def test_flatten_opens_records_and_refuses_cycles():
    assert eqreg.flatten_with_path({1: Config([7]), "a": {2}}) == [
        ((1, "rate", 0), 7),
        (("a",), {2}),
    ]
    loop = []
    loop.append({"back": loop})
    with pytest.raises(eqreg.ComparisonError, match=r"\[0\]\.back.*contains itself"):
        eqreg.flatten_with_path(loop)
