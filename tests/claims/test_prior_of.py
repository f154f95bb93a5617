"""A quantity's simulated prior, against answers by symmetry or by formula."""

import pytest
from scipy import stats

import bayeskit as bk
from bayeskit.claims.events import Event
from bayeskit.claims.prior_mass import prior_of
from bayeskit.errors import NotApplicableError
from bayeskit.model.quantity_prior import induced_prior

ARMS = bk.ab_test(arm=list("ABC"), outcome=[4, 5, 4], trials=[100] * 3, control="A")
NESTED = bk.normal_normal([1, 2], sigma=1, prior="Normal(Normal(0, 3), 1)")
GROUPS = bk.hierarchical_normal([28, 8, -3], [15, 10, 16], mu="Normal(0, 5)", tau=2)


@pytest.mark.parametrize(
    ("model", "text", "expected"),
    [
        (ARMS, "loss[A] <= 0", 1 / 3),
        (ARMS, "loss[A] > 0", 2 / 3),
        (NESTED, "theta - theta_mu > 1", stats.norm.sf(1)),
        (GROUPS, "theta[0] - theta[1] > 1", stats.norm.sf(1, scale=8**0.5)),
        (GROUPS, "theta[0] - theta_new > 1", stats.norm.sf(1, scale=8**0.5)),
        (GROUPS, "mean(theta) - mu > 1", stats.norm.sf(1, scale=2 / 3**0.5)),
    ],
)
def test_a_simulated_prior_has_the_right_probability(model, text, expected):
    event = Event.of(text)
    chance = event.probability(prior_of(model, event.quantity))
    assert chance.error < 0.003
    assert chance.value == pytest.approx(expected, abs=4 * chance.error)


def test_a_lift_has_an_exact_prior():
    """One uniform rate is over twice another with probability 1/4."""
    event = Event.of("lift[B] > 1")
    chance = event.probability(prior_of(ARMS, event.quantity))
    assert chance.value == pytest.approx(0.25, abs=1e-6)


def test_a_group_effect_has_the_prior_of_a_new_group():
    found = induced_prior(GROUPS, "theta[0]")
    assert (found.centre, found.spread) == pytest.approx((0, 29**0.5), abs=0.06)


def test_hyperparameters_that_the_draws_do_not_share_are_refused():
    model = ARMS.with_priors(theta="0.5*Beta(Gamma(2, 2), 2) + 0.5*Beta(1, 1)")
    with pytest.raises(NotApplicableError, match="inside a mixture"):
        prior_of(model, "max(theta)")
