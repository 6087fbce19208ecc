import copy
import pickle

import pytest
import torch
from torch import distributions as d
from torch.distributions.utils import lazy_property

import eqreg
from tests.support import findings, verdict


def pair(x):
    return torch.tensor([0.25, x])


def normal(x=1.0):
    return d.Normal(torch.zeros(2), pair(x))


def transformed(*transforms):
    return d.TransformedDistribution(normal(), list(transforms))


MAKERS = {
    "normal": normal,
    "logits": lambda x: d.Categorical(logits=pair(x)),
    "probs": lambda x: d.Categorical(probs=pair(x)),
    "bernoulli": lambda x: d.Bernoulli(probs=pair(x)),
    "one hot": lambda x: d.OneHotCategorical(logits=pair(x)),
    "negative binomial": lambda x: d.NegativeBinomial(3, logits=pair(x)),
    "covariance": lambda x: d.MultivariateNormal(torch.zeros(2), pair(x).diag()),
    "precision": lambda x: d.MultivariateNormal(torch.zeros(2), precision_matrix=pair(x).diag()),
    "low rank": lambda x: d.LowRankMultivariateNormal(pair(0), torch.ones(2, 1), pair(x)),
    "von mises": lambda x: d.VonMises(pair(0), pair(x)),
    "mixture": lambda x: d.MixtureSameFamily(d.Categorical(logits=pair(x)), normal()),
    "independent": lambda x: d.Independent(normal(x), 1),
    "log-normal": lambda x: d.LogNormal(pair(0), pair(x)),
    "gumbel": lambda x: d.Gumbel(pair(0), pair(x)),
    "cached": lambda x: transformed(d.AffineTransform(0, x), d.TanhTransform(cache_size=1)),
    "inverse": lambda x: transformed(d.AffineTransform(0, pair(x)).inv),
    "composed": lambda x: transformed(
        d.ComposeTransform([d.ExpTransform(), d.PowerTransform(pair(x))])
    ),
}


def used(distribution):
    distribution.log_prob(distribution.sample())
    for name in dir(type(distribution)):
        if isinstance(getattr(type(distribution), name), lazy_property):
            getattr(distribution, name)
    return distribution


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_parameters_are_data_and_caches_are_not(make):
    fresh = make(0.5)
    before = pickle.dumps(fresh)
    assert verdict(fresh, used(make(0.5)))
    assert eqreg.fingerprint(fresh) == eqreg.fingerprint(used(make(0.5)))
    assert not verdict(fresh, used(make(0.5001)))
    assert verdict(fresh, used(make(0.5001)), atol=0.01)
    assert pickle.dumps(fresh) == before


def test_a_difference_names_the_parameter_once():
    a, b = (used(MAKERS["logits"](x)) for x in (1, 2))
    assert findings(a, b) == [("logits", "value")]


def test_an_overwritten_lazy_attribute_is_data():
    masked = d.Categorical(logits=pair(1))
    masked.probs = torch.tensor([0.0, 1.0])
    assert findings(masked, used(d.Categorical(logits=pair(1)))) == [("probs", "extra")]


def test_transforms_differ_by_class_and_direction():
    assert verdict(d.ExpTransform(), d.ExpTransform())
    assert not verdict(d.ExpTransform(), d.TanhTransform(), check_types=False)
    assert not verdict(d.ExpTransform().inv, d.TanhTransform().inv)


def test_validation_is_a_private_switch():
    unchecked = d.Normal(torch.zeros(2), pair(1.0), validate_args=False)
    assert verdict(normal(), unchecked)
    assert not verdict(normal(), unchecked, check_private=True)


def test_what_a_subclass_adds_is_data():
    class Tempered(d.Normal):
        __slots__ = ("heat",)

    a = Tempered(0.0, 1.0)
    a.heat = a._floor = 1
    b = copy.deepcopy(a)
    b.heat = b._floor = 2
    assert findings(a, b) == [("_floor", "value"), ("heat", "value")]
