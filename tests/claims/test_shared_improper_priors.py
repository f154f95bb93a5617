"""An improper prior that both hypotheses share cancels from their Bayes factor."""

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats

import bayeskit as bk

Y = np.array([0.9, 1.7, -0.3, 1.2, 0.6])


def test_a_users_model():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b", 0, 1), pm.HalfFlat("sigma"), observed=Y)

    def likelihood(b):  # with sigma integrated out
        return np.sum((Y - b) ** 2) ** -2

    expected = integrate.quad(lambda b: likelihood(b) * stats.norm.pdf(b), -9, 9)[0] / likelihood(0)
    test = bk.hypothesis_test(bk.fit(bk.from_pymc(model), seed=1), "b = 0")
    assert test.bf10 == pytest.approx(expected, abs=4 * test.bf10_error)


def test_a_derived_quantity_that_does_not_depend_on_it():
    fit = bk.fit(bk.two_means((Y, 2 * Y), "Normal(0, 2)", "Normal(0, 2)"), seed=1)
    test, chance = bk.hypothesis_test(fit, "difference < 0"), fit["difference"].prob(above=0)
    assert test.bf10 == pytest.approx(chance / (1 - chance), rel=0.05)
    with pytest.raises(bk.InputError, match="undefined under an improper prior"):
        _ = bk.hypothesis_test(fit, "effect_size < 0").bf10


def test_a_null_whose_posterior_is_improper_is_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", 1, 0.1) * pm.Flat("b"), 1, observed=Y)
    with pytest.raises(bk.InputError, match=r"Under the null a = 0.*improper"):
        bk.sensitivity(bk.from_pymc(model), claim="BF10(a = 0) > 3")
