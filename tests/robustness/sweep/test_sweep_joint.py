"""Sweeps over priors on a whole array."""

import numpy as np
import pymc as pm
import pytest
from scipy import optimize, stats

import bayeskit as bk


def assert_matches(result, mean, sd, log_evidence_ratio):
    table = result.table
    assert (np.abs(table["mean"] - mean) < 0.05 * sd).all()
    assert table["log_evidence_ratio"].to_numpy() == pytest.approx(log_evidence_ratio, abs=0.06)


def test_the_concentration_of_a_dirichlet():
    counts, a = np.array([14, 4, 2]), np.array([0.5, 1, 3, 10])
    with pm.Model() as model:
        pm.Multinomial("counts", 20, pm.Dirichlet("share", np.ones(3)), observed=counts)
    claim = "P(share[0] > 0.5) >= 0.8"
    result = bk.sweep(model, "Dirichlet([a, a, a])", {"a": a}, claim=claim, seed=1)
    first = stats.beta(a + 14, 2 * a + 6)
    evidence = stats.dirichlet_multinomial.logpmf(counts, np.outer(a, [1, 1, 1]), 20)
    assert_matches(result, first.mean(), first.std(), evidence - evidence[1])
    (place,), (error,) = result.tipping_points, result.tipping_errors
    root = optimize.brentq(lambda a: stats.beta.sf(0.5, a + 14, 2 * a + 6) - 0.8, 0.5, 10)
    assert abs(place - root) < 4 * error < 0.5
    assert result.anchors < 15


def test_the_shape_of_an_lkj_prior():
    y = np.random.default_rng(1).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 12)
    with pm.Model() as model:
        lower = pm.LKJCorr("lower", n=2, eta=1)
        pm.Normal("y", pm.Deterministic("r", lower[1, 0]) * y[:, 0], lower[1, 1], observed=y[:, 1])
    eta, r = np.array([1, 2, 8]), np.linspace(-1, 1, 2001)[1:-1]
    result = bk.sweep(model, "LKJCorr(2, eta)", {"eta": eta}, target="r", seed=1)
    given = stats.norm.pdf(y[:, 1:], y[:, :1] * r, np.sqrt(1 - r**2)).prod(0)
    weights = stats.beta.pdf((r + 1) / 2, eta[:, None], eta[:, None]) * given
    evidence = weights.sum(1)
    mean = weights @ r / evidence
    sd = np.sqrt(weights @ r**2 / evidence - mean**2)
    assert_matches(result, mean, sd, np.log(evidence / evidence[0]))


@pytest.fixture(scope="module")
def pair():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b", 0, 1, shape=2), 1, observed=[-1, 2])
    return bk.from_pymc(model)


def test_an_ordered_prior_is_normalised(pair):
    s = np.array([1, 3])
    result = bk.sweep(pair, "Ordered(Normal(0, s))", {"s": s}, target="b[1] - b[0]", seed=1)
    weight = s**2 / (s**2 + 1)
    mean, sd = 3 * weight, np.sqrt(2 * weight)
    gap = stats.truncnorm(-mean / sd, np.inf, mean, sd)
    logs = stats.norm.logpdf([[-1], [2]], 0, np.hypot(s, 1)).sum(0)
    ratios = logs - logs[0] + np.log(2 * stats.norm.sf(0, mean, sd))
    assert_matches(result, gap.mean(), gap.std(), ratios)


def test_a_list_of_priors_is_refused(pair):
    with pytest.raises(bk.InputError, match=r"map each, such as 'b\[0\]'"):
        bk.sweep(pair, "Normal([0, 1], s)", {"s": [1, 2]}, target="b[0]")
