"""Adaptive quadrature, against SciPy's distributions."""

import numpy as np
import pytest
from scipy import stats

from bayeskit.numerics.quadrature import Panels

LEVELS = np.array([1e-100, 1e-9, 0.025, 0.5, 0.975])


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("known", [stats.norm(0.1, 2), stats.lognorm(3), stats.cauchy(5, 1e-3)])
def test_total_tails_and_quantiles(known, upper):
    panels = Panels.of(lambda at: known.logpdf(at.x) + 7, known.support(), known.ppf([0.3, 0.6]))
    x = known.isf(LEVELS) if upper else known.ppf(LEVELS)
    assert panels.log_total == pytest.approx(7, abs=1e-8)
    assert panels.tail(x, upper) == pytest.approx(LEVELS, rel=1e-7, abs=0)
    assert panels.tail_quantile(LEVELS, upper) == pytest.approx(x, rel=1e-7, abs=0)
