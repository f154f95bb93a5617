"""Textbook and published results, by both methods."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import CONTROLS, SCHOOLS, assert_mean, assert_moments, sampled
from scipy import stats

import bayeskit as bk

DRUG_PRIOR = "Beta(3.4, 23)"
ROUNDING = 5.1e-6  # of values quoted to five decimals


def exact(model, name="theta"):
    return bk.fit(model, method="exact")[name]


@pytest.mark.parametrize(
    ("model", "shapes"),
    [
        (bk.coin_bias(20, 9), (21, 10)),
        (bk.coin_bias(0, 0), (1, 1)),
        (bk.coin_bias(1, 0), (2, 1)),
        (bk.coin_bias(9, 3), (10, 4)),
        (bk.coin_bias(9, 3, stop="tails"), (10, 4)),
        (bk.coin_bias(9, 3, "jeffreys"), (9.5, 3.5)),
        (bk.coin_bias(9, 3, "jeffreys", stop="tails"), (9.5, 3)),
        (bk.coin_bias(10, 0, "Beta(9, 1)"), (19, 1)),
        (bk.coin_bias(10, 0, "Beta(50, 50)"), (60, 50)),
        (bk.drug_testing(15, 100, DRUG_PRIOR), (18.4, 108)),
        (bk.drug_testing(75, 500, DRUG_PRIOR), (78.4, 448)),
        (bk.drug_testing(15, 100, DRUG_PRIOR).update(positives=60, tested=400), (78.4, 448)),
        (bk.patty_tasting(13, 16, "jeffreys"), (13.5, 3.5)),
        (bk.patty_tasting(13, 16), (14, 4)),
        (bk.patty_tasting(13, 16, "Beta(2, 2)"), (15, 5)),
    ],
)
def test_beta_posteriors(model, shapes):
    assert exact(model).as_prior() == bk.Beta(*shapes)
    fit, truth = sampled(model), stats.beta(*shapes)
    assert_moments(fit, "theta", truth.mean(), truth.std())
    assert_mean(fit, "theta", 0.9, lambda x: x < truth.ppf(0.9))
    assert "agree with the exact posterior" in fit.diagnostics.sentence


@pytest.mark.parametrize("method", ["nuts", "exact"])
def test_modes_and_hpd_sets_are_exact_by_either_method(method):
    def theta(model):
        return bk.fit(model, method, seed=1)["theta"]

    coin, drug = theta(bk.coin_bias(20, 9)), theta(bk.drug_testing(15, 100, DRUG_PRIOR))
    assert_allclose([coin.mode(), drug.mode()], [0.68966, 0.13987], atol=ROUNDING)
    assert_allclose(coin.hpd(), [(0.51446, 0.83409)], atol=ROUNDING)
    assert_allclose(drug.hpd(), [(0.08664, 0.20768)], atol=ROUNDING)
    assert_allclose(theta(bk.coin_bias(0, 20)).hpd(), [(0, 0.13295)], atol=ROUNDING)
    assert np.isnan(theta(bk.coin_bias(0, 0)).mode())
    assert theta(bk.coin_bias(1, 0)).mode() == 1


def test_quoted_summaries():
    coin, drug = exact(bk.coin_bias(20, 9)), exact(bk.drug_testing(15, 100, DRUG_PRIOR))
    found = [coin.mean(), coin.median(), drug.mean(), *drug.interval()]
    assert_allclose(found, [0.67742, 0.68128, 0.14557, 0.08990, 0.21184], atol=ROUNDING)
    assert_allclose(exact(bk.coin_bias(9, 3, stop="tails")).prob(0.5), 0.95386, atol=ROUNDING)


def test_the_posterior_narrows_with_more_flips():
    sds = [sampled(bk.coin_bias(0.6 * n, 0.4 * n))["theta"].sd() for n in (10, 50, 500, 5000)]
    assert np.all(np.divide(sds[1:], sds[:-1]) < 0.6)


@pytest.mark.parametrize(
    ("prior", "values"),
    [
        ("jeffreys", [0.79412, 0.99505, 0.96378, -3.02760]),
        ("flat", [0.77778, 0.99364, 0.95358, -2.83321]),
        ("Beta(2, 2)", [0.75000, 0.99039, 0.93039, -2.85091]),
    ],
)
def test_patties(prior, values):
    model = bk.patty_tasting(13, 16, prior)
    fit, theta = sampled(model), exact(model)
    found = [theta.mean(), theta.prob(above=0.5), theta.prob(above=0.6), fit.log_evidence]
    assert_allclose(found, values, atol=ROUNDING)
    assert_mean(fit, "theta", values[2], lambda x: x > 0.6)


def test_an_imperfect_drug_test():
    model = bk.drug_testing(15, 100, DRUG_PRIOR, sensitivity=0.9, specificity=0.95)
    assert_allclose([exact(model).mean(), exact(model).sd()], [0.11875, 0.03506], atol=ROUNDING)
    assert_moments(sampled(model), "theta", 0.11875, 0.03506)
    uncertain = model.with_priors(sensitivity="Beta(90, 10)", specificity="Beta(95, 5)")
    assert_moments(sampled(uncertain), "theta", 0.119, 0.038, slack=5e-4)


@pytest.mark.parametrize(
    ("tau", "n", "mean", "sd"),
    [
        (1, 1, 2, 0.70711),
        (1, 10, 3.63636, 0.30151),
        (1, 100, 3.96040, 0.09950),
        (10, 1, 3.96040, 0.99504),
        (10, 10, 3.99600, 0.31607),
        (10, 100, 3.99960, 0.099995),
        (0.1, 1, 0.03960, 0.09950),
        (0.1, 10, 0.36364, 0.09535),
        (0.1, 100, 2, 0.07071),
    ],
)
def test_normal_normal(tau, n, mean, sd):
    model = bk.normal_normal(mean=4, n=n, sigma=1, prior=bk.Normal(0, tau))
    assert_allclose([exact(model).mean(), exact(model).sd()], [mean, sd], atol=ROUNDING)
    assert_moments(sampled(model), "theta", mean, sd)


def test_normal_normal_with_hyperpriors():
    model = bk.normal_normal([4], 1, "Normal(Normal(0, 2), HalfNormal(1))")
    assert_moments(sampled(model), "theta", 3.324, 0.920, slack=5e-4)


def test_cauchy_location_shrugs_off_an_outlier():
    model = bk.cauchy_location([-1.2, 0.3, 0.5, 0.9, 1.4, 25])
    assert_allclose([exact(model).mean(), exact(model).sd()], [0.56253, 0.53567], atol=ROUNDING)
    assert_moments(sampled(model), "theta", 0.56253, 0.53567)


def test_eight_schools():
    fit = sampled(bk.hierarchical_normal(*SCHOOLS, "Normal(0, 5)", "HalfCauchy(5)"))
    assert_mean(fit, "mu", 4.3968)
    assert_mean(fit, "tau", 3.5977)
    assert_mean(fit, "theta[0]", 6.15, slack=0.12)  # twice the published value's own error


@pytest.mark.parametrize(
    ("prior", "mu", "tau", "below_one"),
    [
        ("HalfNormal(5)", 6.546, 3.276, 0.192),
        ("HalfCauchy(5)", 6.521, 3.568, 0.201),
        ("Uniform(0, 100)", 6.350, 6.339, 0.106),
        ("OnVariance(InverseGamma(0.001, 0.001))", 6.556, 1.780, 0.607),
    ],
)
def test_eight_schools_under_other_priors_on_tau(prior, mu, tau, below_one):
    fit = sampled(bk.hierarchical_normal(*SCHOOLS, "Normal(0, 10)", prior))
    assert_mean(fit, "mu", mu)
    assert_mean(fit, "tau", tau)
    assert_mean(fit, "tau", below_one, lambda x: x < 1)


def test_historical_controls_become_a_robust_prior():
    fit = sampled(bk.hierarchical_binomial(*CONTROLS))
    assert_mean(fit, "tau", 0.379, slack=5e-4)
    assert_moments(fit, "theta_new", 0.258, 0.087, slack=5e-4)

    new = fit["theta_new"]
    historical = new.as_prior()
    assert all(isinstance(piece.prior, bk.Beta) for piece in historical.pieces)
    assert historical.origin.misfit < 0.02
    assert_allclose([historical.mean(), historical.sd()], [new.mean(), new.sd()], atol=0.003)
    trial = bk.two_proportions((1, 14), (6, 24), bk.robustify(historical), "Beta(0.5, 1)")
    assert_allclose(exact(trial, "difference").prob(above=0), 0.99172, atol=0.002)


def test_a_trial_under_the_published_mixture():
    historical = (
        "0.4612914*Beta(33.9513487, 103.0146367) + 0.1917812*Beta(19.4400089, 41.5205219)"
        " + 0.1893896*Beta(12.2692310, 55.9202833) + 0.1575378*Beta(2.2521243, 5.4812202)"
    )
    trial = bk.two_proportions((1, 14), (6, 24), bk.robustify(historical), "Beta(0.5, 1)")
    assert_allclose(exact(trial, "difference").prob(above=0), 0.99172, atol=ROUNDING)
    assert_mean(sampled(trial), "difference", 0.99172, lambda x: x > 0)
