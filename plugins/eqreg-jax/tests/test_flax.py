import copy

import pytest

import eqreg
from eqreg.testing import check_laws
from tests.support import findings, verdict

jax = pytest.importorskip("jax")
jnp = jax.numpy
nnx = pytest.importorskip("flax.nnx")
optax = pytest.importorskip("optax")


def network(seed=0, rate=0.5, activation=nnx.relu):
    rngs = nnx.Rngs(seed)
    return nnx.Sequential(nnx.Linear(2, 3, rngs=rngs), activation, nnx.Dropout(rate, rngs=rngs))


def copied(value):
    """A deep copy of a variable alone is a copy of its array."""
    is_module = isinstance(value, nnx.Pytree)
    return copy.deepcopy(value) if is_module else jax.tree.map(copy.deepcopy, value)


def test_modules_variables_and_states_keep_the_laws():
    evaluating, used = network(), network()
    evaluating.eval()
    used(jnp.ones(2))
    check_laws(
        [
            network(),
            network(seed=1),
            network(rate=0.25),
            network(activation=nnx.gelu),
            evaluating,
            used,
            nnx.state(network()),
            nnx.state(used),
            nnx.Rngs(0),
            nnx.Rngs(1),
            nnx.Param(jnp.ones(2)),
            nnx.Param(jnp.ones(2), unit="m"),
            nnx.BatchStat(jnp.ones(2)),
            nnx.Dict(a=nnx.Param(1.0)),
            nnx.List([nnx.Param(1.0)]),
        ],
        plugin="jax",
        copy=copied,
    )


def test_a_module_built_twice_is_equal_and_has_a_fingerprint():
    def attention():
        return nnx.MultiHeadAttention(1, 2, decode=False, rngs=nnx.Rngs(0))

    def cell():
        return nnx.GRUCell(2, 2, rngs=nnx.Rngs(0))

    for make in (network, attention, cell):
        assert verdict(make(), make())
        assert eqreg.fingerprint(make()) == eqreg.fingerprint(nnx.merge(*nnx.split(make())))


def test_a_state_is_its_weights_and_keys():
    assert verdict(nnx.state(network(3)), nnx.state(network(3)))
    a, b = (nnx.state(nnx.Dropout(0.5, rngs=nnx.Rngs(seed))) for seed in (3, 4))
    assert findings(a, b) == [("rngs.key.value", "meta")]


def test_at_reaches_a_setting(tmp_path):
    a, b = nnx.Dropout(1e-5), nnx.Dropout(1e-4)
    eqreg.save(a, tmp_path / "a.eqreg")
    for left in (a, eqreg.load(tmp_path / "a.eqreg")):
        assert verdict(left, b, at={"rate": {"atol": 1e-3}})
        assert not verdict(left, b, at={"rate": {"atol": 1e-6}}, atol=1)


def test_a_tolerance_reaches_weights_and_no_setting():
    moved = network()
    moved.layers[0].kernel[...] += 0.25
    assert findings(network(), moved) == [("layers[0].kernel.value", "value")]
    assert verdict(network(), moved, atol=0.3)
    assert findings(network(), network(rate=0.25), atol=0.3) == [("layers[2].rate", "meta")]
    assert not verdict(network(activation=lambda x: x), network(activation=lambda x: -x))
    straight_through = jax.custom_jvp(nnx.relu.fun)
    straight_through.defjvps(lambda tangent, output, x: tangent)
    assert not verdict(network(), network(activation=straight_through))
    assert not verdict(nnx.Param(1.0), nnx.BatchStat(1.0), check_types=False)


OPTIMIZERS = [
    lambda: optax.adam(0.1),
    lambda: optax.adam(0.2),
    lambda: optax.adam(0.1, eps=1e-9),
    lambda: optax.adamw(0.1),
    lambda: optax.sgd(0.1),
    lambda: optax.sgd(optax.linear_schedule(0.1, 0.0, 10)),
    lambda: optax.sgd(optax.linear_schedule(0.1, 0.0, 20)),
    lambda: optax.chain(optax.clip(1.0), optax.sgd(0.1)),
    lambda: optax.chain(optax.sgd(0.1), optax.clip(1.0)),
]


