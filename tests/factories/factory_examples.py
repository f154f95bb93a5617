"""One small model from each factory."""

import numpy as np
import pytest
from scipy import integrate, stats
from scipy.special import expit

import bayeskit as bk

Y, SE = [1.2, -0.4, 2.5, 0.3], [0.5, 1.0, 0.8, 1.3]
SUCCESSES, TRIALS = [3, 0, 11, 9], [20, 6, 25, 14]
EVENTS, SIZES = ([3, 2, 11], [5, 0, 9]), ([20, 6, 25], [40, 9, 24])


def _logit_normal(mu, tau):
    scores = np.linspace(-9, 9, 2001)[:, None]
    chances = stats.binom.pmf(SUCCESSES, TRIALS, expit(mu + tau * scores))
    return np.log((chances * stats.norm.pdf(scores)).sum(0) * 0.009)


def _poisson_log_normal(mu, tau):
    scores = np.linspace(-9, 9, 2001)[:, None]
    chances = stats.poisson.pmf(SUCCESSES, np.multiply(TRIALS, np.exp(mu + tau * scores)))
    return np.log((chances * stats.norm.pdf(scores)).sum(0) * 0.009)


def _sample_correlation(rho, r=0.4, n=12):
    """Fisher's integral for the density of r."""
    integral = integrate.quad(lambda w: (np.cosh(w) - rho * r) ** (1 - n), 0, 50)[0]
    powers = (1 - rho**2) ** ((n - 1) / 2) * (1 - r**2) ** ((n - 4) / 2)
    return np.log((n - 2) / np.pi * powers * integral)


def _conditional(mu, tau):
    scores, found = np.linspace(-7, 7, 141), []
    for control, treated, controls, size in np.vstack([EVENTS, SIZES]).T:
        odds = np.exp(mu + tau * scores)
        table = stats.nchypergeom_fisher(controls + size, size, control + treated, odds)
        found.append(table.pmf(treated) @ stats.norm.pdf(scores) * 0.1)
    return np.log(found)


# Each is a model, and its log likelihood term by term.
EXAMPLES = {
    "coin_bias": (
        bk.coin_bias(9, 3, "Beta(2, 3)"),
        lambda theta: stats.binom.logpmf(9, 12, theta),
    ),
    "coin_bias until tails": (
        bk.coin_bias(9, 3, "Beta(2, 3)", stop="tails"),
        lambda theta: stats.nbinom.logpmf(9, 3, 1 - theta),
    ),
    "patty_tasting": (
        bk.patty_tasting(13, 16, "jeffreys"),
        lambda theta: stats.binom.logpmf(13, 16, theta),
    ),
    "drug_testing": (
        bk.drug_testing(15, 100, "Beta(3.4, 23)", "Beta(90, 10)", "Beta(95, 5)"),
        lambda theta, sensitivity, specificity: stats.binom.logpmf(
            15, 100, theta * sensitivity + (1 - theta) * (1 - specificity)
        ),
    ),
    "normal_normal": (
        bk.normal_normal(Y, "HalfNormal(2.5)", "Normal(0, 1)"),
        lambda theta, sigma: stats.norm.logpdf(Y, theta, sigma),
    ),
    "cauchy_location": (
        bk.cauchy_location(Y, "Normal(0, 20)", "LogNormal(0, 0.5)"),
        lambda theta, scale: stats.cauchy.logpdf(Y, theta, scale),
    ),
    "hierarchical_normal": (
        bk.hierarchical_normal(Y, SE, "Normal(0, 5)", "HalfCauchy(5)"),
        lambda mu, tau: stats.norm.logpdf(Y, mu, np.hypot(tau, SE)),
    ),
    "hierarchical_binomial": (bk.hierarchical_binomial(SUCCESSES, TRIALS), _logit_normal),
    "hierarchical_beta_binomial": (
        bk.hierarchical_beta_binomial(SUCCESSES, TRIALS),
        lambda mean, concentration: stats.betabinom.logpmf(
            SUCCESSES, TRIALS, mean * concentration, (1 - mean) * concentration
        ),
    ),
    "poisson_rate": (
        bk.poisson_rate(7, 20, "Gamma(2, 3)"),
        lambda theta: stats.poisson.logpmf(7, 20 * theta),
    ),
    "two_proportions": (
        bk.two_proportions((10, 18), (50, 40)),
        lambda control, treatment: stats.binom.logpmf((10, 18), (50, 40), (control, treatment)),
    ),
    "proportion": (bk.proportion(16, 23), lambda theta: stats.binom.logpmf(16, 23, theta)),
    "published_estimate": (
        bk.published_estimate(0.47, 0.37, ratio=True, prior="Normal(0, 1)", n=311),
        lambda theta: stats.norm.logpdf(np.log(0.47), theta, 0.37),
    ),
    "two_rates": (
        bk.two_rates((7, 3), (20, 15), "Gamma(2, 3)", "HalfNormal(1)"),
        lambda control, treatment: stats.poisson.logpmf((7, 3), (20 * control, 15 * treatment)),
    ),
    "two_means": (
        bk.two_means((Y, SE), "Normal(0, 2)", "Normal(1, 2)", "LogNormal(0, 0.5)"),
        lambda control, treatment, sigma_control, sigma_treatment: np.r_[
            stats.norm.logpdf(Y, control, sigma_control),
            stats.norm.logpdf(SE, treatment, sigma_treatment),
        ],
    ),
    "meta_analysis": (
        bk.meta_analysis(y=Y, se=SE, measure="OR", mu="Normal(0, 2)"),
        lambda mu, tau: stats.norm.logpdf(Y, mu, np.hypot(tau, SE)),
    ),
    "meta_analysis of tables": (bk.meta_analysis(EVENTS, SIZES, mu="Normal(0, 1)"), _conditional),
    "correlation": (bk.correlation(r=0.4, n=12), _sample_correlation),
    "hierarchical_poisson": (
        bk.hierarchical_poisson(SUCCESSES, TRIALS, "Normal(-1, 1)", "HalfNormal(0.5)"),
        _poisson_log_normal,
    ),
    "survival": (  # three events, of which one was treated, among these odds of treated to controls
        bk.survival(
            [1, 2, 3, 4, 5, 6], [1, 1, 1, 0, 0, 0], [0, 1, 0, 1, 0, 1], prior="Normal(0, 1)"
        ),
        lambda theta: theta - np.log1p(np.exp(theta) * np.array([3 / 3, 3 / 2, 2 / 2])).sum(),
    ),
    "t_test": (
        bk.t_test(SE, Y, paired=True, sigma="LogNormal(0, 0.5)"),
        lambda effect_size, sigma: stats.norm.logpdf(
            np.subtract(Y, SE), effect_size * sigma, sigma
        ),
    ),
}
# Their unknowns are arrays, which the tests of the others do not allow for.
TABLE = bk.contingency_table([[20, 15, 10], [10, 15, 25]])
AB_TEST = bk.ab_test(arm=list("ABC"), outcome=[40, 55, 49], trials=[1000] * 3, control="A")

every_example = pytest.mark.parametrize("example", EXAMPLES)


def prior_draws(model, count):
    rng = np.random.default_rng(0)
    return [
        {name: float(prior.sample((), rng)) for name, prior in model.priors.items()}
        for _ in range(count)
    ]
