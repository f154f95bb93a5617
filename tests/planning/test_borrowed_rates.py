"""A hierarchy of Poisson rates, and the prior that it gives a new trial."""

import numpy as np
import pytest
from oracles import even
from scipy import special, stats

import bayeskit as bk

EVENTS, EXPOSURE = np.array([31, 18, 54, 22, 0]), np.array([102, 75, 140, 96, 4])


@pytest.fixture(scope="module")
def new_rate_cdf():
    """The distribution of a new trial's rate, by brute force."""
    (mus, _), (taus, _) = even(-5, 2.5, 300), even(0, 4, 200)
    scores, log_weights = np.linspace(-7, 7, 561), []
    for tau in taus:
        expected = np.exp(mus[:, None, None] + tau * scores) * EXPOSURE[:, None]
        groups = stats.poisson.pmf(EVENTS[:, None], expected) @ stats.norm.pdf(scores)
        log_weights.append(np.log(groups + 1e-300).sum(1) + stats.halfnorm.logpdf(tau))
    weights = special.softmax(log_weights)
    return lambda rate: np.sum(weights * special.ndtr((np.log(rate) - mus) / taus[:, None]))


@pytest.mark.parametrize("unit", [1, 1e-7])
def test_the_borrowed_prior_is_a_new_trials_rate_in_any_unit(new_rate_cdf, unit):
    prior = bk.historical_prior(bk.hierarchical_poisson(EVENTS, EXPOSURE / unit))
    for rate in (0.02, 0.15, 0.28, 0.5, 3):
        assert prior.borrowed.cdf(rate * unit) == pytest.approx(new_rate_cdf(rate), abs=5e-4)
    assert prior.median() == pytest.approx(prior.borrowed.median())


def test_a_trial_borrows_unless_its_controls_disagree():
    prior = bk.historical_prior(bk.hierarchical_poisson(EVENTS, EXPOSURE))

    def control(events, prior):
        return bk.fit(bk.two_rates((events, 9), (40, 80), prior), method="exact")["control"]

    assert control(12, prior).sd() < 0.75 * control(12, "jeffreys").sd()
    assert control(120, prior).median() == pytest.approx(3, rel=0.03)


def test_log_rates_are_not_passed_off_as_rates():
    logs = bk.hierarchical_normal(np.log([0.3, 0.24, 0.39]), [0.2] * 3, tau="HalfNormal(1)")
    with pytest.raises(bk.InputError, match=r"bk\.hierarchical_poisson") as error:
        bk.two_rates((12, 9), (40, 80), control=bk.historical_prior(logs))
    assert "Truncated" not in str(error.value)
    with pytest.raises(bk.InputError, match=r"bk\.hierarchical_poisson"):
        bk.historical_prior(bk.poisson_rate(7, 20))


def test_without_events_a_flat_mean_is_improper():
    with pytest.raises(bk.InputError, match="improper"):
        bk.fit(bk.hierarchical_poisson([0, 0, 0], [5, 8, 2]))
