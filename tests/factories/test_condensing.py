"""The hierarchies' likelihoods over many groups, against SciPy's sum over every group."""

import numpy as np
import pytest
from scipy import stats

import bayeskit as bk
from bayeskit.numerics.point import PrecisePoint


@pytest.mark.parametrize("decades", [0, 0.01, 1, 8])
def test_the_normal_likelihood_is_right_to_rounding(decades):
    rng = np.random.default_rng(0)
    se = 10 ** rng.uniform(-decades, 0, 3000)
    y = rng.normal(1e3, np.hypot(se, 0.01))
    model = bk.hierarchical_normal(y, se)
    assert model.likelihood.cost < 400
    mus, taus = np.meshgrid([0, 1e3, 1e3 + 0.01], [0, 1e-6, 0.01, 1, 1e6])
    found = model.log_likelihood({"mu": PrecisePoint.at(mus), "tau": PrecisePoint.at(taus)})
    expected = stats.norm.logpdf(y, mus[..., None], np.hypot(se, taus[..., None])).sum(-1)
    assert found == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("most", [200, 100_000])
def test_the_beta_binomial_likelihood_is_right_to_rounding(most):
    rng = np.random.default_rng(0)
    trials = rng.integers(0, most, 2000)
    successes = rng.binomial(trials, rng.beta(1, 4, 2000))
    model = bk.hierarchical_beta_binomial(successes, trials)
    assert model.likelihood.cost < 250
    means, sizes = np.meshgrid([1e-4, 0.2, 0.9], [1e-3, 5, 1e3, 1e6])
    found = model.log_likelihood(
        {"mean": PrecisePoint.at(means), "concentration": PrecisePoint.at(sizes)}
    )
    alpha, beta = (means * sizes)[..., None], ((1 - means) * sizes)[..., None]
    expected = stats.betabinom.logpmf(successes, trials, alpha, beta).sum(-1)
    assert found == pytest.approx(expected, rel=1e-9)
