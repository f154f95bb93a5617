"""A prior that gives only the required members, against the Beta that it equals."""

import numpy as np
import pytest
from scipy import stats

import bayeskit as bk


class Ramp(bk.Prior):
    support = (0.0, 1.0)

    def log_density(self, at, given=None):
        return np.log(2) + at.log

    def order(self, end):
        return {0.0: 2.0, 1.0: 1.0}.get(end, np.inf)

    def _tail(self, x, upper):
        return 1 - x**2 if upper else x**2


def test_summaries_come_numerically():
    prior, known = Ramp(), stats.beta(2, 1)
    assert (prior.mean(), prior.sd(), prior.mode()) == pytest.approx((2 / 3, known.std(), 1))
    assert prior.quantile([1e-9, 0.3]) == pytest.approx(known.ppf([1e-9, 0.3]))


def test_it_serves_in_a_model():
    posterior = bk.fit(bk.coin_bias(7, 3, Ramp()), method="exact")["theta"]
    assert posterior.interval() == pytest.approx(stats.beta(9, 4).interval(0.95))


def test_what_it_cannot_do_is_refused():
    with pytest.raises(bk.InputError, match="cannot be widened"):
        Ramp().widen(2)
