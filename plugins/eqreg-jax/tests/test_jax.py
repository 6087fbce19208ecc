import dataclasses
import datetime as dt
import enum
from collections.abc import Mapping, Sequence

import numpy as np
import pytest

import eqreg
from eqreg.testing import check_laws
from tests.support import findings, python, verdict

jax = pytest.importorskip("jax")
jnp = jax.numpy
sparse = pytest.importorskip("jax.experimental.sparse")

NAN = float("nan")


def test_arrays_and_keys_keep_the_laws():
    key = jax.random.key
    check_laws(
        [
            jnp.array([0.0, NAN]),
            jnp.array([0.0, NAN], jnp.bfloat16),
            jnp.array([0, 1], jnp.int4),
            jnp.array([0, 1], jnp.uint32),
            key(0),
            key(1),
            key(0, impl="rbg"),
            key(0, impl="unsafe_rbg"),
            jax.random.split(key(0), 1),
            jax.random.split(key(0)),
        ],
        plugin="jax",
    )


def test_a_key_is_exact_and_meets_only_keys():
    key = jax.random.key(0)
    assert not verdict(key, jax.random.key(1), atol=10)
    for other in (jax.random.key_data(key), (), {}):
        assert not verdict(key, other, check_types=False, check_dtype=False)
    rbg, unsafe = (jax.random.key(0, impl=name) for name in ("rbg", "unsafe_rbg"))
    assert not verdict(rbg, unsafe, check_dtype=False)


def test_an_array_meets_numpy_without_rounding():
    assert verdict(jnp.array([1]), np.array([1], np.int32), check_types=False)
    assert not verdict(jnp.array([1]), np.array([2**32 + 1]), check_types=False, check_dtype=False)


def test_a_ref_is_what_it_holds():
    assert verdict(jax.new_ref(jnp.ones(2)), jax.new_ref(jnp.ones(2)))
    assert not verdict(jax.new_ref(jnp.ones(2)), jax.new_ref(jnp.zeros(2)))


def test_an_array_without_values_is_refused():
    deleted = jnp.ones(2)
    deleted.delete()
    with pytest.raises(eqreg.ComparisonError, match="deleted or donated"):
        eqreg.equal(deleted, jnp.ones(2))
    with pytest.raises(eqreg.ComparisonError):
        jax.jit(eqreg.equal)(jnp.ones(2), jnp.ones(2))


def test_sharding_is_the_device():
    code = """
import jax, numpy as np, eqreg
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

def put(values, *axes):
    return jax.device_put(values, NamedSharding(mesh, P(*axes)))

for kind in (AxisType.Auto, AxisType.Explicit):
    mesh = jax.make_mesh((2,), ("x",), (kind,))
    values = np.array([[0, np.nan], [2, 3]], np.float32)
    subnormal = np.array([[1e-45, np.nan], [2, 3]], np.float32)
    rows = put(values, "x")
    for twin in (put(values, "x"), put(values, None, "x"), put(values), jax.numpy.array(values)):
        assert eqreg.equal(rows, twin) and eqreg.fingerprint(rows) == eqreg.fingerprint(twin)
        assert not eqreg.equal(rows, twin, equal_nan=False)
    assert not eqreg.equal(rows, put(values), check_device=True)
    assert not eqreg.equal(rows, put(subnormal, "x"))
    assert eqreg.equal(rows, put(subnormal, "x"), atol=1e-9)
    for dtype in ("bfloat16", "float8_e4m3fn", "float4_e2m1fn", "int4", "bool", "complex64"):
        a, b, c = (put(np.array([0, x]).astype(dtype), "x") for x in (0, 0, 1))
        assert eqreg.equal(a, b) and not eqreg.equal(a, c)
    print(eqreg.diff(rows, put(values * [[1, 1], [1, 2]], "x"))[0].details["first"]["index"])
"""
    flags = "--xla_force_host_platform_device_count=2"
    assert python(code, XLA_FLAGS=flags, JAX_PLATFORMS="cpu").splitlines() == ["[1, 1]"] * 2


DENSE = np.array([[[0, 4, 0], [NAN, 0, 0]], [[0, 0, 0], [0, 5, 6]]], np.float32)


@pytest.mark.parametrize(("batched", "dense"), [(0, 0), (1, 1), (2, 1)])
def test_the_axes_and_the_padding_of_a_sparse_array_are_storage(batched, dense):
    def stored(values):
        return sparse.BCOO.fromdense(values, n_batch=batched, n_dense=dense, nse=5)

    check_laws([stored(DENSE), stored(DENSE[::-1]), stored(DENSE * 0)])
    assert eqreg.fingerprint(stored(DENSE)) == eqreg.fingerprint(sparse.BCOO.fromdense(DENSE))
    assert verdict(stored(DENSE), DENSE, check_types=False)


