"""Priors from earlier trials, against quadrature over the hierarchy."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import bayeskit as bk

MEANS, SIZES = np.array([-51, -49, -36, -47, -90, -54]), np.array([74, 166, 328, 20, 25, 58])
CROHN = bk.hierarchical_normal(MEANS, 88 / SIZES**0.5, "Normal(0, 88)", "HalfNormal(44)")
CLAIM = "P(difference < 0) >= 0.9"


def trial(prior):
    return bk.two_means(mean=(-20, -70), n=(20, 40), sigma=88, control=prior)


def test_crohns_disease():
    prior = bk.historical_prior(CROHN, robust=0)
    assert (round(prior.mean(), 1), round(prior.sd(), 1)) == (-49.8, 19.4)
    assert round(bk.prior_sample_size(prior, sigma=88), 1) == 41.9
    assert round(bk.prior_sample_size(trial(prior), on="control"), 1) == 41.9


def test_its_tails_are_those_of_the_hierarchy():
    tau = (np.arange(4000)[:, None] + 0.5) / 10
    variances = 88**2 / SIZES + tau**2
    precision = (1 / variances).sum(1) + 88.0**-2
    centre = (MEANS / variances).sum(1) / precision
    misfit = (MEANS**2 / variances + np.log(variances)).sum(1) - precision * centre**2
    weights = np.exp(-(misfit + np.log(precision) + (tau[:, 0] / 44) ** 2) / 2)
    places = np.array([[-50], [0], [100], [200]])
    tails = stats.norm.sf(places, centre, np.sqrt(1 / precision + tau[:, 0] ** 2)) @ weights
    found = bk.historical_prior(CROHN, robust=0).sf(places[:, 0])
    assert_allclose(found, tails / weights.sum(), rtol=0.005)


def test_the_vague_part_is_worth_one_observation():
    prior = bk.historical_prior(CROHN)
    models = [
        trial(prior),
        trial(prior).with_priors(sigma=20).with_priors(sigma=88, control_tau="HalfNormal(9)"),
        bk.two_means(mean=(0, 1), sd=(88, 5), n=(20, 40), control=prior),
        bk.normal_normal(mean=0, n=5, sigma=88, prior=prior),
        bk.published_estimate(0, se=11, n=64, prior=prior),
        bk.published_estimate(0, se=11, prior=bk.historical_prior(CROHN, sigma=88)),
    ]
    for model in models:
        mixture = next(iter(model.priors.values()))
        assert (mixture.weights[-1], mixture.components[-1].sigma) == (0.2, pytest.approx(88))


@pytest.mark.parametrize(
    ("hierarchy", "least", "most"),
    [
        (bk.hierarchical_binomial([6, 9, 18, 7], [56, 63, 121, 123]), 30, 50),
        (bk.hierarchical_binomial([10], [40], tau="HalfCauchy(1)"), 2, 20),
    ],
)
def test_a_rate_is_worth_a_finite_sample(hierarchy, least, most):
    prior = bk.historical_prior(hierarchy, robust=0)
    assert least < bk.prior_sample_size(prior) < most
    assert 0 < bk.prior_sample_size(bk.historical_prior(hierarchy)) < bk.prior_sample_size(prior)
    levels = [0.03, 0.5, 0.97]
    exact = bk.fit(hierarchy, "exact")["theta_new"].quantile(levels)
    assert_allclose(prior.cdf(exact), levels, atol=1e-4)


def test_heavy_tails_around_a_sharp_peak():
    log_tau = np.linspace(-14, 20, 3000)
    weights = stats.halfcauchy.pdf(tau := np.exp(log_tau)) * tau
    places = np.sinh(np.linspace(-9, 9, 301))[:, None] / 20
    # Under a flat mu, one study leaves tau's prior as it was.
    exact = stats.norm.cdf(places, 0, np.sqrt(0.02**2 + 2 * tau**2)) @ weights / weights.sum()
    prior = bk.historical_prior(bk.hierarchical_normal([0], [0.02], "flat", "HalfCauchy(1)"), 0)
    assert_allclose(prior.cdf(places[:, 0]), exact, rtol=0, atol=1.5e-4)


def test_rates_that_differ_widely():
    counts = np.array([1, 20, 45, 3])
    mu, tau, z = np.linspace(-9, 8, 86), np.arange(0.05, 10, 0.1), np.linspace(-12, 8, 401)
    grid = mu[:, None, None], tau[:, None]
    groups = stats.norm.pdf(z, *grid) @ stats.binom.pmf(counts, 50, expit(z)[:, None])
    weights = groups.prod(-1) * stats.norm.pdf(mu, 0, 2)[:, None] * stats.norm.pdf(tau, 0, 2)
    places = np.linspace(-13, 13, 53)
    exact = np.tensordot(weights, stats.norm.cdf(places, *grid)) / weights.sum()
    earlier = bk.hierarchical_binomial(counts, [50] * 4, tau="HalfNormal(2)")
    prior = bk.historical_prior(earlier, robust=0)
    assert_allclose(prior.cdf(expit(places)), exact, rtol=0, atol=1e-4)


def test_its_source_can_be_changed():
    model = trial(bk.historical_prior(CROHN))
    assert model.settings == {
        "control_mu": bk.Normal(0, 88),
        "control_tau": bk.HalfNormal(44),
        "control_robust": 0.2,
    }
    changed = model.with_priors(control_tau="HalfNormal(10)", control_robust=0.5)
    assert changed == trial(bk.historical_prior(CROHN.with_priors(tau="HalfNormal(10)"), 0.5))
    assert pickle.loads(pickle.dumps(changed)) == changed != model
    with pytest.raises(bk.InputError, match="robust=20"):
        model.with_priors(control_robust=20)


@pytest.mark.parametrize(
    ("on", "text", "values"),
    [("control_robust", "w", [0, 0.5, 1]), ("control_tau", "HalfNormal(w)", [2, 40, 400])],
)
def test_a_sweep_runs_through_to_the_claim(on, text, values):
    model = trial(bk.historical_prior(CROHN, robust=0.05))
    swept = bk.sweep(model, text, {"w": values}, on=on, claim=CLAIM, method="exact")
    last = values[-1] if text == "w" else bk.HalfNormal(values[-1])
    expected = bk.fit(model.with_priors(**{on: last}), "exact")["difference"].prob(below=0)
    assert swept.table["value"].iloc[-1] == pytest.approx(expected)
    assert swept.table["value"].diff().abs().min() > 1e-4


def test_it_survives_saving(tmp_path):
    fit = bk.fit(trial(bk.historical_prior(CROHN)), "exact")
    model = bk.load(bk.save(fit, tmp_path / "fit.nc")).model
    assert model == fit.model
    assert model.with_priors(control_tau=5) == fit.model.with_priors(control_tau=5)


def test_it_survives_saving_inside_another_prior(tmp_path):
    borrowed = bk.historical_prior(CROHN)
    for prior in (
        bk.Truncated(borrowed, -200, 100),
        bk.Mixture([borrowed, bk.Normal(0, 99)], [0.75, 0.25]),
    ):
        fit = bk.fit(trial(prior), "exact")
        assert bk.load(bk.save(fit, tmp_path / "fit.nc")).model == fit.model


def test_a_prior_alone_has_a_sample_size():
    assert bk.prior_sample_size("Beta(5, 15)") == 20
    assert bk.prior_sample_size(bk.Gamma(3, 7)) == 7
    model = bk.published_estimate(0.3, se=0.2, n=100, prior="Normal(0, 0.4)")
    assert bk.prior_sample_size(model) == pytest.approx(25)
    with pytest.raises(bk.InputError, match="sigma="):
        bk.prior_sample_size("Normal(0, 1)")
    with pytest.raises(bk.InputError, match="needs a hierarchy"):
        bk.historical_prior(model)
