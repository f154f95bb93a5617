"""One fitter must serve both of the hard cases: well separated modes, and heavy tails."""

import numpy as np
import pytest

import bayeskit as bk
from bayeskit.posterior.mixtures import close_mixture, short_mixture

SEPARATED = [
    "0.49*Normal(-20, 1) + 0.02*Normal(0, 1) + 0.49*Normal(20, 1)",
    "0.98*Normal(0, 1) + 0.02*Normal(300, 0.1)",
    "0.9*Beta(200, 800) + 0.1*Beta(800, 200)",
    "0.6*Gamma(100, 100) + 0.4*Gamma(100, 0.1)",
]


@pytest.mark.parametrize("text", SEPARATED)
def test_a_short_mixture_recovers_each_separate_mode(text):
    def components(prior):
        return np.array(sorted((p.prior.mean(), p.prior.sd(), p.weight) for p in prior.pieces))

    truth = bk.prior(text)
    fitted = short_mixture(truth.quantile, truth.support, ess=np.inf)
    assert components(fitted) == pytest.approx(components(truth), rel=0.01, abs=1e-3)


@pytest.mark.parametrize("text", ["Cauchy(0, 1)", "StudentT(3, 0, 1)", "HalfCauchy(1)"])
def test_a_short_mixture_follows_a_heavy_tail(text):
    truth = bk.prior(text)
    fitted = short_mixture(truth.quantile, truth.support, ess=np.inf)
    assert fitted.origin.misfit < 0.003
    tails = np.array([0.1, 0.03, 0.01])
    assert fitted.sf(truth.quantile(tails, upper=True)) == pytest.approx(tails, rel=0.15)


@pytest.mark.parametrize("text", ["StudentT(3, 0, 1)", "Cauchy(0, 1)", SEPARATED[2]])
def test_a_close_mixture_holds_far_into_both_tails(text):
    truth = bk.prior(text)
    fitted, misfit = close_mixture(truth)
    assert misfit < 1e-4
    tails = np.array([1e-2, 1e-4, 1e-5])
    assert fitted.cdf(truth.quantile(tails)) == pytest.approx(tails, rel=0.1)
    assert fitted.sf(truth.quantile(tails, upper=True)) == pytest.approx(tails, rel=0.1)
