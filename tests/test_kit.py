import functools
import itertools
import sys

import numpy as np
import pytest

import eqreg
from eqreg.testing import LawError, check_laws, check_loader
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


def test_a_specimen_must_reach_the_plugin():
    check_laws([1, {"deep": [Bag(np.ma.masked_array([1], [True]))]}], plugin="numpy")
    with pytest.raises(LawError, match="a specimen reaches the plugin"):
        check_laws([1, 2], plugin="numpy")


def registered(cls, comparator):
    registry = eqreg.Registry()
    registry.register(cls, comparator)
    return registry


class Bags(eqreg.ArrayComparator):
    def to_numpy(self, bag):
        return np.array(bag.items)


class DeafBags(Bags):
    equal = Leaf.equal


@pytest.mark.parametrize("hold", [lambda bag: bag, lambda bag: {"deep": [bag]}])
@pytest.mark.parametrize("deaf", [Leaf(), DeafBags()])
def test_a_comparator_must_heed_tolerances(deaf, hold):
    specimens = [hold(Bag(1.0)), hold(Bag(500.0))]
    check_laws(specimens, registry=registered(Bag, Bags()))
    with pytest.raises(LawError, match="tolerances apply"):
        check_laws(specimens, registry=registered(Bag, deaf))


class Lazy(Bag):
    def __init__(self, *items):
        super().__init__(*items)
        self._array, self._cache = None, {}

    @functools.cached_property
    def shape(self):
        return (len(self.items),)

    def compute(self):
        self._array = self._cache["array"] = self._last = np.array(self.items)
        return self._array.reshape(self.shape)


class Computing(eqreg.ArrayComparator):
    def to_numpy(self, lazy):
        return lazy.compute()


class SortingAndComputing(Computing):
    def to_numpy(self, lazy):
        lazy.items.sort()
        return lazy.compute()


def test_a_filled_cache_is_no_mutation_and_hides_none():
    check_laws([Lazy(2.0, 1.0), [Lazy(3.0)]], registry=registered(Lazy, Computing()))
    with pytest.raises(LawError, match=r"changed items\[0\].*items\[1\] of"):
        check_laws([Lazy(2.0, 1.0), Lazy(3.0)], registry=registered(Lazy, SortingAndComputing()))


class Rounding(eqreg.Comparator):
    """Its view depends on the tolerance, which a snapshot cannot know."""

    def unpack(self, value, options):
        return [0 if options.atol else item for item in value.items]


def test_a_snapshot_must_compare_as_its_original():
    with pytest.raises(LawError, match="snapshots agree with originals"):
        check_laws([Bag(10), Bag(20)], registry=registered(Bag, Rounding()))


@pytest.fixture
def arrays(tmp_path):
    files = [tmp_path / "a.npy", tmp_path / "b.NPY"]
    for number, file in enumerate(files, 1):
        with file.open("wb") as opened:
            np.save(opened, np.full(3, number))
    return files


def test_a_right_loader_obeys_the_laws(arrays):
    check_loader(arrays, plugin="numpy")
    pytest.importorskip("eqreg_torch")
    with pytest.raises(LawError, match="a specimen reaches the plugin"):
        check_loader(arrays, plugin="torch")


def touching(path):
    value = np.load(path)
    with path.open("ab") as file:
        file.write(b" ")
    return value


@pytest.mark.parametrize(
    ("read", "law"),
    [
        (lambda path: 1 / 0, "a file loads"),
        (lambda path: np.zeros(1), "different specimens differ"),
        (lambda path: np.random.default_rng().random(3), "copies are equal"),
        (lambda path: np.load(path, mmap_mode="r"), "a value outlives its file"),
        (touching, "no mutation"),
    ],
)
def test_the_kit_names_the_law_that_a_wrong_loader_breaks(arrays, read, law):
    registry = eqreg.Registry()
    registry.register_format(".npy", read)
    with pytest.raises(LawError) as caught:
        check_loader(arrays, registry=registry)
    assert caught.value.law == law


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
