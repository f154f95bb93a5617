"""Replicated data, against the distributions that they should follow."""

import numpy as np
import pytest
from scipy import stats

import bayeskit as bk
from bayeskit.decisions.predictive_checks import Replicated, predictive_check


def check(model, seed=1):
    return predictive_check(bk.fit(model, method="exact", seed=seed))


def test_replicates_follow_the_two_predictives():
    (found,) = check(bk.drug_testing(50, 100, "Beta(3.4, 23)"))
    assert (found.label, found.observed) == ("positives", 50)
    before, after = stats.betabinom(100, 3.4, 23), stats.betabinom(100, 53.4, 73)
    for replicates, truth in ((found.prior, before), (found.posterior, after)):
        assert replicates.mean() == pytest.approx(truth.mean(), abs=4 * truth.std() / 500**0.5)
    tail = after.sf(49)
    assert found.tail == pytest.approx(2 * tail, abs=8 * (tail * (1 - tail) / 500) ** 0.5)


def test_a_wrong_sigma_shows_in_the_spread():
    mean, sd, *_ = check(bk.normal_normal(np.random.default_rng(1).normal(0, 3, 40), sigma=1))
    assert mean.prior is None
    assert mean.tail > 0.5
    assert sd.tail == 0
    assert "unusual" in repr(sd)


def test_ties_count_on_both_sides():
    assert Replicated("x", 0, None, np.zeros(10)).tail == 1
    assert Replicated("x", 8, None, np.arange(10.0)).tail == pytest.approx(0.4)


def test_the_seed_fixes_the_replicates():
    first, again, other = (check(bk.coin_bias(20, 9), seed)[0] for seed in (1, 1, 2))
    assert np.array_equal(first.posterior, again.posterior)
    assert not np.array_equal(first.posterior, other.posterior)


@pytest.mark.parametrize(
    "model",
    [
        bk.coin_bias(0, 0),
        bk.coin_bias(9, 3, "Beta(0.001, 0.001)", stop="tails"),
        bk.poisson_rate(3, 1e-9, "InverseGamma(0.001, 0.001)"),
        bk.two_proportions((1, 2), (3, 4)),
        bk.cauchy_location([1, 2, 5], "Cauchy(0, 1e9)"),
        bk.normal_normal([1, 2, 5], "OnVariance(InverseGamma(0.001, 0.001))", 2),
        bk.hierarchical_normal([1, 5, 9], 1, 3, "InverseGamma(0.001, 0.001)"),
        bk.hierarchical_beta_binomial([1, 5, 0], [9, 9, 0], 0.3),
    ],
)
def test_vague_priors_give_finite_replicates(model):
    checks = check(model)
    assert bool(checks) == bool(model.likelihood.sample_size)
    for each in checks:
        assert np.isfinite(each.posterior).all()
        assert np.isfinite(each.prior).all()


def test_no_data_leave_nothing_to_check():
    assert check(bk.normal_normal([], 1, "Normal(0, 1)")) == []


def test_many_groups_take_fewer_replicates():
    y = np.random.default_rng(1).normal(0, 2**0.5, 50_000)
    checks = check(bk.hierarchical_normal(y, 1, "Normal(0, 1)", 1))
    assert {len(each.posterior) for each in checks} == {100}


def test_a_pymc_model_with_latent_groups():
    import pymc as pm

    y = np.array([2.8, 0.8, -0.3, 0.7, -0.1, 0.1, 1.8, 1.2])
    with pm.Model() as pymc_model:
        effects = pm.Normal("effects", pm.Normal("mu", 0, 5), 1, shape=8)
        pm.Normal("y", effects, 1, observed=y)
    mean, *rest = predictive_check(bk.fit(bk.from_pymc(pymc_model), seed=1))
    assert all(each.fitted for each in rest)  # each value has an effect of its own
    assert mean.prior.std() == pytest.approx((25 + 2 / 8) ** 0.5, rel=4 / 1000**0.5)
    assert mean.posterior.std() == pytest.approx((2 / 8) ** 0.5, rel=4 / 1000**0.5)
    with pytest.raises(bk.InputError, match="sample_posterior_predictive"):
        bk.predict(bk.fit(bk.from_pymc(pymc_model), seed=1))
