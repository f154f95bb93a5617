"""The Monte Carlo error of a tail that chains visit seldom, and then for long."""

import numpy as np
import pymc as pm
from oracles import Grid, even, sampled
from scipy import stats

import bayeskit as bk

SEEDS = 8


def nested():
    """Return six rows of three cells, and the posterior of the two scales."""
    rng = np.random.default_rng(1)
    y = rng.normal(0, 1, (6, 1)) + rng.normal(0, 1, (6, 3))
    with pm.Model() as model:
        rows = pm.Normal("rows", 0, pm.HalfNormal("row_sd", 3), shape=6)
        cells = pm.Normal("cells", 0, pm.HalfNormal("cell_sd", 3), shape=18)
        pm.Normal("y", rows[np.arange(18) // 3] + cells, 0.15, observed=y.ravel())

    def log_joint(row_sd, cell_sd):
        within = cell_sd**2 + 0.15**2
        means = sum(stats.norm.logpdf(m, 0, np.sqrt(row_sd**2 + within / 3)) for m in y.mean(1))
        scatter = -6 * np.log(within) - 3 * y.var(1).sum() / (2 * within)
        return means + scatter - (row_sd**2 + cell_sd**2) / 18

    return bk.from_pymc(model), Grid(log_joint, row_sd=even(0, 10, 4000), cell_sd=even(0, 5, 200))


def test_the_errors_of_a_nested_scales_lower_tail_are_as_large_as_they_claim():
    model, grid = nested()
    levels = np.array([0.01, 0.05])
    marks = np.interp(levels, grid.weights.sum(1).cumsum(), np.linspace(0, 10, 4001)[1:])
    scales = [sampled(model, seed)["row_sd"] for seed in range(SEEDS)]
    for level, mark in zip(levels, marks, strict=True):
        scores = [(s.prob(below=mark) - level) / s.prob_mcse(below=mark) for s in scales]
        assert np.sum(np.square(scores)) < stats.chi2.ppf(0.999, SEEDS)
