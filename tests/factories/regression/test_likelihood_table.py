"""Every family in every form of response, against a log likelihood written with SciPy.

Nothing is sampled or compiled: the graphs are evaluated at one value of the unknowns.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytensor
import pytest
from pymc.logprob import conditional_logp
from scipy import special, stats

import bayeskit as bk
from bayeskit.factories.regression.families import FAMILIES, LIMITS
from bayeskit.graph.tensors import stabilised
from bayeskit.priors.tensors import INTERPRETED, interpreting

bambi = pytest.importorskip("bambi")

ROWS = pd.DataFrame(
    {
        "x": [-1.0, 0.5, 0.2, -0.3, 0.9, 0.1, -0.6, 0.7],
        "g": [0, 1, 2, 0, 1, 2, 0, 1],
        "w": [1, 3, 2, 5, 1, 0, 2, 4],
        "side": ["none", "right", "none", "left", "none", "right", "left", "none"],
        "size": [0.4, 1.7, 0.8, 0.6, 2.6, 1.1, 0.3, 0.9],
        "share": [0.4, 0.7, 0.8, 0.6, 0.25, 0.3, 0.35, 0.55],
        "cost": [0, 1.7, 0.8, 0.6, 0, 1.1, 0.3, 0.9],
        "k": [0, 3, 1, 2, 4, 1, 0, 2],
        "rest": [5, 3, 6, 2, 4, 8, 5, 4],
        "yes": [0, 1, 1, 0, 0, 1, 0, 1],
        "grade": [0, 2, 1, 2, 0, 1, 1, 2],
    }
).assign(n=lambda rows: rows.k + rows.rest, m=lambda rows: rows.k + 1)
COUNTS = ROWS[["k", "rest", "yes"]].to_numpy()
exp, expit = np.exp, special.expit


class Density(NamedTuple):
    logpdf: object


def log_density(distribution, y):
    return (getattr(distribution, "logpdf", None) or distribution.logpmf)(y)


def hurdle(psi, base):
    def logpdf(y):
        return np.where(y == 0, np.log(1 - psi), np.log(psi / base.sf(0)) + log_density(base, y))

    return Density(logpdf)


class Inflated(NamedTuple):
    psi: float
    base: object

    def logpmf(self, y):
        return np.log((1 - self.psi) * (y == 0) + self.psi * self.base.pmf(y))

    def cdf(self, y):
        return (1 - self.psi) * (y >= 0) + self.psi * self.base.cdf(y)


def levels(chances):
    return Density(lambda y: np.log(chances[np.arange(len(y)), y]))


def softmax(eta):
    return special.softmax(np.column_stack([np.zeros(len(eta)), eta]), 1)


def cumulative(eta, threshold):
    return levels(np.diff(expit(threshold - eta[:, None]), prepend=0, append=1))


def stopping(eta, threshold):
    first, second = expit(threshold - eta[:, None]).T
    return levels(np.column_stack([first, (1 - first) * second, (1 - first) * (1 - second)]))


def gamma(mean, alpha):
    return stats.gamma(alpha, scale=mean / alpha)


def negative_binomial(eta, alpha):
    return stats.nbinom(alpha, alpha / (alpha + exp(eta)))


def shapes(eta, kappa):
    return kappa * expit(eta), kappa * expit(-eta)


# By family: its response, and its distribution given the linear predictor and the other parameters.
TABLE = {
    "gaussian": ("size", lambda eta, sigma: stats.norm(eta, sigma)),
    "laplace": ("size", lambda eta, b: stats.laplace(eta, b)),
    "t": ("size", lambda eta, sigma, nu: stats.t(nu, eta, sigma)),
    "asymmetriclaplace": (
        "size",
        lambda eta, b, kappa: stats.laplace_asymmetric(kappa, eta, 1 / b),
    ),
    "exgaussian": ("size", lambda eta, sigma, nu: stats.exponnorm(nu / sigma, eta, sigma)),
    "vonmises": ("size", lambda eta, kappa: stats.vonmises(kappa, eta)),
    "beta": ("share", lambda eta, kappa: stats.beta(*shapes(eta, kappa))),
    "gamma": ("size", lambda eta, alpha: gamma(1 / eta, alpha)),
    "wald": ("size", lambda eta, lam: stats.invgauss(eta**-0.5 / lam, scale=lam)),
    "weibull": (
        "size",
        lambda eta, alpha: stats.weibull_min(alpha, scale=exp(eta) / special.gamma(1 + 1 / alpha)),
    ),
    "exponential": ("size", lambda eta: stats.expon(scale=exp(eta))),
    "lognormal": ("size", lambda eta, sigma: stats.lognorm(sigma, scale=exp(eta))),
    "hurdle_gamma": ("cost", lambda eta, alpha, psi: hurdle(psi, gamma(exp(eta), alpha))),
    "hurdle_lognormal": (
        "cost",
        lambda eta, sigma, psi: hurdle(psi, stats.lognorm(sigma, scale=exp(eta))),
    ),
    "bernoulli": ("yes", lambda eta: stats.bernoulli(expit(eta))),
    "binomial": ("p(k, n)", lambda eta: stats.binom(ROWS.n, expit(eta))),
    "beta_binomial": ("p(k, n)", lambda eta, kappa: stats.betabinom(ROWS.n, *shapes(eta, kappa))),
    "zero_inflated_binomial": (
        "p(k, n)",
        lambda eta, psi: Inflated(psi, stats.binom(ROWS.n, expit(eta))),
    ),
    "poisson": ("m", lambda eta: stats.poisson(exp(eta))),
    "negativebinomial": ("m", negative_binomial),
    "zero_inflated_poisson": ("k", lambda eta, psi: Inflated(psi, stats.poisson(exp(eta)))),
    "zero_inflated_negativebinomial": (
        "k",
        lambda eta, alpha, psi: Inflated(psi, negative_binomial(eta, alpha)),
    ),
    "hurdle_poisson": ("k", lambda eta, psi: hurdle(psi, stats.poisson(exp(eta)))),
    "hurdle_negativebinomial": (
        "k",
        lambda eta, alpha, psi: hurdle(psi, negative_binomial(eta, alpha)),
    ),
    "categorical": ("grade", lambda eta: levels(softmax(eta))),
    "multinomial": (
        "counts(k, rest, yes)",
        lambda eta: stats.multinomial(COUNTS.sum(1), softmax(eta)),
    ),
    "dirichlet_multinomial": (
        "counts(k, rest, yes)",
        lambda eta: stats.dirichlet_multinomial(exp(eta), COUNTS.sum(1)),
    ),
    "cumulative": ("grade", cumulative),
    "sratio": ("grade", stopping),
}
FORMS = {
    "plain": "{} ~ x",
    "groups": "{} ~ x + (x|g)",
    "weighted": "weighted({}, w) ~ x + (x|g)",
    "censored": "censored({}, side) ~ x + (x|g)",
    "truncated": "truncated({}, lb=low, ub=high) ~ x + (x|g)",
}
CASES = [(family, FORMS[form]) for family in TABLE for form in FORMS] + [
    ("weibull", "weighted(censored({}, side), w) ~ x + (x|g)"),
    ("poisson", "weighted(truncated({}, lb=low, ub=high), w) ~ x + (x|g)"),
    ("gaussian", "constrained({}, 0, 3) ~ x + (x|g)"),
]


def response_values(family):
    name = TABLE[family][0]
    return COUNTS if "counts" in name else ROWS["k" if "p(" in name else name].to_numpy()


def rows_for(family):
    """With limits of truncation that differ by row, and that some counts lie on."""
    y = response_values(family)
    if y.dtype.kind == "i":
        return ROWS.assign(low=np.minimum(ROWS.m, 2), high=ROWS.m + ROWS.yes + (ROWS.m < 3))
    return ROWS.assign(low=y / 3, high=y * 1.2)


def expected_terms(family, formula, values):
    rows, y = rows_for(family), response_values(family)
    per_level = family in ("categorical", "multinomial", "dirichlet_multinomial")
    x = rows[["x"]].to_numpy() if per_level else rows.x.to_numpy()
    others = dict(values)
    eta = others.pop("x") * x
    if "Intercept_centered" in others:
        eta = eta - eta.mean(0) + others.pop("Intercept_centered")
    if "|" in formula:
        eta = eta + others.pop("1|g")[rows.g] + others.pop("x|g")[rows.g] * x
    given = TABLE[family][1](eta, **{k: v for k, v in others.items() if "|" not in k})

    terms, step = log_density(given, y), int(y.dtype.kind == "i")
    if "censored" in formula:  # a count that is right-censored is at least what was seen
        terms = np.where(rows.side == "right", np.log(1 - given.cdf(y - step)), terms)
        terms = np.where(rows.side == "left", np.log(given.cdf(y)), terms)
    if "truncated" in formula:
        terms = terms - np.log(given.cdf(rows.high) - given.cdf(rows.low - step))
    if "constrained" in formula:
        terms = terms - np.log(given.cdf(3) - given.cdf(0))
    return terms * (rows.w.to_numpy() if "weighted" in formula else 1)


def check(model, family, formula):
    """The unknowns keep every linear predictor above 0, as the inverse links need."""
    rng, graph = np.random.default_rng(1), model.likelihood.snapshot.model
    values = {
        name: rng.uniform(0.05, 0.2, unknown.start.shape) + 0.7 * ("|" not in name and name != "x")
        for name, unknown in model.likelihood.snapshot.unknowns.items()
    }
    if "threshold" in values:
        values["threshold"] = np.array([-0.4, 0.9])
    [observed] = graph.observed_RVs
    free = {rv: rv.type() for rv in graph.free_RVs}
    data = graph.rvs_to_values[observed]
    with interpreting():
        terms = stabilised(conditional_logp(free | {observed: data})[data])
        slopes = pytensor.grad(terms.sum(), list(free.values()), disconnected_inputs="ignore")
        function = pytensor.function(
            list(free.values()), [terms, *slopes], mode=INTERPRETED, on_unused_input="ignore"
        )
        found, *slopes = function(*(values[rv.name] for rv in free))
    np.testing.assert_allclose(found, expected_terms(family, formula, values), rtol=1e-7)
    assert all(np.isfinite(slope).all() for slope in slopes)


def test_the_table_has_every_family():
    assert TABLE.keys() == FAMILIES.keys()


@pytest.mark.parametrize(("family", "form"), CASES)
def test_a_likelihood_is_right_or_refused(family, form):
    formula = form.format(TABLE[family][0])
    if any(limit in form and limit not in FAMILIES[family].limits for limit in LIMITS):
        with pytest.raises(bk.InputError, match=r"response cannot be|must be the whole response"):
            bk.regression(formula, rows_for(family), family)
    else:
        check(bk.regression(formula, rows_for(family), family), family, formula)


@pytest.mark.parametrize("family", ["gamma", "hurdle_gamma", "t"])
def test_a_bambi_model_is_weighted_rightly_and_left_alone(family):
    formula = FORMS["weighted"].format(TABLE[family][0])
    theirs = bambi.Model(formula, ROWS, family, noncentered=False)
    check(bk.from_pymc(theirs), family, formula)
    assert theirs.response_term.is_weighted
    assert not theirs.built
