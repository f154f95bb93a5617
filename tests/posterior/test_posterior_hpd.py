"""Highest-density sets: several modes, bounds, U shapes, heavy tails and discrete values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeskit as bk
from bayeskit.posterior.density import Density
from bayeskit.priors.numerical import Tabulated

SIZE = 4000
TWO_HILLS = "0.5*Beta(205, 805) + 0.5*Beta(805, 205)"


@pytest.mark.parametrize(
    ("text", "intervals", "digits"),
    [
        ("Beta(21, 10)", [(0.51446, 0.83409)], 5),
        ("Beta(18.4, 108)", [(0.08664, 0.20768)], 5),
        ("Gamma(2.5, 0.5)", [(0.29624, 11.19146)], 5),
        ("Beta(1, 21)", [(0, 0.13295)], 5),
        ("Beta(21, 1)", [(0.86705, 1)], 5),
        ("Beta(0.5, 0.5)", [(0, 0.46077), (0.53923, 1)], 5),
        ("Beta(1, 1)", [(0.025, 0.975)], 5),
        ("Cauchy(0, 1)", [(-12.7062, 12.7062)], 4),
        ("HalfCauchy(1)", [(0, 12.7062)], 4),
        ("Normal(1e8, 0.01)", [(1e8 - 0.0196, 1e8 + 0.0196)], 5),
        ("Normal(0, 1e-9)", [(-1.95996e-9, 1.95996e-9)], 14),
        (TWO_HILLS, [(0.1784, 0.2279), (0.7721, 0.8216)], 4),
    ],
)
def test_hpd_of_a_density(text, intervals, digits):
    assert_allclose(bk.Posterior.from_prior(text).hpd(), intervals, rtol=0, atol=0.5 / 10**digits)


@pytest.mark.parametrize(
    ("y", "prob", "intervals", "digits"),
    [
        ([-10.3, -10, -9.4, 9.8, 10, 10.3], 0.95, [(-11.02, -8.51), (8.65, 11.15)], 2),
        ([-5, 5], 0.8, [(-6.618, -2.051), (2.051, 6.618)], 3),
    ],
)
def test_hpd_of_a_tabulated_cauchy_likelihood(y, prob, intervals, digits):
    def kernel(at):
        return -sum(np.log1p((at.x - value) ** 2) for value in y)

    density = Tabulated(kernel, (-np.inf, np.inf), np.array(y, float), lambda _: 2 * len(y) - 1)
    hpd = bk.Posterior(Density(density)).hpd(prob)
    assert_allclose(hpd, intervals, rtol=0, atol=0.5 / 10**digits)


def test_spikes_that_round_onto_a_bound_mirror():
    ((zero, high),) = bk.Posterior.from_prior("Beta(0.01, 10.01)").hpd()
    ((low, one),) = bk.Posterior.from_prior("Beta(10.01, 0.01)").hpd()
    assert (zero, one, 1 - low) == (0, 1, pytest.approx(high))


def test_every_one_of_many_modes_is_found():
    posterior = bk.Posterior.from_prior(bk.Mixture([bk.Normal(20 * n, 1) for n in range(12)]))
    assert_allclose(posterior.hpd(), 20 * np.arange(12)[:, None] + [-1.96, 1.96], atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("text", "prob"),
    [
        ("Normal(1e8, 0.01)", 0.95),
        ("Gamma(2.5, 0.5)", 0.95),
        ("Gamma(2.5, 0.5)", 0.5),
        ("Beta(1, 21)", 0.95),
        ("Beta(10.1, 0.1)", 0.95),
        ("Beta(0.5, 0.5)", 0.6),
        ("Beta(0.01, 0.01)", 0.95),
        ("Beta(0.1, 0.1)", 0.95),
        ("Cauchy(0, 1)", 0.95),
        ("HalfCauchy(1)", 0.95),
        (TWO_HILLS, 0.95),
        ("0.94*Normal(0, 1) + 0.06*Normal(50, 0.5)", 0.95),
        ("0.4*Normal(-8, 1) + 0.3*Normal(0, 1) + 0.3*Normal(8, 1)", 0.9),
        ("0.5*Cauchy(-20, 1) + 0.5*Cauchy(20, 1)", 0.8),
    ],
)
def test_hpd_of_draws_is_that_of_their_density(text, prob, seed):
    prior = bk.prior(text)
    truth = np.array(bk.Posterior.from_prior(prior).hpd(prob))
    found = np.array(bk.Posterior.from_draws(prior.sample(SIZE, seed), prior.support).hpd(prob))
    assert found.shape == truth.shape
    assert np.array_equal(np.isin(found, prior.support), np.isin(truth, prior.support))
    error = np.sqrt(prob * (1 - prob) / SIZE)
    assert np.diff(prior.cdf(found)).sum() == pytest.approx(prob, abs=4 * error)
    # An end's rank has the error of a quantile, and as much again from the estimated density.
    levels = prior.cdf(truth)
    errors = np.sqrt(levels * (1 - levels) / SIZE + 2 * error**2)
    assert np.all(np.abs(prior.cdf(found) - levels) <= 4 * errors)


@pytest.mark.parametrize("seed", range(3))
def test_hpd_of_draws_leaves_out_the_floor_of_a_shallow_valley(seed):
    # Where the gap lies on so level a floor is barely determined, but its length is.
    draws = bk.Beta(0.5, 0.5).sample(SIZE, seed)
    (zero, start), (end, one) = bk.Posterior.from_draws(draws, (0, 1)).hpd()
    assert (zero, one) == (0, 1)
    assert end - start == pytest.approx(0.07846, rel=4 / np.sqrt(0.05 * SIZE))


@pytest.mark.parametrize("seed", range(6))
def test_a_long_run_invents_no_modes(seed):
    posterior = bk.Posterior.from_draws(np.random.default_rng(seed).normal(size=200_000))
    assert np.ravel(posterior.hpd(0.5)) == pytest.approx([-0.6745, 0.6745], abs=0.05)
    assert abs(posterior.mode()) < 0.1


def test_hpd_of_draws_stays_within_them_when_no_support_is_given():
    draws = bk.Beta(1, 21).sample(SIZE, seed=1)
    ((low, _),) = bk.Posterior.from_draws(draws).hpd()
    assert low == draws.min()


@pytest.mark.parametrize(
    ("values", "weights", "prob", "intervals"),
    [
        (range(5), [1, 2, 4, 2, 1], 0.8, [(1, 3)]),
        (range(5), [4, 1, 0.5, 1, 3.5], 0.75, [(0, 0), (4, 4)]),
        (range(5), [1, 1, 1, 1, 1], 0.6, [(1, 3)]),
        ([0, 1, 100], [1, 1, 1], 0.99, [(0, 1), (100, 100)]),
        ([0.1, 0.2, 0.3, 0.4, 0.5], [1, 1, 0, 1, 1], 0.99, [(0.1, 0.2), (0.4, 0.5)]),
        ([7], [1], 0.95, [(7, 7)]),
    ],
)
def test_hpd_of_weights(values, weights, prob, intervals):
    assert bk.Posterior.from_weights(values, weights).hpd(prob) == intervals


def test_hpd_of_counts():
    rng = np.random.default_rng(1)
    assert bk.Posterior.from_draws(rng.binomial(1, 0.01, SIZE)).hpd() == [(0, 0)]
    draws = np.concatenate([rng.poisson(20, SIZE), rng.poisson(200, SIZE)])
    values = np.arange(400)
    truth = bk.Posterior.from_weights(values, stats.poisson.pmf(values, [[20], [200]]).sum(0))
    assert_allclose(bk.Posterior.from_draws(draws).hpd(), truth.hpd(), atol=2)
