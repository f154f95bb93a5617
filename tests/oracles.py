"""Answers by brute force, and comparisons scaled by the Monte Carlo error."""

from functools import reduce

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import logsumexp

import bayeskit as bk

SCHOOLS = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
CONTROLS = [23, 12, 19, 9, 39, 6, 9, 10], [107, 44, 51, 39, 139, 20, 78, 35]
CLUSTERS = [-10.3, -10, -9.4, 9.8, 10, 10.3]
TWO_BETAS = "0.5*Beta(200, 800) + 0.5*Beta(800, 200)"


def sampled(model, seed=1, draws=1000):
    """A fit under default settings, which must have come from NUTS."""
    fit = bk.fit(model, seed=seed, draws=draws)
    assert fit.method == "nuts"
    assert fit.diagnostics.ok
    return fit


def assert_mean(fit, name, expected, of=lambda x: x, slack=0.0):
    """The mean of a function of the draws is within four standard errors, plus ``slack``."""
    values = np.asarray(of(fit[name].source.chains), float)
    error = values.std() / np.sqrt(array_stats.ess(values / np.ptp(values), method="mean"))
    assert abs(values.mean() - expected) <= 4 * error + slack, (name, values.mean(), expected)


def assert_moments(fit, name, mean, sd, slack=0.0):
    assert_mean(fit, name, mean, slack=slack)
    assert_mean(fit, name, 1, lambda x: ((x - mean) / sd) ** 2, slack=2 * slack / sd)


def assert_evidence(fit, expected):
    assert fit.log_evidence_error <= 0.02
    assert abs(fit.log_evidence - expected) <= 4 * fit.log_evidence_error + 1e-4


def even(low, high, count=400):
    """Midpoints, and the width of each one's cell."""
    return cells(np.linspace(low, high, count + 1))


def logarithmic(low, high, count=300):
    logs, widths = even(np.log(low), np.log(high), count)
    return np.exp(logs), np.exp(logs) * widths


def cells(edges):
    return (edges[1:] + edges[:-1]) / 2, np.diff(edges)


class Grid:
    """A posterior by the midpoint rule. ``log_joint`` takes the axes by name."""

    def __init__(self, log_joint, **axes):
        places, widths = zip(*axes.values(), strict=True)
        self.places = dict(zip(axes, np.ix_(*places), strict=True))
        terms = log_joint(**self.places) + np.log(reduce(np.multiply, np.ix_(*widths)))
        self.log_evidence = logsumexp(terms)
        self.weights = np.exp(terms - self.log_evidence)

    def mean(self, name, of=lambda x: x):
        return float((self.weights * of(self.places[name])).sum())

    def sd(self, name):
        mean = self.mean(name)
        return self.mean(name, lambda x: (x - mean) ** 2) ** 0.5

    def assert_matches(self, fit):
        """In the evidence, and in a bounded function of each unknown, so that any tails will do."""
        if fit.model.proper:
            assert_evidence(fit, self.log_evidence)
        for name in self.places:
            spread = fit[name].spread()
            for mark in fit[name].quantile([0.1, 0.5, 0.9]):

                def step(x, mark=mark, spread=spread):
                    return np.tanh((x - mark) / spread)

                assert_mean(fit, name, self.mean(name, step), step)
