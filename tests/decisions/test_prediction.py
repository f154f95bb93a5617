"""Predictions, against closed forms and brute-force quadrature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeskit as bk


def predict(model, *args, **kwargs):
    return bk.predict(bk.fit(model, method="exact", seed=1), *args, **kwargs)


@pytest.mark.parametrize("method", ["exact", "nuts"])
def test_the_next_fifty_workers(method):
    fit = bk.fit(bk.drug_testing(15, 100, "Beta(3.4, 23)"), method, seed=1)
    found = bk.predict(fit, n=50)
    values = [found.mean(), found.sd(), found.prob(above=9)]
    assert_allclose(values, [7.27848, 2.93443, 0.21568], atol=5e-6)
    assert (found.interval(), found.mcse()) == ((2, 14), 0)


@pytest.mark.parametrize(
    ("model", "n", "truth"),
    [
        (bk.coin_bias(0, 0), 7, stats.randint(0, 8)),
        (bk.coin_bias(20, 9), 100_000, stats.betabinom(100_000, 21, 10)),
        (bk.coin_bias(0, 10, "Beta(0.01, 0.01)"), 5000, stats.betabinom(5000, 0.01, 10.01)),
        (bk.coin_bias(9, 3, "jeffreys", "tails"), 20, stats.betabinom(20, 9.5, 3)),
        (bk.coin_bias(20, 9, "Truncated(Beta(1, 1), 0, 1)"), 2000, stats.betabinom(2000, 21, 10)),
        (bk.coin_bias(15 * 10**10, 85 * 10**10), 100, stats.binom(100, 0.15)),
        (bk.poisson_rate(7, 20), 2.5, stats.nbinom(7.5, 20 / 22.5)),
        (bk.poisson_rate(7, 20, "Truncated(Gamma(1, 2), 0)"), 1e3, stats.nbinom(8, 22 / 1022)),
        (bk.two_proportions((1, 8), (10, 10)), 10, stats.betabinom(10, 9, 3)),
        (bk.two_proportions((1, 8), (10, 10), treatment=0.3), 10, stats.binom(10, 0.3)),
    ],
)
def test_counts(model, n, truth):
    found, counts = predict(model, n), np.arange(min(truth.support()[1], 200_000) + 1)
    masses = truth.pmf(counts)
    assert_allclose(found.pdf(counts), masses, rtol=1e-6, atol=1e-7 * masses.max())
    assert_allclose([found.mean(), found.sd()], [truth.mean(), truth.std()], rtol=1e-7)
    assert found.interval() == tuple(np.searchsorted(masses.cumsum(), [0.025, 0.975]))
    assert found.support == truth.support()


def test_a_mixture_has_two_peaks():
    found = predict(bk.coin_bias(6, 4, "0.5*Beta(200, 800) + 0.5*Beta(800, 200)"), 10_000)
    assert found.prob(above=5000) == pytest.approx(0.93931, abs=5e-6)
    assert len(found.hpd(0.99)) == 2


def test_on_picks_an_arm():
    found = predict(bk.two_proportions((1, 8), (10, 10)), 12, on="control")
    assert found.mean() == pytest.approx(2)
    assert found.name == "control successes in the next 12"


def test_an_imperfect_test_predicts_positives():
    found = predict(bk.drug_testing(15, 100, "Beta(3.4, 23)", 0.9, 0.95), 50)
    assert found.mean() == pytest.approx(50 * (0.05 + 0.85 * 0.11875), abs=3e-4)


@pytest.mark.parametrize(
    ("model", "n", "truth"),
    [
        (bk.normal_normal([4], 1, "Normal(0, 1)"), None, stats.norm(2, 1.5**0.5)),
        (bk.normal_normal([4e-9], 1e-9), 4, stats.norm(4e-9, 1.25**0.5 * 1e-9)),
        (bk.normal_normal([1e9], 1, "Cauchy(0, 1)"), None, stats.norm(1e9, 2**0.5)),
        (bk.cauchy_location([3]), None, stats.cauchy(3, 2)),
    ],
)
def test_measurements(model, n, truth):
    found, scale = predict(model, n), truth.ppf(0.75) - truth.median()
    assert_allclose(found.interval(), truth.interval(0.95), rtol=0, atol=1e-5 * scale)
    assert found.prob(above=truth.ppf(0.9)) == pytest.approx(0.1, abs=1e-6)
    assert found.pdf(truth.median()) == pytest.approx(truth.pdf(truth.median()), rel=1e-5)
    sd = truth.std() if np.isfinite(truth.std()) else np.nan
    assert_allclose([found.mean(), found.sd()], [truth.mean(), sd], rtol=1e-6)


@pytest.mark.parametrize(
    ("y", "truth"), [([1, 2, 4], stats.t(3, 2, (5 / 3) ** 0.5)), ([1, 3], stats.t(2, 2, 1))]
)
def test_a_known_mean_with_unknown_sigma(y, truth):
    found = predict(bk.normal_normal(y, "jeffreys", 2))
    for tail in 0.5, 0.1, 0.025:
        cut = truth.isf(tail)
        assert found.prob(above=cut) == pytest.approx(tail, abs=4 * found.prob_mcse(above=cut))
    assert np.isnan(found.sd()) == np.isinf(truth.std())


def test_the_shape_of_a_numerical_prediction():
    found = predict(bk.normal_normal([0], 1, "Truncated(Normal(0, 1), -30, 30)"))
    assert_allclose(found.hpd(), [stats.norm(0, 1.5**0.5).interval(0.95)], atol=1e-5)
    assert found.expect(lambda y: y**4) == pytest.approx(3 * 1.5**2)


def test_a_heavy_tailed_count_has_no_mean():
    found = predict(bk.poisson_rate(0, 0, "HalfCauchy(1)"), 1000)
    assert np.isnan(found.mean())
    assert np.isnan(predict(bk.poisson_rate(0, 0, "InverseGamma(2, 0.001)"), 1).sd())
    assert found.prob(above=1000) == pytest.approx(0.5, abs=4 * found.prob_mcse(above=1000))


def test_unknown_sigma_gives_students_t():
    y = np.array([9.5, 10.2, 9.1, 9.1, 10.3, 10.9, 11.7, 10.3])
    found = bk.predict(bk.fit(bk.normal_normal(y, sigma="jeffreys"), seed=1))
    cut = stats.t(7, y.mean(), y.std(ddof=1) * (9 / 8) ** 0.5).ppf(0.9)
    assert found.prob(above=cut) == pytest.approx(0.1, abs=4 * found.prob_mcse(above=cut))


@pytest.mark.parametrize("n", [30, 100_000])
def test_a_new_group(n):
    found = predict(bk.hierarchical_beta_binomial([1, 5], [9, 9], 0.25, 8), n)
    assert found.discrete
    assert found.mean() == pytest.approx(n / 4, rel=1e-6)
    assert found.prob(above=n // 2) == pytest.approx(stats.betabinom.sf(n // 2, n, 2, 6), rel=1e-6)


@pytest.mark.parametrize(
    ("model", "given", "message"),
    [
        (bk.coin_bias(20, 9), {}, "how much data"),
        (bk.coin_bias(20, 9), {"n": 2.5}, "whole number"),
        (bk.coin_bias(20, 9), {"n": -1}, "negative"),
        (bk.coin_bias(20, 9), {"n": "ten"}, "not a number"),
        (bk.coin_bias(20, 9), {"n": 10**9}, "the limit"),
        (bk.coin_bias(20, 9), {"n": 5, "on": "mu"}, "Choose from: theta"),
        (bk.poisson_rate(7, 20), {"n": 1e20}, "the limit"),
        (bk.normal_normal([4], 1), {"n": 0}, "at least 1"),
        (bk.cauchy_location([3]), {"n": 2}, "one observation"),
    ],
)
def test_refusals(model, given, message):
    with pytest.raises(bk.InputError, match=message):
        predict(model, **given)


def test_a_model_is_not_a_fit():
    with pytest.raises(bk.InputError, match=r"bk\.fit"):
        bk.predict(bk.coin_bias(20, 9), n=5)


ARMS = bk.ab_test(arm=list("ABC"), outcome=[40, 55, 49], trials=[1000] * 3, control="A")


@pytest.mark.parametrize("method", ["exact", "nuts"])
def test_one_arm_of_an_ab_test(method):
    fit = bk.fit(ARMS, method, seed=1)
    found = bk.predict(fit, n=2000, on="B")
    assert found.name == "B successes in the next 2,000"
    assert found.prob(above=120) == pytest.approx(stats.betabinom.sf(120, 2000, 56, 946))
    with pytest.raises(bk.InputError, match="which of the 3 arms"):
        bk.predict(fit, n=10)
    with pytest.raises(bk.InputError, match="arm 'D'"):
        bk.predict(fit, n=10, on="D")


@pytest.mark.parametrize("n", [20, 2000])
def test_an_arm_whose_posterior_is_only_draws(n):
    fit = bk.fit(ARMS.with_belief("theta[C] - theta[B]", "Normal(0, 0.001)"), seed=1)
    found = bk.predict(fit, n=n, on="C")
    assert abs(found.mean() - n * fit["theta[C]"].mean()) < 4 * found.mcse()


def test_a_t_test_names_the_models_that_predict():
    x, y = np.array([1.2, 2.4, 1.3, 0.1, 1.8]), np.array([2.0, 3.1, 1.9, 2.6, 4.0])
    with pytest.raises(bk.InputError, match=r"bk\.two_means .* bk\.normal_normal"):
        predict(bk.t_test(x, y))
    expected = stats.t.interval(0.95, 4, y.mean(), y.std(ddof=1) * 1.2**0.5)
    for model in (bk.normal_normal(y, sigma="jeffreys"), bk.two_means(y=(x, y))):
        found = bk.predict(bk.fit(model, seed=1))
        assert abs(found.prob(*expected) - 0.95) <= 4 * found.prob_mcse(*expected) + 1e-6
