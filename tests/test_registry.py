import pickle
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter

import numpy as np
import pytest

import eqreg
from eqreg import compare_as
from tests.strategies import object_array
from tests.support import findings, python, verdict

BY_AMOUNT = compare_as(attrgetter("amount"), reads=["amount", "memo"])
ALWAYS = compare_as(bool)


class Money:
    def __init__(self, amount, memo=""):
        self.amount = amount
        self.memo = memo


class Foreign(Money):
    def __init__(self, amount, memo="", currency="EUR"):
        super().__init__(amount, memo)
        self.currency = currency


class Coins:
    amount = 1


@pytest.fixture
def registry():
    return eqreg.Registry()


def test_one_registration_works_everywhere(registry):
    registry.register(Money, BY_AMOUNT)
    a, b = ({"k": object_array([Money(amount, memo)])} for amount, memo in ((1.0, "a"), (1.1, "b")))
    assert verdict(a, b, atol=0.2, registry=registry)
    assert not verdict(a, b, atol=0.2)


def test_a_subclass_inherits_and_adds_its_own_attributes(registry):
    registry.register(Money, BY_AMOUNT)
    assert verdict(Foreign(1, "a"), Foreign(1, "b"), registry=registry)
    assert findings(Foreign(1), Foreign(1, currency="JPY"), registry=registry) == [
        ("currency", "value")
    ]
    assert findings(Foreign(1), Money(1), registry=registry) == [("<root>", "type")]


def test_classes_listed_together_are_interchangeable(registry):
    registry.register([Money, Coins], BY_AMOUNT)
    assert verdict(Money(1), Coins(), registry=registry)


def test_the_most_specific_class_wins_and_then_the_user(registry):
    registry.register(Foreign, BY_AMOUNT)
    registry.register(lambda cls: issubclass(cls, Money), ALWAYS)
    registry.register(np.ndarray, compare_as(len))
    registry.register(float, compare_as(round))
    assert not verdict(Foreign(1), Foreign(2), registry=registry)
    assert verdict([Money(1), np.zeros(2), 1.1], [Money(2), np.ones(2), 0.9], registry=registry)


def test_a_predicate_that_trips_over_other_classes_stops_nothing(registry):
    registry.register(lambda cls: cls.amount == 1, BY_AMOUNT)
    assert verdict([Coins(), "a"], [Coins(), "a"], registry=registry)


def test_a_copy_is_independent_and_a_registration_takes_effect_at_once(registry):
    twin = registry.copy()
    assert not verdict(Money(1), Money(2), registry=twin)
    twin.register(Money, ALWAYS)
    assert verdict(Money(1), Money(2), registry=twin)
    assert not verdict(Money(1), Money(2), registry=registry)


def test_dotted_names_resolve_through_loaded_modules_only(registry, monkeypatch):
    registry.register("this.Money", ALWAYS)
    registry.register("bank.Cash", ALWAYS)
    impostor = type("Cash", (Money,), {"__module__": "bank"})
    assert not verdict(Money(1), Money(2), registry=registry)
    assert not verdict(impostor(1), impostor(2), registry=registry)
    assert "this" not in sys.modules
    monkeypatch.setitem(sys.modules, "bank", types.SimpleNamespace(Cash=Money))
    assert verdict(Money(1), Money(2), registry=registry)


def test_only_a_foreign_import_has_a_class_resolved_again(registry, monkeypatch):
    asked = []
    registry.register(lambda cls: asked.append(cls) if cls is Money else False, ALWAYS)
    for module, times in (("eqreg._later", 1), ("numpy._later", 1), ("bank", 2)):
        monkeypatch.setitem(sys.modules, module, types.ModuleType(module))
        eqreg.equal(Money(1), Money(1), registry=registry)
        assert len(asked) == times


def test_a_comparator_by_name_is_imported_on_first_use(registry):
    registry.register(Money, "no_such_module:Comparator")
    assert verdict([1], [1], registry=registry)
    with pytest.raises(eqreg.ComparisonError, match="no_such_module"):
        eqreg.equal(Money(1), Money(1), registry=registry)


@pytest.mark.parametrize(
    ("target", "comparator"),
    [
        (3, ALWAYS),
        ([], ALWAYS),
        ("Money", ALWAYS),
        (list[int], ALWAYS),
        (Money, len),
        (Money, "a.B"),
        (Money, eqreg.Comparator),
    ],
)
def test_a_bad_registration_raises_at_once(registry, target, comparator):
    with pytest.raises((TypeError, ValueError)):
        registry.register(target, comparator)


def test_registries_pickle(registry):
    registry.register(Money, BY_AMOUNT)
    restored = pickle.loads(pickle.dumps(registry))
    assert verdict(
        [Money(1, "a"), np.array(["x"])], [Money(1, "b"), np.array(["x"])], registry=restored
    )


def test_registrations_from_many_threads_all_count(registry):
    def register_and_compare(number):
        cls = type(f"Money{number}", (Money,), {})
        registry.register(cls, ALWAYS)
        return eqreg.equal(cls(1), cls(2), registry=registry)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(register_and_compare, range(200)))


def test_a_comparison_inside_a_comparator_has_its_own_registry(registry):
    class Labelled(eqreg.Comparator):
        def unpack(self, value, options):
            return eqreg.Node({}, meta={"label": value.memo})

    class AsksTheDefault(eqreg.Comparator):
        def equal(self, a, b, options):
            return not eqreg.equal({(1,): 0}, {(1.0,): 0})

    registry.register(Money, Labelled())
    registry.register(Coins, AsksTheDefault())
    registry.register(tuple, ALWAYS)
    a, b = ([Coins(), Money(0, [(number,)])] for number in (1, 2))
    assert eqreg.equal(a, b, registry=registry)


def test_a_registration_during_a_comparison_waits_for_the_next_one():
    code = """
import eqreg
class Tag:
    def __init__(self, name): self.name = name
class Tagged(eqreg.Comparator):
    def unpack(self, value, options):
        eqreg.register(Tag, eqreg.compare_as(lambda tag: 0))
        return eqreg.Node([], meta={"tag": Tag(value.real)})
eqreg.register(complex, Tagged())
print(eqreg.equal(1 + 0j, 2 + 0j), eqreg.equal(1 + 0j, 2 + 0j))
"""
    assert python(code) == "False True"


def test_import_and_discovery_load_no_heavy_library():
    code = """
import sys, eqreg
assert eqreg.diff({"a": [1.0]}, {"a": [2.0]})
heavy = {"numpy", "torch", "tensordict", "gymnasium", "ray", "rich"}
print(heavy & set(sys.modules))
import numpy as np
assert eqreg.diff(np.array([1, None]), np.array([2, None])) and eqreg.diff(np.ones(2), np.zeros(2))
print(heavy & set(sys.modules))
"""
    assert python(code).splitlines() == ["set()", "{'numpy'}"]
