"""Priors that put mass over many orders of magnitude, or where a rate rounds to 0 or 1."""

import numpy as np
import pymc as pm
import pytest
from oracles import assert_mean, sampled
from scipy import stats

import bayeskit as bk
from bayeskit.graph import model_graph
from bayeskit.priors import Power

EFFECTS = np.random.default_rng(0).normal(0, 4, 8)
VAGUE_VARIANCE = bk.OnVariance(bk.InverseGamma(0.001, 0.001))


def hierarchy(y, se):
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Flat("mu"), pm.HalfFlat("tau"), shape=len(y))
        pm.Normal("y", theta, se, observed=y)
    return bk.from_pymc(model)


@pytest.mark.parametrize(
    ("tau", "origin", "unit"),
    [("flat", 0, 1), ("flat", 1e9, 1), (Power(-0.5), 0, 1e8), (VAGUE_VARIANCE, 0, 1)],
)
def test_a_users_hierarchy_with_a_vague_scale_has_the_exact_posterior(tau, origin, unit):
    y = origin + unit * EFFECTS
    fit = sampled(hierarchy(y, unit).with_priors(tau=tau))
    exact = bk.fit(bk.hierarchical_normal(y, unit, tau=tau), method="exact")
    for name in ("mu", "tau"):
        mark = exact[name].quantile(0.3)
        assert_mean(fit, name, 0.3, lambda x, mark=mark: x < mark)


def test_a_spike_at_zero_is_refused_only_if_it_hides_mass():
    tau = "Gamma(0.001, 0.001)"
    exact = bk.fit(bk.hierarchical_normal(EFFECTS, 1, tau=tau), method="exact")
    assert 0.03 < exact["tau"].prob(below=1e-5) < 0.05
    with pytest.raises(bk.InferenceError, match=r"spike at zero that about [34]\.\d%"):
        bk.fit(hierarchy(EFFECTS, 1).with_priors(tau=tau), seed=1)
    exact = bk.fit(bk.hierarchical_normal(3 * EFFECTS, 1, tau=tau), method="exact")
    assert_mean(sampled(hierarchy(3 * EFFECTS, 1).with_priors(tau=tau)), "tau", exact["tau"].mean())


@pytest.mark.parametrize(("counts", "bounds"), [((10, 0), (0.5, 1)), ((0, 10), (0, 0.5))])
def test_a_truncated_spike_is_sampled_past_the_rounding_of_a_rate(counts, bounds):
    fit = sampled(bk.coin_bias(*counts, bk.Truncated(bk.Beta(0.005, 0.005), *bounds)))
    distance = stats.beta(0.005, 10.005)  # from the bound that the spike is on
    share = distance.cdf(1e-6) / distance.cdf(0.5)
    assert_mean(fit, "theta", share, lambda x: np.minimum(x, 1 - x) < 1e-6)


def test_draws_do_not_depend_on_which_priors_were_fitted_before(monkeypatch):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b", 0, 1), 1, observed=[1.0, 2.0])
    model = bk.from_pymc(model)

    def last_draws(*centres):
        monkeypatch.setattr(model_graph, "_graphs", type(model_graph._graphs)())
        priors = [bk.Truncated(bk.Cauchy(centre, 1), -50, 50) for centre in centres]
        return [sampled(model.with_priors(b=prior)).trace.posterior["b"] for prior in priors][-1]

    np.testing.assert_array_equal(last_draws(1.5, 30), last_draws(30))
