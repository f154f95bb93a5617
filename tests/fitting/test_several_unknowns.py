"""NUTS and bridge sampling against brute-force quadrature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import (
    CLUSTERS,
    CONTROLS,
    SCHOOLS,
    Grid,
    assert_evidence,
    assert_mean,
    cells,
    even,
    logarithmic,
    sampled,
)
from scipy import stats
from scipy.special import expit, logsumexp

import bayeskit as bk
from bayeskit.sampling.evidence import bridge


def schools(mu, tau):
    return sum(stats.norm.logpdf(y, mu, np.hypot(tau, se)) for y, se in zip(*SCHOOLS, strict=True))


@pytest.mark.parametrize("prior_sd", [1, 1.6])
def test_a_prior_in_conflict_with_the_data_inflates_sigma(prior_sd):
    y = [9.5, 10.2, 9.1, 9.1, 10.3, 10.9]

    def log_joint(theta, sigma):
        priors = stats.norm.logpdf(theta, 0, prior_sd) + stats.halfnorm.logpdf(sigma, 0, 2.5)
        return priors + sum(stats.norm.logpdf(value, theta, sigma) for value in y)

    grid = Grid(log_joint, theta=even(-10, 15), sigma=logarithmic(0.1, 30))
    grid.assert_matches(sampled(bk.normal_normal(y, "HalfNormal(2.5)", bk.Normal(0, prior_sd))))


@pytest.mark.parametrize("y", [[26.12, 26.16], [9.5, 10.2, 9.1, 9.1], [-0.3, 0.2]])
def test_a_heavy_tailed_prior_may_give_way_to_the_data(y):
    def log_joint(theta, sigma):
        priors = stats.cauchy.logpdf(theta, 0, 0.02) + stats.halfcauchy.logpdf(sigma, 0, 0.02)
        return priors + sum(stats.norm.logpdf(value, theta, sigma) for value in y)

    reach = 0.005 * np.sinh(np.linspace(-14, 14, 3000))
    theta = cells(np.union1d(reach, np.mean(y) + reach))
    grid = Grid(log_joint, theta=theta, sigma=logarithmic(1e-3, 1e4))
    grid.assert_matches(sampled(bk.normal_normal(y, "HalfCauchy(0.02)", "Cauchy(0, 0.02)")))


@pytest.mark.parametrize("n", [1, 100, 10_000])
def test_hyperpriors_at_any_sample_size(n):
    def log_joint(theta, theta_sigma):
        prior = stats.norm.logpdf(theta, 0, np.hypot(2, theta_sigma))
        return prior + stats.halfnorm.logpdf(theta_sigma) + stats.norm.logpdf(4, theta, n**-0.5)

    grid = Grid(log_joint, theta=even(4 - 8 * n**-0.5, 4 + 8 * n**-0.5), theta_sigma=even(0, 7))
    prior = "Normal(Normal(0, 2), HalfNormal(1))"
    fit = sampled(bk.normal_normal(mean=4, n=n, sigma=1, prior=prior))
    grid.assert_matches(fit)
    theta, sigma = grid.places.values()
    assert_mean(fit, "theta_mu", (grid.weights * theta * 4 / (4 + sigma**2)).sum())
    assert fit.diagnostics.divergences == 0


@pytest.mark.parametrize("n", [1, 1000])
def test_a_cut_prior_with_hyperpriors(n):
    def log_joint(theta, theta_sigma):
        prior = stats.norm.logpdf(theta, 0, np.hypot(1, theta_sigma)) + np.log(2)
        return prior + stats.halfnorm.logpdf(theta_sigma) + stats.norm.logpdf(1, theta, n**-0.5)

    grid = Grid(log_joint, theta=even(0, 1 + 8 * n**-0.5), theta_sigma=even(0, 7))
    prior = "Truncated(Normal(Normal(0, 1), HalfNormal(1)), lower=0)"
    model = bk.normal_normal(mean=1, n=n, sigma=1, prior=prior)
    grid.assert_matches(bk.fit(model, seed=1, draws=4000))


@pytest.mark.parametrize("y", [CLUSTERS, [-5, 5], [-20, -19.5, 0, 0.4, 21, 21.7]])
def test_cauchy_clusters_with_an_unknown_scale(y):
    def log_joint(theta, scale):
        priors = stats.norm.logpdf(theta, 0, 20) + stats.lognorm.logpdf(scale, 0.5)
        return priors + sum(stats.cauchy.logpdf(value, theta, scale) for value in y)

    grid = Grid(log_joint, theta=even(-80, 80, 3000), scale=logarithmic(0.05, 40, 60))
    grid.assert_matches(sampled(bk.cauchy_location(y, "Normal(0, 20)", "LogNormal(0, 0.5)")))


def test_a_mixture_on_the_mean_of_a_hierarchy():
    def log_joint(mu, tau):
        prior = 0.3 * stats.norm.pdf(mu, -5, 0.5) + 0.7 * stats.norm.pdf(mu, 20, 0.5)
        return np.log(prior) + stats.halfcauchy.logpdf(tau, 0, 5) + schools(mu, tau)

    grid = Grid(log_joint, mu=even(-10, 25, 350), tau=logarithmic(1e-5, 500))
    prior = "0.3*Normal(-5, 0.5) + 0.7*Normal(20, 0.5)"
    fit = sampled(bk.hierarchical_normal(*SCHOOLS, prior, "HalfCauchy(5)"))
    grid.assert_matches(fit)
    weights, upper = fit.component_weights("mu"), grid.mean("mu", lambda mu: mu > 7)
    assert_allclose(weights, [[0.3, 1 - upper], [0.7, upper]], atol=1e-6)

    mu, tau = grid.places.values()
    shrunk = mu + (28 - mu) * tau**2 / (tau**2 + 15**2)
    assert_mean(fit, "theta[0]", (grid.weights * shrunk).sum())


def test_eight_schools_under_flat_priors():
    grid = Grid(schools, mu=even(-150, 150), tau=logarithmic(1e-4, 500))
    grid.assert_matches(sampled(bk.hierarchical_normal(*SCHOOLS)))


def test_a_mixture_on_prevalence_with_an_uncertain_test():
    def log_joint(theta, sensitivity, specificity):
        prior = 0.5 * stats.beta.pdf(theta, 20, 180) + 0.5 * stats.beta.pdf(theta, 160, 240)
        accuracies = stats.beta.logpdf(sensitivity, 90, 10) + stats.beta.logpdf(specificity, 95, 5)
        chance = theta * sensitivity + (1 - theta) * (1 - specificity)
        return np.log(prior) + accuracies + stats.binom.logpmf(5, 20, chance)

    accuracy = even(0.65, 1, 70)
    grid = Grid(log_joint, theta=even(0, 0.6, 120), sensitivity=accuracy, specificity=accuracy)
    prior = "0.5*Beta(20, 180) + 0.5*Beta(160, 240)"
    fit = sampled(bk.drug_testing(5, 20, prior, "Beta(90, 10)", "Beta(95, 5)"))
    grid.assert_matches(fit)
    upper = fit.component_weights()["posterior"].iloc[1]
    assert_allclose(upper, grid.mean("theta", lambda x: x > 0.25), atol=4 * fit.log_evidence_error)


@pytest.mark.parametrize("tested", [100, 10**4, 10**9])
def test_flat_priors_on_prevalence_and_accuracy_at_any_size(tested):
    fit = sampled(bk.drug_testing(0.15 * tested, tested, "flat", "flat", "flat"))
    assert "do not identify theta (the prevalence)" in repr(fit)
    assert_mean(fit, "theta", 0.5)  # calling users non-users, and the reverse, fits as well

    # The prior density of the chance p of a positive is twice p's entropy.
    chances = stats.beta(0.15 * tested + 1, 0.85 * tested + 1).ppf(even(0, 1, 4000)[0])
    assert_evidence(fit, np.log(2 * stats.bernoulli.entropy(chances).mean() / (tested + 1)))


@pytest.mark.parametrize("sensitivity", [0.9, "Truncated(Beta(9000, 1000), lower=0.5)"])
def test_a_large_survey_with_uncertain_specificity(sensitivity):
    def log_joint(theta, specificity):
        chance = theta * 0.9 + (1 - theta) * (1 - specificity)
        return stats.beta.logpdf(specificity, 400, 3) + stats.binom.logpmf(1500, 100_000, chance)

    grid = Grid(log_joint, theta=even(0, 0.025), specificity=even(0.975, 1))
    fit = sampled(bk.drug_testing(1500, 100_000, "flat", sensitivity, "Beta(400, 3)"))
    grid.assert_matches(fit)


def test_rates_that_are_normal_on_the_logit():
    scores, widths = even(-7, 7, 140)

    def log_joint(mu, tau):
        rates = expit(mu[..., None] + tau[..., None] * scores)
        log_weights = stats.norm.logpdf(scores) + np.log(widths)
        groups = (stats.binom.logpmf(s, n, rates) for s, n in zip(*CONTROLS, strict=True))
        priors = stats.norm.logpdf(mu, 0, 2) + stats.halfnorm.logpdf(tau)
        return priors + sum(logsumexp(group + log_weights, -1) for group in groups)

    grid = Grid(log_joint, mu=even(-3.5, 1.5, 100), tau=even(0, 2.5, 60))
    grid.assert_matches(sampled(bk.hierarchical_binomial(*CONTROLS)))


def test_rates_drawn_from_a_beta():
    def log_joint(mean, concentration):
        shapes = mean * concentration, (1 - mean) * concentration
        groups = (stats.betabinom.logpmf(s, n, *shapes) for s, n in zip(*CONTROLS, strict=True))
        return stats.halfcauchy.logpdf(concentration, 0, 25) + sum(groups)

    grid = Grid(log_joint, mean=even(0, 1, 200), concentration=logarithmic(0.05, 1e8, 200))
    fit = sampled(bk.hierarchical_beta_binomial(*CONTROLS))
    grid.assert_matches(fit)
    mean, size = grid.places.values()
    assert_mean(fit, "theta[0]", (grid.weights * (mean * size + 23) / (size + 107)).sum())
    assert_mean(fit, "theta_new", grid.mean("mean"))


def test_bridge_sampling_is_unbiased_and_knows_its_error():
    def log_density(u):  # of the logs of two gamma variables, which are skewed
        return (3 * u - np.exp(u)).sum(-1)

    rng, found = np.random.default_rng(0), []
    for _ in range(100):
        draws = np.log(rng.gamma(3, size=(4, 200, 2)))
        found.append(bridge(lambda u: (log_density(u), u), draws, log_density(draws), rng))
    logs, errors = np.transpose(found)
    scores = (logs - 2 * np.log(2)) / errors
    assert abs(scores.mean()) < 4 / 100**0.5
    assert abs(scores.std() - 1) < 4 / 200**0.5


def test_a_heavy_tailed_priors_own_mode_keeps_its_share_of_the_draws():
    model = bk.normal_normal([98, 101, 103], sigma="jeffreys", prior="Cauchy(0, 0.5)")
    shares = [sampled(model, seed)["theta"].prob(above=50) for seed in range(8)]
    assert abs(np.mean(shares) - 0.88336) < 4 * np.std(shares, ddof=1) / 8**0.5
    assert np.std(shares) < 0.004
