import numpy as np
import pytest
from scipy import stats

import bayeskit as bk


@pytest.mark.parametrize(("name", "contrast"), [("difference", np.subtract), ("ratio", np.divide)])
def test_a_contrast_as_the_next_prior(name, contrast):
    fit = bk.fit(bk.two_proportions((10, 18), (50, 50)), method="exact")
    rng, size = np.random.default_rng(1), 200_000
    draws = contrast(rng.beta(19, 33, size), rng.beta(11, 41, size))
    prior = fit[name].as_prior()
    assert prior.origin.misfit < 0.005
    assert stats.kstest(draws, prior.cdf).statistic < prior.origin.misfit + 2 / size**0.5
