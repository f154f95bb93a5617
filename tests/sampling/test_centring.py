"""A two-level hierarchy whose cells have plenty of data, and whose rows have little."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeskit as bk
from bayeskit.fitting.rerunning import recommended_setting

ROWS, NOISE = np.repeat(np.arange(5), 3), 0.2
_RNG = np.random.default_rng(3)
Y = _RNG.normal(0, 1, 5)[ROWS] + _RNG.normal(0, 3, 15)


@pytest.fixture(scope="module")
def model():
    with pm.Model() as mine:
        rows = pm.Normal("rows", 0, pm.HalfNormal("row_sd", 3), shape=5)
        cells = pm.Normal("cells", rows[ROWS], pm.HalfNormal("cell_sd", 3))
        pm.Normal("y", cells, NOISE, observed=Y)
    return bk.from_pymc(mine)


def exact_means(row_prior):
    row, cell = np.meshgrid(*[np.arange(0.02, 14, 0.04)] * 2)
    by_row, within = Y.reshape(5, 3), cell**2 + NOISE**2
    between = stats.norm.logpdf(by_row.mean(1)[:, None, None], 0, np.sqrt(row**2 + within / 3))
    logs = between.sum(0) - 5 * np.log(within) - 3 * by_row.var(1).sum() / 2 / within
    weights = np.exp(logs) * row_prior.pdf(row) * stats.halfnorm.pdf(cell, scale=3)
    return {
        "row_sd": np.average(row, weights=weights),
        "cell_sd": np.average(cell, weights=weights),
    }


def test_only_the_cells_are_centred_and_the_posterior_is_right(model):
    baseline = bk.fit(model, seed=1)
    assert recommended_setting(baseline).parameterisation.kept_centred == {"cells"}
    far = bk.sensitivity(baseline, {"far": {"row_sd": "Gamma(50, 8)"}}).fits["far"]
    assert far.sample.runs[0].region.target.kept_centred == {"cells"}
    for fit, prior in (baseline, stats.halfnorm(scale=3)), (far, stats.gamma(50, scale=1 / 8)):
        for name, mean in exact_means(prior).items():
            assert abs(fit[name].mean() - mean) < 4 * fit[name].mcse()
