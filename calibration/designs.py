"""For each factory: draw the truth from the prior, then data from the truth.

These use NumPy alone, so that they share no mistake with the models under test.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.special import expit, logit

import bayeskit as bk
from bayeskit.model import Model

type Case = tuple[Model, dict[str, float]]  # a model with its data, and the true values
type Design = Callable[[Generator], Case]

_TRIALS = np.array([5, 12, 20, 40, 100, 300])


def coin_bias(rng: Generator) -> Case:
    theta = rng.beta(0.5, 0.5)
    heads = rng.binomial(29, theta)
    return bk.coin_bias(heads, 29 - heads, "jeffreys"), {"theta": theta}


def coin_until_tails(rng: Generator) -> Case:
    theta = expit(rng.normal(0, 1.5))
    heads = rng.negative_binomial(3, 1 - theta)
    return bk.coin_bias(heads, 3, "LogitNormal(0, 1.5)", stop="tails"), {"theta": theta}


def patty_tasting_mixture(rng: Generator) -> Case:
    theta = rng.beta(20, 80) if rng.random() < 0.3 else rng.beta(80, 20)
    prior = "0.3*Beta(20, 80) + 0.7*Beta(80, 20)"
    return bk.patty_tasting(rng.binomial(3, theta), 3, prior), {"theta": theta}


def drug_testing(rng: Generator) -> Case:
    theta, sensitivity, specificity = rng.beta([3.4, 90, 95], [23, 10, 5]).tolist()
    positives = rng.binomial(1000, theta * sensitivity + (1 - theta) * (1 - specificity))
    model = bk.drug_testing(positives, 1000, "Beta(3.4, 23)", "Beta(90, 10)", "Beta(95, 5)")
    return model, {"theta": theta, "sensitivity": sensitivity, "specificity": specificity}


def normal_normal(rng: Generator) -> Case:
    theta, sigma = rng.normal(0, 2), abs(rng.normal(0, 2.5))
    model = bk.normal_normal(rng.normal(theta, sigma, 5), "HalfNormal(2.5)", "Normal(0, 2)")
    return model, {"theta": theta, "sigma": sigma}


def normal_hyperpriors(rng: Generator) -> Case:
    mu, sigma = rng.normal(0, 2), abs(rng.normal(0, 1))
    theta = rng.normal(mu, sigma)
    model = bk.normal_normal(rng.normal(theta, 1, 10), 1, "Normal(Normal(0, 2), HalfNormal(1))")
    return model, {"theta": theta, "theta_mu": mu, "theta_sigma": sigma}


def cauchy_location(rng: Generator) -> Case:
    theta, scale = rng.normal(0, 10), rng.lognormal(0, 0.5)
    y = theta + scale * rng.standard_cauchy(4)
    model = bk.cauchy_location(y, "Normal(0, 10)", "LogNormal(0, 0.5)")
    return model, {"theta": theta, "scale": scale}


def hierarchical_normal(rng: Generator) -> Case:
    mu, tau = rng.normal(0, 5), abs(5 * rng.standard_cauchy())
    se = np.array([15, 10, 16, 11, 9, 11, 10, 18])
    new, *effects = rng.normal(mu, tau, 1 + len(se)).tolist()
    model = bk.hierarchical_normal(rng.normal(effects, se), se, "Normal(0, 5)", "HalfCauchy(5)")
    return model, {"mu": mu, "tau": tau, "theta_new": new, "theta[0]": effects[0]}


def hierarchical_binomial(rng: Generator) -> Case:
    mu, tau = rng.normal(0, 2), abs(rng.normal(0, 1))
    new, *rates = expit(rng.normal(mu, tau, 1 + len(_TRIALS))).tolist()
    model = bk.hierarchical_binomial(rng.binomial(_TRIALS, rates), _TRIALS)
    return model, {"mu": mu, "tau": tau, "theta_new": new, "theta[1]": rates[1]}


def hierarchical_beta_binomial(rng: Generator) -> Case:
    mean, size = rng.beta(4, 4), rng.lognormal(3, 1)
    new, *rates = rng.beta(mean * size, (1 - mean) * size, 1 + len(_TRIALS)).tolist()
    successes = rng.binomial(_TRIALS, rates)
    model = bk.hierarchical_beta_binomial(successes, _TRIALS, "Beta(4, 4)", "LogNormal(3, 1)")
    return model, {"mean": mean, "concentration": size, "theta_new": new, "theta[1]": rates[1]}


def poisson_rate(rng: Generator) -> Case:
    theta = abs(rng.standard_cauchy())
    return bk.poisson_rate(rng.poisson(3 * theta), 3, "HalfCauchy(1)"), {"theta": theta}


def two_proportions(rng: Generator) -> Case:
    control, treatment = rates = rng.beta([3, 1], [9, 1])
    model = bk.two_proportions(rng.binomial([6, 24], rates), (6, 24), "Beta(3, 9)")
    odds_ratio = np.exp(logit(treatment) - logit(control))
    truth = {"control": control, "treatment": treatment}
    return model, truth | {"difference": treatment - control, "odds_ratio": odds_ratio}


DESIGNS: list[Design] = [
    coin_bias,
    coin_until_tails,
    patty_tasting_mixture,
    drug_testing,
    normal_normal,
    normal_hyperpriors,
    cauchy_location,
    hierarchical_normal,
    hierarchical_binomial,
    hierarchical_beta_binomial,
    poisson_rate,
    two_proportions,
]