@pytest.mark.parametrize("name", ["BCSR", "COO", "CSR", "CSC"])
def test_the_other_sparse_formats(name):
    def stored(*values):
        lines = {"COO": [0, 1], "CSC": [0, 0, 1, 2]}.get(name, [0, 1, 2])
        within = [0, 1] if name == "CSC" else [1, 2]
        indices = (lines, within) if name == "COO" else (within, lines)
        return getattr(sparse, name)(tuple(map(jnp.array, (values, *indices))), shape=(2, 3))

    check_laws([stored(4.0, NAN), stored(NAN, 4.0), stored(0.0, 0.0)])
    assert verdict(stored(4.0, 5.0), np.float32([[0, 4, 0], [0, 0, 5]]), check_types=False)


def test_sparse_entries_add_up_and_no_tolerance_reaches_an_index():
    def huge(values, columns):
        indices = jnp.array([[7, column] for column in columns])
        return sparse.BCOO((jnp.array(values), indices), shape=(10**6, 10**6))

    assert verdict(huge([4.0], [10**6 - 1]), huge([1.0, 0.0, 3.0], [-1, 5, 10**6 - 1]))
    assert not verdict(huge([4.0], [0]), huge([4.0], [1]), atol=2)
    assert verdict(huge([4.0], [0]), huge([5.0], [0]), atol=2)


@jax.tree_util.register_pytree_node_class
class Scaled:
    def __init__(self, values, scale=1):
        self.values, self.scale = np.array(values), scale

    def tree_flatten(self):
        return (self.values,), self.scale

    @classmethod
    def tree_unflatten(cls, scale, children):
        return cls(*children, scale)


@jax.tree_util.register_pytree_node_class
class Elementwise(Scaled):
    def __eq__(self, other):
        return self.values == other.values


@jax.tree_util.register_pytree_with_keys_class
class Caching(Elementwise):
    _cache = None

    def tree_flatten_with_keys(self):
        return [(jax.tree_util.GetAttrKey("values"), self.values)], self.scale

    def total(self):
        self._cache = self.values.sum()
        return self


@pytest.mark.parametrize("cls", [Scaled, Elementwise, Caching])
def test_a_pytree_is_its_children_and_its_static_data(cls):
    check_laws([cls([0.0, 1.0]), cls([0.0, NAN]), cls([0.0, 1.0], 2), cls([0.0, 1.0], "m")])
    assert findings(cls([0.0, 1.0]), cls([0.0, 1.5])) == [("values", "value")]
    assert verdict(cls([0.0]), cls([1.0]), atol=5)
    assert not verdict(cls([0.0], 1), cls([0.0], 2), atol=5)


def test_what_a_registration_leaves_out_is_storage():
    assert verdict(Caching([1.0]), Caching([1.0]).total())
    assert not verdict(Caching([1.0]), Caching([1.0]).total(), check_private=True)


@jax.tree_util.register_pytree_node_class
class Tagged(Mapping):
    def __init__(self, tag=None, **items):
        self._tag, self._items = tag, items

    def __getitem__(self, name):
        return self._items[name]

    def __iter__(self):
        return iter(self._items)

    def __len__(self):
        return len(self._items)

    def tree_flatten(self):
        names = tuple(sorted(self))
        return [self[name] for name in names], (names, self._tag) if self._tag else names

    @classmethod
    def tree_unflatten(cls, static, children):
        raise AssertionError("comparing builds nothing")


def test_the_static_data_of_a_mapping_are_compared():
    check_laws([Tagged(x=1.0), Tagged(y=1.0), Tagged("train", x=1.0), Tagged("test", x=1.0)])
    assert findings(Tagged(x=1.0), Tagged(x=2.0)) == [("x", "value")]


def test_static_data_that_repeat_a_key_are_compared():
    assert not verdict(Tagged("x", x=1.0, y=2.0), Tagged("y", x=1.0, y=2.0))


def test_children_that_repeat_an_item_are_compared():
    class Head(Sequence):
        def __init__(self, *items):
            self._items = items

        def __getitem__(self, index):
            return self._items[:1][index]

        def __len__(self):
            return 1

    jax.tree_util.register_pytree_node(Head, lambda head: (head._items, None), lambda *_: None)
    assert not verdict(Head(1), Head(1, 1))


def noted(note):
    tree = Scaled([1.0])
    tree.note = note
    return tree


def test_a_class_without_an_eq_is_all_of_its_attributes():
    assert findings(noted("a"), noted("b")) == [("note", "value")]


@jax.tree_util.register_static
class Config:
    def __init__(self, size):
        self.size = size


