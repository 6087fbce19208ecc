import itertools
import sys

import numpy as np
import pytest

import eqreg
from eqreg.testing import LawError, check_laws
from tests.support import ROOT, python, run


class Bag:
    def __init__(self, *items):
        self.items = list(items)


class Right(eqreg.Comparator):
    def equal(self, a, b, options):
        return True if a.items == b.items else None

    def unpack(self, value, options):
        return eqreg.Node(value.items)


class Leaf(eqreg.Comparator):
    def equal(self, a, b, options):
        return a.items == b.items


class ByIdentity(eqreg.Comparator):
    def equal(self, a, b, options):
        return a is b


class Blind(eqreg.Comparator):
    def unpack(self, value, options):
        return len(value.items) > 0


class Lopsided(eqreg.Comparator):
    def equal(self, a, b, options):
        return set(a.items) <= set(b.items)


class DeafToTolerance(Right, Leaf):
    equal = Leaf.equal


class Sorting(eqreg.Comparator):
    def unpack(self, value, options):
        value.items.sort()
        return value.items


class Speechless(Leaf):
    def explain(self, a, b, options):
        raise NotImplementedError


class Crashing(eqreg.Comparator):
    def unpack(self, value, options):
        return value.items[1]


class Unstable(Right):
    serial = itertools.count()

    def unpack(self, value, options):
        return eqreg.Node({"items": value.items, "n": next(self.serial)}, repeated=["n"])


def check(comparator, target=Bag):
    registry = eqreg.Registry()
    registry.register(target, comparator)
    check_laws([Bag(1), Bag(3, 1), Bag(2)], registry=registry)


@pytest.mark.parametrize(
    ("comparator", "law"),
    [
        (ByIdentity(), "copies are equal"),
        (Blind(), "different specimens differ"),
        (Lopsided(), "symmetry"),
        (DeafToTolerance(), "equal agrees with unpack"),
        (Speechless(), "equal agrees with diff"),
        (Sorting(), "no mutation"),
        (Crashing(), "a verdict is given"),
        (Unstable(), "fingerprints agree with equal"),
        ("tests.support:Missing", "dotted names resolve"),
    ],
)
def test_the_kit_names_the_law_that_a_wrong_comparator_breaks(comparator, law):
    check(Right())
    check(Leaf())
    with pytest.raises(LawError, match=law) as caught:
        check(comparator)
    assert caught.value.law == law


class Stamping(Right):
    def unpack(self, value, options):
        value.seen = True
        return super().unpack(value, options)


@pytest.mark.parametrize(
    ("comparator", "changed"), [(Sorting(), r"items\[0\].*items\[1\]"), (Stamping(), "seen")]
)
def test_the_kit_names_what_a_mutation_changed(comparator, changed):
    registry = eqreg.Registry()
    registry.register(Bag, comparator)
    with pytest.raises(LawError, match=f"comparing changed {changed} of specimen 0"):
        check_laws([Bag(2, 1), Bag(3)], registry=registry)


class Diagonal:
    shape, dtype = (2, 2), np.dtype(float)

    def __init__(self, *values):
        self.values = np.array(values, float)


class Diagonals(eqreg.ArrayComparator):
    def __init__(self, positions, scale=1):
        self.positions, self.scale = np.array(positions), scale

    def to_numpy(self, array):
        return np.diag(array.values)

    def sparse_entries(self, array):
        return self.positions, array.values * self.scale


@pytest.mark.parametrize("hold", [lambda array: array, lambda array: {"weights": [array]}])
@pytest.mark.parametrize(
    ("wrong", "evidence"),
    [
        (Diagonals([0, 1]), "entries differ"),
        (Diagonals([0, 3], scale=2), "entries differ"),
        (Diagonals([3, 0]), "do not ascend"),
        (Diagonals([0, 0]), "do not ascend"),
        (Diagonals([0, 4]), "do not ascend"),
        (Diagonals([0]), "positions and"),
    ],
)
def test_the_kit_holds_sparse_entries_to_the_dense_values(wrong, evidence, hold):
    specimens = [hold(Diagonal(1, 2)), hold(Diagonal(np.nan, 0))]
    registry = eqreg.Registry()
    registry.register(Diagonal, Diagonals([0, 3]))
    check_laws(specimens, registry=registry)
    registry.register(Diagonal, wrong)
    with pytest.raises(LawError, match=evidence) as caught:
        check_laws(specimens, registry=registry)
    assert caught.value.law == "sparse_entries agrees with to_numpy"


@pytest.mark.parametrize("name", ["numpy.ndaray", "numpy.zeros", "no_such_package.Bag"])
def test_misspelt_targets(name):
    with pytest.raises(LawError, match="dotted names resolve"):
        check(Right(), name)


def test_a_plugin_that_is_not_there():
    with pytest.raises(LawError, match="no entry point"):
        check_laws([1, 2], plugin="nobody")


def test_the_core_obeys_the_laws():
    check_laws(
        [
            1,
            1.0,
            True,
            "1",
            b"1",
            None,
            [1],
            (1,),
            {1},
            {1: 1},
            range(1, 2),
            Bag(1),
            np.ones(1),
            np.nan,
        ]
    )


def test_the_tutorials_package_installs_and_works_inside_other_containers(tmp_path):
    pytest.importorskip("tensordict")
    package = ROOT / "docs/examples/eqreg-pillow"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        tmp_path,
        package,
    )
    code = """
import numpy as np, eqreg, eqreg.testing
from PIL import Image
from tensordict import NonTensorData, TensorDict

def batch(red):
    column = np.empty(1, object)
    column[0] = Image.new("RGB", (4, 2), (red, 0, 0))
    return {"column": column, "td": TensorDict({"image": NonTensorData(column[0].copy())})}

def paletted(*colour):
    image = Image.new("P", (1, 1))
    image.putpalette(colour)
    return image

specimens = [Image.new(mode, (1, 1)) for mode in ("RGB", "HSV", "L", "1", "F")]
eqreg.testing.check_laws([*specimens, paletted(1, 2, 3), paletted(3, 2, 1)], plugin="pillow")
print(eqreg.equal(batch(9), batch(11), atol=2))
print([(str(each.path), each.details["count"]) for each in eqreg.diff(batch(9), batch(11), atol=1)])
"""
    assert python(code, PYTHONPATH=tmp_path).splitlines() == [
        "True",
        "[('column[0]', 8), ('td.image', 8)]",
    ]