def test_an_optimizer_is_how_it_was_built():
    check_laws([make() for make in OPTIMIZERS])
    for make in OPTIMIZERS:
        assert verdict(make(), make())
        assert eqreg.fingerprint(make()) == eqreg.fingerprint(make())
    assert not verdict(optax.adam(0.1), optax.adam(0.2), atol=1)
    assert not verdict(optax.sgd(lambda step: 1), optax.sgd(lambda step: 2))
    a, b = (nnx.Optimizer(network(), optax.adam(0.1), wrt=nnx.Param) for _ in range(2))
    assert verdict(a, b)


def test_a_train_state():
    from flax import linen
    from flax.training.train_state import TrainState

    def state(rate=0.1):
        model = linen.Dense(2)
        params = model.init(jax.random.key(0), jnp.ones(2))
        return TrainState.create(apply_fn=model.apply, params=params, tx=optax.adam(rate))

    assert verdict(state(), state())
    assert not verdict(state(), state(0.2))
    stepped = state().apply_gradients(grads=jax.tree.map(jnp.ones_like, state().params))
    paths = [path for path, _ in findings(state(), stepped)]
    assert {"step", "params.params.kernel", "opt_state[0].mu.params.bias"} <= set(paths)
    moments = stepped.opt_state
    core = eqreg.Registry(plugins=False)
    assert eqreg.fingerprint(moments) == eqreg.fingerprint(moments, registry=core)


def test_equinox_modules():
    eqx = pytest.importorskip("equinox")

    def mlp(seed=0, **settings):
        return eqx.nn.MLP(2, 2, 2, 1, key=jax.random.key(seed), **settings)

    assert verdict(mlp(), copy.deepcopy(mlp()))
    assert findings(mlp(), mlp(1))[0] == ("layers[0].weight", "value")
    assert not verdict(mlp(), mlp(activation=jax.nn.gelu))
    assert not verdict(eqx.nn.LayerNorm(2), eqx.nn.LayerNorm(2, eps=0.1))
    assert eqreg.fingerprint(eqx.nn.LayerNorm(2)) == "v1:7e0f3646c15caf382792d9b28baeffb1"


def test_a_chex_dataclass_is_reported_once():
    chex = pytest.importorskip("chex")

    @chex.dataclass
    class Step:
        reward: object

    assert findings(Step(reward=jnp.ones(2)), Step(reward=jnp.zeros(2))) == [("reward", "value")]


def test_accumulating_optimizers_are_their_settings():
    def made(rate=0.1, every=2):
        return optax.MultiSteps(optax.sgd(rate), every)

    assert verdict(made(), made())
    assert verdict(made().gradient_transformation(), made().gradient_transformation())
    assert not verdict(made(), made(rate=0.2), atol=5)
    assert not verdict(made(), made(every=3), atol=5)


def test_lists_and_dicts_keep_their_released_fingerprints():
    assert eqreg.fingerprint(nnx.List([1])).startswith("v1:3e0cee44ab3639c2")
    assert eqreg.fingerprint(nnx.Dict(a=1)).startswith("v1:4ff6a0792629f582")


def test_a_linen_module_that_has_run_equals_its_twin():
    from flax import linen

    used, x = linen.LayerNorm(), jnp.ones((1, 2))
    variables = used.init(jax.random.key(0), x)
    used.apply(variables, x)
    assert verdict(used, linen.LayerNorm())
    assert eqreg.fingerprint(used) == eqreg.fingerprint(linen.LayerNorm())
    assert findings(used, linen.LayerNorm(epsilon=1e-5), atol=1e-3) == [("epsilon", "value")]
    shifted = jax.tree.map(lambda each: each + 1, variables)
    assert verdict(used.bind(variables), used.bind(variables))
    assert not verdict(used.bind(variables), used.bind(shifted))