@jax.tree_util.register_static
class ComparedConfig(Config):
    def __eq__(self, other):
        return self.size == other.size

    def __hash__(self):
        return hash(self.size)


@jax.tree_util.register_static
class Name(str):
    pass


@jax.tree_util.register_static
class Mode(enum.Enum):
    TRAIN = 1
    TEST = 2


def test_a_static_class_is_its_exact_state():
    check_laws([Config(1), Config(2), ComparedConfig(1), ComparedConfig(2), Name("a"), *Mode])
    assert not verdict(Config(1), Config(2), atol=5)


def test_a_static_class_with_state_out_of_reach_is_refused():
    day = jax.tree_util.register_static(type("Day", (dt.date,), {}))
    with pytest.raises(eqreg.ComparisonError, match="its own static data"):
        eqreg.equal(day(2020, 1, 1), day(2020, 1, 2))


def test_a_users_comparator_for_a_base_class_wins():
    registry = eqreg.Registry()
    registry.register(Scaled, eqreg.compare_as(lambda tree: tree.scale, reads=["values", "scale"]))
    assert verdict(Elementwise([0.0]), Elementwise([1.0]), registry=registry)


def test_the_plugin_keeps_the_fingerprints_of_the_core():
    core = eqreg.Registry(plugins=False)
    for value in (
        jnp.ones(2),
        Scaled([1.0]),
        Scaled([1.0], None),
        Scaled([1.0], ()),
        noted("left out"),
        Config(1),
        Name("a"),
        Mode.TRAIN,
        Tagged(x=1.0),
        {"x": [jnp.zeros((), jnp.bfloat16), None]},
    ):
        assert eqreg.fingerprint(value) == eqreg.fingerprint(value, registry=core)


def test_rows_pair_by_a_key():
    batch = {"uid": jnp.arange(3), "rng": jax.random.split(jax.random.key(0), 3)}
    flipped = {name: column[::-1] for name, column in batch.items()}
    assert verdict(batch, flipped, align_by="uid")
    assert not verdict(batch, {**flipped, "rng": batch["rng"]}, align_by="uid")


def test_the_gradients_of_integers_are_their_shapes():
    gradient = jax.grad(lambda counts: 1.0, allow_int=True)
    two, three = gradient(jnp.arange(2)), gradient(jnp.arange(3))
    assert verdict(two, gradient(jnp.arange(2)))
    assert not verdict(two, three)
    assert eqreg.fingerprint(two) != eqreg.fingerprint(three)


@jax.tree_util.register_pytree_node_class
@dataclasses.dataclass
class Layer:
    size: int

    def __post_init__(self):
        self._weights = jnp.zeros(self.size)

    def tree_flatten(self):
        return (self._weights,), self.size

    @classmethod
    def tree_unflatten(cls, size, children):
        layer = cls(size)
        [layer._weights] = children
        return layer


def test_a_dataclass_that_flattens_itself_may_have_private_children():
    check_laws([Layer(2), jax.tree.map(lambda weights: weights + 1, Layer(2))])


def test_only_at_lets_a_tolerance_reach_a_static_field_of_a_registered_dataclass():
    @dataclasses.dataclass
    class Norm:
        scale: object
        eps: float

    def norms():
        return Norm(jnp.ones(2), 1e-12), Norm(jnp.ones(2) + 1e-4, 1e-4)

    unregistered = eqreg.fingerprint(norms()[0], registry=eqreg.Registry())
    jax.tree_util.register_dataclass(Norm, data_fields=["scale"], meta_fields=["eps"])
    registry, (a, b) = eqreg.Registry(), norms()
    assert findings(a, b, atol=1e-3, registry=registry) == [("eps", "value")]
    assert verdict(a, b, atol=1e-3, at={"eps": {"atol": 1e-3}}, registry=registry)
    assert eqreg.fingerprint(a, registry=registry) == unregistered


def test_a_setting_that_a_registration_leaves_out_is_data():
    @jax.tree_util.register_pytree_node_class
    class Priorities(list):
        def __init__(self, items, alpha=0.6):
            super().__init__(items)
            self.alpha = alpha

        def tree_flatten(self):
            return tuple(self), None

        @classmethod
        def tree_unflatten(cls, _, items):
            return cls(items)

    @jax.tree_util.register_pytree_node_class
    class Scaled:
        __hash__ = None

        def __init__(self, items, alpha=0.6):
            self.items, self.alpha = items, alpha

        def __eq__(self, other):
            return vars(self) == vars(other)

        def tree_flatten(self):
            return self.items, None

        @classmethod
        def tree_unflatten(cls, _, items):
            return cls(items)

    for cls in (Priorities, Scaled):
        assert verdict(cls([1]), cls([1]))
        assert not verdict(cls([1]), cls([1], alpha=0.5), atol=1)
