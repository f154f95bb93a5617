"""Risks of Bayes rules, against formulas and brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeskit as bk


def normal(prior, sigma=1.0):
    return bk.normal_normal(mean=0, n=1, sigma=sigma, prior=prior)


def test_the_flat_prior_on_sixteen_trials():
    found = bk.risk(bk.patty_tasting(13, 16))
    assert_allclose([found.bayes, found.worst], [1 / 108, 1 / 81])
    assert_allclose([found.estimate, found.posterior], stats.beta(14, 4).stats())
    assert "0.009259 on average" in repr(found)


@pytest.mark.parametrize("trials", [1, 16, 1000, 10**9])
def test_the_minimax_rule_has_constant_risk(trials):
    model = bk.coin_bias(trials, 0)
    prior = bk.minimax_prior(model)
    assert prior == bk.Beta(trials**0.5 / 2, trials**0.5 / 2)
    found = bk.risk(model.with_priors(theta=prior))
    values = [*found.frequentist([0, 1e-9, 0.3, 1]), found.bayes, found.worst]
    assert_allclose(values, 0.25 / (1 + trials**0.5) ** 2, rtol=1e-6)


def test_a_u_shaped_prior():
    a, n = 0.01, 16
    found = bk.risk(bk.coin_bias(8, 8, bk.Beta(a, a)))
    assert found.bayes == pytest.approx(a / 2 / (2 * a + 1) / (2 * a + n))
    assert found.worst == pytest.approx(n / 4 / (2 * a + n) ** 2)


@pytest.mark.parametrize("trials", [0, 16, 500])
def test_absolute_loss_by_enumeration(trials):
    counts, theta = np.arange(trials + 1), np.linspace(0, 1, 4001)
    medians = stats.beta.median(2 + counts, 5 + trials - counts)
    masses = stats.binom.pmf(counts, trials, theta[:, None])
    curve = (masses * np.abs(theta[:, None] - medians)).sum(1)
    found = bk.risk(bk.coin_bias(0, trials, "Beta(2, 5)"), "absolute")
    assert_allclose(found.frequentist(theta[::200]), curve[::200], rtol=1e-6)
    assert found.bayes == pytest.approx(curve @ stats.beta.pdf(theta, 2, 5) / 4000, rel=1e-4)
    assert found.worst == pytest.approx(curve.max(), rel=1e-3)


def test_a_rule_that_switches_between_components():
    counts, weights, shapes = np.arange(2001), [0.3, 0.7], [(200, 800), (600, 400)]
    pairs = zip(weights, shapes, strict=True)
    logs = np.array([np.log(w) + stats.betabinom.logpmf(counts, 2000, *s) for w, s in pairs])
    shares = np.exp(logs - np.logaddexp(*logs))
    means = (shares * [(a + counts) / 3000 for a, _ in shapes]).sum(0)
    theta = np.linspace(0, 1, 41)[:, None]
    curve = (stats.binom.pmf(counts, 2000, theta) * (means - theta) ** 2).sum(1)
    found = bk.risk(bk.coin_bias(0, 2000, "0.3*Beta(200, 800) + 0.7*Beta(600, 400)"))
    assert_allclose(found.frequentist(theta[:, 0]), curve, rtol=1e-5)


def test_a_loss_of_ones_own():
    def loss(truth, action):
        return 3 * (truth - action) if truth > action else action - truth

    counts = np.arange(5)
    losses = [loss(0.3, action) for action in stats.beta.ppf(0.75, 1 + counts, 5 - counts)]
    found = bk.risk(bk.coin_bias(1, 3), loss).frequentist(0.3)
    assert found == pytest.approx(stats.binom.pmf(counts, 4, 0.3) @ losses, rel=1e-5)
    drugs = bk.risk(bk.drug_testing(15, 100, "Beta(3.4, 23)"), loss)
    assert round(drugs.estimate, 5) == 0.16561


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_a_normal_prior(scale):
    found = bk.risk(normal(bk.Normal(0, 2 * scale), scale))
    theta = np.array([0, 1, 100.0])
    assert_allclose(found.frequentist(scale * theta) / scale**2, 0.64 + 0.04 * theta**2)
    assert_allclose([found.bayes, found.posterior], 0.8 * scale**2)
    assert found.worst == np.inf


def test_the_sample_mean_is_minimax():
    model = bk.normal_normal(mean=1e6, n=4, sigma=2, prior="Normal(0, 1)")
    found = bk.risk(model.with_priors(theta=bk.minimax_prior(model)), "absolute")
    assert_allclose([found.frequentist(-3), found.worst], (2 / np.pi) ** 0.5, rtol=1e-6)
    with pytest.raises(bk.InputError, match="improper"):
        _ = found.bayes
    assert "on average" not in found.sentence


def test_a_laplace_prior_bounds_the_bias():
    x = np.linspace(-40, 40, 8001)
    above, below = np.exp(-x) * stats.norm.cdf(x - 1), np.exp(x) * stats.norm.cdf(-x - 1)
    rule, density = x - (above - below) / (above + below), np.exp(0.5) * (above + below) / 2
    found = bk.risk(normal("Laplace(0, 1)"))
    assert found.frequentist(2) == pytest.approx(stats.norm.pdf(x, 2) @ (rule - 2) ** 2 / 100)
    assert found.bayes == pytest.approx(1 - density @ (rule - x) ** 2 / 100)  # Brown's identity
    assert found.worst == pytest.approx(2)


def test_a_heavy_tail_is_worst_at_a_middling_distance():
    x, theta = np.linspace(-12, 18, 601), np.linspace(-24, 30, 2701)
    weights = stats.norm.pdf(x[:, None], theta) * stats.t.pdf(theta, 4)
    rule, truths = weights @ theta / weights.sum(1), np.linspace(2, 8, 601)[:, None]
    curve = (stats.norm.pdf(x, truths) * (rule - truths) ** 2).sum(1) / 20
    assert bk.risk(normal("StudentT(4, 0, 1)")).worst == pytest.approx(curve.max(), rel=1e-5)


@pytest.mark.parametrize("prior", ["Uniform(-1, 1)", "Exponential(1)", "Normal(0, 1e9)"])
def test_unbounded_bias(prior):
    assert bk.risk(normal(prior)).worst == np.inf


def test_hyperpriors_are_integrated_out():
    found = bk.risk(normal("Normal(Normal(0, 0.6), 0.8)"))
    assert found.frequentist(2) == pytest.approx(1.25, rel=1e-5)
    with pytest.raises(bk.InputError, match="far tails"):
        _ = found.worst


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bk.risk(bk.poisson_rate(3, 2)), "no upper limit"),
        (lambda: bk.risk(bk.coin_bias(9, 3, stop="tails")), "no upper limit"),
        (lambda: bk.risk(bk.cauchy_location([1, 2])), "one number"),
        (lambda: bk.risk(bk.normal_normal([1, 2, 4], "jeffreys")), "theta and sigma"),
        (lambda: bk.risk(bk.coin_bias(1, 1), "square"), "Did you mean 'squared'"),
        (lambda: bk.risk(bk.coin_bias(1, 1), abs), "truth, action"),
        (lambda: bk.risk(bk.coin_bias(1, 1)).frequentist(50), "between 0 and 1"),
        (lambda: bk.risk(bk.coin_bias(1, 1, "Power(-1, -1)")).frequentist(0.5), "outcome of 0"),
        (lambda: bk.minimax_prior(bk.drug_testing(1, 9, sensitivity=0.9)), "perfect test"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(bk.InputError, match=message):
        call()
