"""PyMC and ArviZ must take ``fit.trace`` as they would take one of their own."""

import pickle

import arviz as az
import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from factories.factory_examples import EXAMPLES, every_example
from numpy.testing import assert_allclose
from oracles import SCHOOLS
from scipy import stats

import bayeskit as bk

pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter")


def predicted(fit):
    """One row for each draw. A free variable that the trace lacks would come from its prior."""
    model = fit.model.to_pymc()
    assert {variable.name for variable in model.free_RVs} <= set(fit.trace.posterior)
    options = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    found = pm.sample_posterior_predictive(fit.trace, model=model, random_seed=1, **options)
    (values,) = found.posterior_predictive.data_vars.values()
    return values.values.reshape(-1, *values.shape[2:])


def assert_noise(residuals):
    """Given each draw, they are independent and standard normal."""
    assert stats.kstest(np.ravel(residuals), "norm").pvalue > 1e-4


def flat(fit, name):
    values = fit.trace.posterior[name].values
    return values.reshape(-1, *values.shape[2:])


def test_predictions_keep_each_schools_effect():
    y, se = np.multiply(SCHOOLS[0], 5), SCHOOLS[1]
    fit = bk.fit(bk.hierarchical_normal(y, se, "Normal(0, 50)", "HalfCauchy(25)"), seed=1)
    assert_noise((predicted(fit) - flat(fit, "theta")) / se)


@pytest.mark.parametrize("factory", [bk.hierarchical_binomial, bk.hierarchical_beta_binomial])
def test_predictions_keep_each_groups_rate(factory):
    fit = bk.fit(factory([100, 500, 900], [1000] * 3), seed=1)
    assert_allclose(predicted(fit).mean(0), 1000 * flat(fit, "theta").mean(0), atol=4 * 16 / 60)


def test_predictions_from_bambi_keep_its_centring():
    x = np.random.default_rng(0).normal(50, 2, 30)
    frame = pd.DataFrame({"x": x, "y": 3 + 2 * x + np.random.default_rng(1).normal(size=30)})
    fit = bk.fit(bk.from_pymc(bambi.Model("y ~ x", frame)), seed=1)
    means = flat(fit, "Intercept")[:, None] + np.outer(flat(fit, "x"), x)
    assert_noise((predicted(fit) - means) / flat(fit, "sigma")[:, None])


def test_predictions_with_a_prior_for_each_element():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b", 0, [10, 20, 30], shape=3), 1, observed=[-20, 0, 20])
    swaps = {"b[0]": "Cauchy(0, 5)", "b[1]": 2.0}
    fit = bk.fit(bk.from_pymc(model).with_priors(**swaps), seed=1)
    assert_noise(predicted(fit) - flat(fit, "b"))


@every_example
def test_the_log_densities_are_scipys_and_arviz_takes_them(example):
    model, terms = EXAMPLES[example]
    fit = bk.fit(model, seed=1)
    trace = pickle.loads(pickle.dumps(fit.trace))
    values = {name: float(trace.posterior[name][1, 7]) for name in model.priors}
    (pointwise,) = trace.log_likelihood.data_vars.values()
    assert_allclose(pointwise[1, 7], terms(**values), atol=1e-4)
    for name, prior in model.priors.items():
        assert_allclose(trace.log_prior[name][1, 7], prior.logpdf(values[name]), atol=1e-8)
    assert np.isfinite(az.loo(trace).elpd)
    light = [name for name in model.priors if model.moments(name) > 2]  # else we rank the draws
    theirs, ours = az.psense_summary(trace, var_names=light), bk.power_scale(fit)
    for column in ("prior", "likelihood"):
        assert_allclose(theirs[column], ours.loc[theirs.index, column], atol=0.01)
    (observed,) = model.likelihood.observed.values()
    assert predicted(fit).shape[1:] == np.shape(observed.values)


def test_leave_one_out_matches_the_formula_for_a_users_model():
    y = np.random.default_rng(0).normal(1, 1, 20)
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("m"), 1, observed=y)
    trace = bk.fit(bk.from_pymc(model), seed=1).trace
    exact = stats.norm.logpdf(y, (y.sum() - y) / 19, (20 / 19) ** 0.5).sum()
    assert az.loo(trace).elpd == pytest.approx(exact, abs=0.15)
    assert az.psense_summary(trace).loc["m", "prior"] < 1e-3


def test_the_log_likelihood_is_computed_only_when_read():
    trace = bk.fit(bk.normal_normal(np.arange(10**6) % 7, sigma=2), seed=1).trace
    assert trace.log_likelihood["y"].shape == (4, 1000, 10**6)  # 32 GB
