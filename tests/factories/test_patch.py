import numpy as np
import pytest
from scipy.special import expit

import bayeskit as bk
from bayeskit.numerics.point import PrecisePoint


def groups(tau):
    rng = np.random.default_rng(0)
    trials = rng.integers(10, 200, 200)
    return rng.binomial(trials, expit(rng.normal(-1, tau, 200))), trials


def log_likelihood(successes, trials, mu, tau):
    """By Gauss-Hermite quadrature, up to a constant."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(150)
    logits = mu + tau * nodes[:, None]
    terms = successes * logits - trials * np.logaddexp(0, logits)
    return np.log(weights @ np.exp(terms)).sum()


@pytest.mark.parametrize("tau", [0, 0.3])
def test_the_patch_and_what_lies_beyond_it_match_quadrature(tau):
    model = bk.hierarchical_binomial(*groups(tau))
    assert len(model.likelihood._patch) > 4
    mus, taus = (grid.ravel() for grid in np.meshgrid([-3, -1.05, -1, -0.9], [0.01, 0.2, 0.35]))
    found = model.log_likelihood({"mu": PrecisePoint.at(mus), "tau": PrecisePoint.at(taus)})
    expected = [log_likelihood(*groups(tau), *at) for at in zip(mus, taus, strict=True)]
    assert np.ptp(found - expected) < 4e-3


@pytest.mark.parametrize("prior", [bk.Normal(0, 2), bk.Normal(-1.4, 0.01)])
def test_nuts_inside_and_outside_the_patch(prior):
    data = groups(0.3)
    fit = bk.fit(bk.hierarchical_binomial(*data, mu=prior), seed=1)
    axes = [fit[name].mean() + fit[name].sd() * np.linspace(-6, 6, 25) for name in ("mu", "tau")]
    mus, taus = (grid.ravel() for grid in np.meshgrid(*axes))
    logs = np.array([log_likelihood(*data, *at) for at in zip(mus, taus, strict=True)])
    weights = np.exp(logs - logs.max() + prior.logpdf(mus) - taus**2 / 2)
    for name, values in (("mu", mus), ("tau", taus)):
        expected = np.average(values, weights=weights)
        assert fit[name].mean() == pytest.approx(expected, abs=4 * fit[name].mcse())
