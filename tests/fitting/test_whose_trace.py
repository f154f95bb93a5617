"""Telling a model's own trace from another prior's, however it was sampled."""

import numpy as np
import pymc as pm
import pytest
from arviz_base import from_dict
from pymc.model.transform.optimization import freeze_dims_and_data

import bayeskit as bk

Y = np.random.default_rng(0).normal(0.5, 1, 30).clip(-3, 3)
OPTIONS = {"chains": 2, "cores": 1, "tune": 400, "random_seed": 1, "progressbar": False}


def angle(centre):
    with pm.Model() as model:
        pm.VonMises("y", pm.VonMises("mu", centre, 1), 2, observed=Y)
    return model


def line(centre, **noise):
    with pm.Model() as model:
        mean = pm.Normal("mu", centre, 0.3) * pm.Data("x", np.ones(len(Y)))
        pm.Normal("y", mean, pm.HalfNormal("noise", 2, **noise), observed=Y)
    return model


def untransformed(centre):
    return line(centre, default_transform=None)


def frozen(centre):
    return freeze_dims_and_data(line(centre))


@pytest.mark.parametrize("build", [angle, untransformed, frozen, line])
def test_a_trace_is_accepted_by_its_own_model_alone(build):
    with build(0) as model:
        steps = {"step": [pm.NUTS([model.mu]), pm.Slice([model.noise])]} if build is line else {}
        trace = pm.sample(1500, **steps, **OPTIONS)
    for given in (model, bk.from_pymc(model)):
        assert bk.from_trace(given, trace, seed=1).diagnostics.ok
    with pytest.raises(bk.InputError, match="other priors"):
        bk.from_trace(build(0.5), trace, seed=1)


def test_another_prior_is_noticed_among_100_000_rows():
    y = np.random.default_rng(0).normal(1, 30, 100_000)

    def biased(centre):
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("effect", 0, 10) + pm.Normal("bias", centre), 30, observed=y)
        return model

    # The posterior is normal, so independent draws stand in for a long run of a sampler.
    error = 30 / len(y) ** 0.5
    covariance = np.linalg.inv(np.diag([0.01, 1]) + error**-2)
    mean = covariance.sum(1) * y.mean() / error**2
    effect, bias = np.random.default_rng(1).multivariate_normal(mean, covariance, (400, 2)).T
    priors = -((effect / 10) ** 2 + bias**2) / 2 - np.log(20 * np.pi)
    squares = y.var() + (y.mean() - effect - bias) ** 2
    lp = priors - len(y) * (squares / 1800 + np.log(30 * (2 * np.pi) ** 0.5))
    groups = {"posterior": {"effect": effect, "bias": bias}, "sample_stats": {"lp": lp}}
    trace = from_dict(groups, attrs={"/": {"inference_library": "pymc"}})

    assert bk.from_trace(biased(0), trace, seed=1).diagnostics.ok
    for centre in (0.5, 0.02):
        with pytest.raises(bk.InputError, match="log density"):
            bk.from_trace(biased(centre), trace, seed=1)
    with pytest.raises(bk.InputError, match="other priors or data"):
        bk.from_trace(biased(0.5), from_dict({"posterior": groups["posterior"]}), seed=1)
