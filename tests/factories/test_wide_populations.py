"""A group's integrated likelihood keeps its digits at any tau, as a heavy-tailed prior needs."""

import numpy as np
import pytest
from scipy import special, stats

from bayeskit.factories.parts.logit_normal import binomial_groups, log_marginal


@pytest.mark.parametrize("tau", [1e7, 1e9, 1e14, 1e30, 1e100])
def test_a_likelihood_is_a_spike_or_a_step_beside_a_huge_tau(tau):
    def limit(mu, tau):
        """Three of ten integrates to a beta function, and none of ten is a step at 0."""
        return special.betaln(3, 7) + stats.norm.logpdf(0, mu, tau) + stats.norm.logcdf(0, mu, tau)

    groups = binomial_groups(np.array([3.0, 0.0]), np.array([7.0, 10.0]))
    mu, step = 0.7 * tau, 1e-5 * tau
    value, in_mu, in_tau = log_marginal(mu, tau, groups)
    assert value == pytest.approx(limit(mu, tau), abs=1e-4)
    rises = (
        limit(mu + step, tau) - limit(mu - step, tau),
        limit(mu, tau + step) - limit(mu, tau - step),
    )
    assert (2 * step * in_mu, 2 * step * in_tau) == pytest.approx(rises, rel=1e-3)
