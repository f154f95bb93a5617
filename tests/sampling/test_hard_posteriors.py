"""Separated modes, boundaries and extreme scales, under default settings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import CLUSTERS, TWO_BETAS, assert_mean, assert_moments, sampled
from scipy import stats

import bayeskit as bk


def both(model):
    return sampled(model), bk.fit(model, method="exact")


def test_a_mixture_is_weighted_by_the_evidence():
    drawn, exact = both(bk.coin_bias(6, 4, TWO_BETAS))
    assert_mean(drawn, "theta", 0.76196)
    assert_allclose(exact["theta"].mean(), 0.76196, atol=5e-6)
    for fit in (drawn, exact):
        weights = fit.component_weights("theta")
        assert list(weights.index) == ["Beta(200, 800)", "Beta(800, 200)"]
        assert_allclose(weights, [[0.5, 0.06069], [0.5, 0.93931]], atol=5e-6)


def test_a_mixture_of_normals():
    drawn, exact = both(bk.normal_normal([0.5], 2, "0.5*Normal(-5, 0.5) + 0.5*Normal(5, 0.5)"))
    assert_mean(drawn, "theta", 2.51706)
    assert_mean(drawn, "theta", 0.76431, lambda x: x > 0)
    assert_allclose([exact["theta"].mean(), exact["theta"].prob(0)], [2.51706, 0.76431], atol=5e-6)


def test_a_weightless_component_changes_nothing():
    drawn, exact = both(bk.coin_bias(6, 4, bk.Mixture(["Beta(5, 15)", "Beta(1, 1)"], [1, 0])))
    assert exact["theta"].as_prior() == bk.Beta(11, 19)
    assert_mean(drawn, "theta", 11 / 30)
    assert drawn.component_weights()["posterior"].tolist() == [1, 0]


def test_cauchy_clusters_are_weighted_by_their_mass():
    drawn, exact = both(bk.cauchy_location(CLUSTERS))
    assert_mean(drawn, "theta", 0.541, lambda x: x > 0)
    assert_allclose(exact["theta"].prob(above=0), 0.541, atol=5e-4)


@pytest.mark.parametrize(
    ("model", "prob", "intervals", "digits"),
    [
        (bk.coin_bias(5, 5, TWO_BETAS), 0.95, [(0.1784, 0.2279), (0.7721, 0.8216)], 4),
        (bk.cauchy_location(CLUSTERS), 0.95, [(-11.02, -8.51), (8.65, 11.15)], 2),
        (bk.cauchy_location([-5, 5]), 0.8, [(-6.618, -2.051), (2.051, 6.618)], 3),
    ],
)
def test_an_hpd_set_skips_the_empty_middle(model, prob, intervals, digits):
    drawn, exact = both(model)
    for fit in (drawn, exact):
        assert_allclose(fit["theta"].hpd(prob), intervals, atol=0.51 * 10**-digits)
    (a, b), (c, d) = intervals
    assert_mean(drawn, "theta", prob, lambda x: ((a < x) & (x < b)) | ((c < x) & (x < d)))


def test_every_far_cluster_is_found():
    drawn, exact = both(bk.cauchy_location([0, 100, 200, 300, 400, 500], scale=0.01))
    # Each peak's mass is the product of the other points' tails, 1 / distance².
    masses = np.array([1 / 120, 1 / 24, 1 / 12, 1 / 12, 1 / 24, 1 / 120]) ** 2
    for place, mass in zip(range(0, 600, 100), masses / masses.sum(), strict=True):
        assert_allclose(exact["theta"].prob(place - 50, place + 50), mass, rtol=0.01)
        assert_mean(drawn, "theta", mass, lambda x, place=place: abs(x - place) < 50)


@pytest.mark.parametrize(
    ("heads", "tails", "shape", "mean"),
    [(0, 10, 0.01, 0.000998), (10, 0, 0.01, 0.999002), (10, 0, 0.1, 0.990196)],
)
def test_u_shaped_priors_with_one_sided_data(heads, tails, shape, mean):
    drawn, exact = both(bk.coin_bias(heads, tails, bk.Beta(shape, shape)))
    assert_allclose(exact["theta"].mean(), mean, atol=5e-7)
    assert_mean(drawn, "theta", mean)
    assert drawn.diagnostics.divergences == 0
    assert drawn["theta"].prob(above=0, below=1) == exact["theta"].prob(above=0, below=1) == 1


def test_a_billion_flips():
    drawn, exact = both(bk.coin_bias(150_000_000, 850_000_000))
    assert_allclose(exact["theta"].sd(), 1.129e-5, atol=5e-9)
    assert_moments(drawn, "theta", 0.15, 1.129e-5)
    for fit in (drawn, exact):
        (row,) = (line for line in repr(fit).splitlines() if line.startswith("theta  "))
        *_, low, high = row.split()
        assert 0.1499 < float(low) < 0.15 < float(high) < 0.1501


def test_precise_data_far_from_zero():
    noise = np.random.default_rng(0).normal(0, 0.01, 20)
    fit = sampled(bk.normal_normal(1e8 + noise, "HalfNormal(10)", "Normal(0, 1e9)"))
    # Both priors are level here, so the variance is inverse gamma.
    variance = stats.invgamma(9, scale=10 * noise.var())
    assert_mean(fit, "sigma", variance.mean(), np.square)
    assert_mean(fit, "theta", noise.mean(), lambda x: x - 1e8)


def test_evidence_far_in_the_tail():
    for fit in both(bk.normal_normal([20], 0.5, "Normal(0, 0.5)")):
        assert_allclose(fit.log_evidence, -400.572, atol=5e-4)
        assert fit.log_evidence_error == 0


@pytest.mark.parametrize(
    "model",
    [
        bk.coin_bias(0, 0, "0.3*Beta(2, 8) + 0.7*Beta(30, 3)"),
        bk.normal_normal([], 1, "Normal(3, 2)"),
        bk.poisson_rate(0, 0, "Gamma(3, 2)"),
        bk.cauchy_location([], "Normal(3, 2)"),
    ],
)
def test_no_data_return_the_prior(model):
    prior, levels = model.priors["theta"], [0.01, 0.2, 0.9]
    drawn, exact = both(model)
    assert_allclose(exact["theta"].quantile(levels), prior.quantile(levels), rtol=1e-6)
    assert_moments(drawn, "theta", prior.mean(), prior.sd())
    assert_allclose(exact.log_evidence, 0, atol=1e-7)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_clusters_stay_apart_at_any_scale_under_a_uniform_prior(unit):
    y, scale = unit * np.array(CLUSTERS), bk.LogNormal(np.log(unit), 1e-3)
    fit = sampled(bk.cauchy_location(y, bk.Uniform(-1e6 * unit, 1e6 * unit), scale))
    assert_mean(fit, "theta", 0.541, lambda x: x > 0)


def test_a_ratio_that_spans_hundreds_of_decades_can_be_printed():
    fit = sampled(bk.two_proportions((0, 10), (10, 10), "Beta(0.01, 0.01)", "Beta(0.01, 0.01)"))
    assert "undefined" in repr(fit)
