"""Modes that lie far out in every prior of the grid, and that the first anchor cannot see."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeskit as bk

GAP = np.arange(-8, 20, 0.01)
LIKELIHOOD = (0.9 * stats.norm.pdf(14, GAP, 1) + 0.1 * stats.norm.pdf(14, 0, 20)) ** 16


@pytest.fixture(scope="module")
def fit():
    """It treats the measurements as outliers, and has enough draws to need no other anchor."""
    with pm.Model() as model:
        gap = pm.Normal("a", 0, 0.65) - pm.Normal("b", 0, 0.65)
        parts = [pm.Normal.dist(gap, 1), pm.Normal.dist(0, 20)]
        pm.Mixture("y", [0.9, 0.1], parts, observed=np.full(16, 14.0))
    return bk.fit(model, seed=1, draws=5000)


@pytest.mark.parametrize(
    ("priors", "over", "mean_and_sd"),
    [
        (
            {"a": "Normal(0, s)"},
            {"s": [0.65, 0.75, 0.85]},
            lambda row: (0, np.hypot(row.s, 0.65)),
        ),
        (
            {"a": "Normal(m, 0.65)", "b": "Normal(-m, 0.7)"},
            {"m": [0, 0.3, 0.6]},
            lambda row: (2 * row.m, np.hypot(0.65, 0.7)),
        ),
        (
            {"a": "Normal(0, s)", "b": "Normal(0, t)"},
            {"s": [0.65, 0.75], "t": [0.65, 0.75]},
            lambda row: (0, np.hypot(row.s, row.t)),
        ),
    ],
    ids=["widening", "moving", "only together"],
)
def test_data_that_stop_being_outliers(fit, priors, over, mean_and_sd):
    table = bk.sweep(fit, priors, over, claim="P(a - b > 6) <= 0.5").table
    weights = [LIKELIHOOD * stats.norm.pdf(GAP, *mean_and_sd(row)) for row in table.itertuples()]
    chances = np.array([masses @ (GAP > 6) / masses.sum() for masses in weights])
    assert chances[0] < 0.001 < 0.5 < chances[-1]
    assert table["value"].to_numpy() == pytest.approx(chances, abs=0.02)


def test_a_mode_at_the_edge_of_a_mixture_component():
    """The likelihood rules out the component's typical values, but not its edge."""
    prior = "0.5*Uniform(0, 0.45) + 0.5*Uniform(edge, 1)"
    model, claim = bk.coin_bias(5000, 5000), "P(theta < 0.5) >= 0.95"
    table = bk.sweep(model, prior, {"edge": [0.5, 0.55]}, claim=claim, seed=1).table
    assert table["value"].to_numpy() == pytest.approx([0, 0.5], abs=0.02)
