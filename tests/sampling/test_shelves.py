"""Likelihoods that level off under a wide prior, against quadrature."""

import numpy as np
import pymc as pm
import pytest
from arviz_base import from_dict
from oracles import Grid, assert_evidence, assert_mean, even, sampled
from scipy import stats
from scipy.special import expit, log_expit

import bayeskit as bk

normal = stats.norm.logpdf


def zero_inflated(sd=21):
    rng = np.random.default_rng(1)
    y = (1 - rng.binomial(1, 0.2, 365)) * rng.poisson(1, 365)
    with pm.Model() as model:
        a, b = pm.Normal("a", 0, sd), pm.Normal("b", 1, 0.5)
        pm.ZeroInflatedPoisson("y", 1 - pm.math.invlogit(a), pm.math.exp(b), observed=y)

    def log_joint(a, b):
        zeros = (y == 0).sum() * np.log(expit(a) + expit(-a) * np.exp(-np.exp(b)))
        rest = sum(log_expit(-a) + stats.poisson.logpmf(count, np.exp(b)) for count in y[y > 0])
        return normal(a, 0, sd) + normal(b, 1, 0.5) + zeros + rest

    return model, Grid(log_joint, a=even(-6 * sd, 2, 2000), b=even(-0.7, 0.6, 60))


def dispersion():
    y = np.random.default_rng(3).negative_binomial(8, 8 / 13, 100)
    with pm.Model() as model:
        a, b = pm.Normal("a", 0, 10), pm.Normal("b", 0, 5)
        pm.NegativeBinomial("y", mu=pm.math.exp(b), alpha=pm.math.exp(a), observed=y)

    def log_joint(a, b):
        alpha = np.exp(np.minimum(a, 18))
        terms = (stats.nbinom.logpmf(count, alpha, alpha / (alpha + np.exp(b))) for count in y)
        return normal(a, 0, 10) + normal(b, 0, 5) + sum(terms)

    return model, Grid(log_joint, a=even(-2, 55, 600), b=even(1.2, 2, 30))


def degrees_of_freedom():
    y = np.random.default_rng(2).standard_t(4, 120)
    with pm.Model() as model:
        a, b = pm.Normal("a", 0, 5), pm.Normal("b", 0, 2)
        pm.StudentT("y", nu=pm.math.exp(a), sigma=pm.math.exp(b), observed=y)

    def log_joint(a, b):
        terms = (stats.t.logpdf(value, np.exp(np.minimum(a, 18)), 0, np.exp(b)) for value in y)
        return normal(a, 0, 5) + normal(b, 0, 2) + sum(terms)

    return model, Grid(log_joint, a=even(-1, 28, 400), b=even(-0.8, 0.8, 40))


def group_scale():
    y = 2.1 * stats.norm.ppf((np.arange(12) + 0.5) / 12)
    with pm.Model() as model:
        effects = pm.Normal(
            "effects", pm.Normal("b", 0, 5), pm.math.exp(pm.Normal("a", 0, 10)), shape=12
        )
        pm.Normal("y", effects, 1, observed=y)

    def log_joint(a, b):
        terms = (normal(value, b, np.hypot(1, np.exp(a))) for value in y)
        return normal(a, 0, 10) + normal(b, 0, 5) + sum(terms)

    return model, Grid(log_joint, a=even(-55, 4, 800), b=even(-6, 6, 80))


def ed50():
    doses = np.array([0, 1, 2, 4, 8, 16.0])
    y = doses / (doses + 1.2)
    with pm.Model() as model:
        a, b = pm.Normal("a", 0, 10), pm.Normal("b", 0, 10)
        pm.Normal("y", b * doses / (doses + pm.math.exp(a)), 0.1, observed=y)

    def log_joint(a, b):
        means = (b * dose / (dose + np.exp(a)) for dose in doses)
        return normal(a, 0, 10) + normal(b, 0, 10) + sum(map(normal, y, means, [0.1] * len(y)))

    return model, Grid(log_joint, a=even(-55, 5, 800), b=even(0, 4, 200))


def separation():
    x = np.linspace(-2, 2, 20)
    with pm.Model() as model:
        a, b = pm.Normal("a", 0, 25), pm.Normal("b", 0, 25)
        pm.Bernoulli("y", logit_p=b + a * x, observed=x > 0)

    def log_joint(a, b):
        terms = (log_expit(np.sign(value) * (b + a * value)) for value in x)
        return normal(a, 0, 25) + normal(b, 0, 25) + sum(terms)

    return model, Grid(log_joint, a=even(-5, 150), b=even(-30, 30))


def test_the_shelf_of_a_zero_inflated_poisson_is_sampled_on_every_seed():
    model = bk.from_pymc(zero_inflated()[0])
    for seed in range(6):
        a = sampled(model, seed)["a"]
        assert abs(a.prob(below=-5) - 0.017) < 4 * a.prob_mcse(below=-5)
        assert abs(a.sd() - 2.85) < 4 * a.sd_mcse()


@pytest.mark.parametrize("case", [dispersion, degrees_of_freedom, group_scale, ed50, separation])
def test_other_shelves_are_sampled(case):
    model, grid = case()
    fit = sampled(bk.from_pymc(model))
    assert_mean(fit, "a", grid.mean("a"))
    assert abs(fit["a"].sd() - grid.sd("a")) < 4 * fit["a"].sd_mcse()
    assert_evidence(fit, grid.log_evidence)


@pytest.mark.parametrize("sd", [21, 5])  # 1.7% and 0.2% lie on the shelf
def test_a_trace_is_accepted_only_with_its_shelf(sd):
    model, grid = zero_inflated(sd)
    (a, b), rng = (grid.places[name].ravel() for name in "ab"), np.random.default_rng(0)

    def trace(weights):
        cells = rng.choice(weights.size, (4, 1000), p=weights.ravel() / weights.sum())
        rows, columns = np.unravel_index(cells, weights.shape)
        within = rng.uniform(-0.5, 0.5, (2, 4, 1000))
        draws = {
            "a": a[rows] + within[0] * (a[1] - a[0]),
            "b": b[columns] + within[1] * (b[1] - b[0]),
        }
        return from_dict({"posterior": draws})

    assert bk.from_trace(model, trace(grid.weights), seed=1).diagnostics.ok
    with pytest.raises(bk.InferenceError, match="miss a mode or a shelf"):
        bk.from_trace(model, trace(grid.weights * (a[:, None] > -4)), seed=1)
