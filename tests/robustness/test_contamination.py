import numpy as np
import pytest
from scipy import stats

import bayeskit as bk

Y = np.array([28, 8, -3, 7, -1, 1, 18, 12.0])
SE = np.array([15, 10, 16, 11, 9, 11, 10, 18.0])
SCHOOLS = bk.hierarchical_normal(Y, SE, "Normal(0, 5)", "HalfCauchy(5)")
PATTIES, BETTER = bk.patty_tasting(13, 16), "P(theta > 0.5) >= 0.95"


def midpoints(low, high, count):
    return low + (high - low) * (np.arange(count) + 0.5) / count


def brute_force(masses, likelihood, chances, share=0.1):
    """Try a point mass at every grid point."""
    evidence, joint = masses @ likelihood, masses @ (likelihood * chances)
    moved = (1 - share) * joint + share * likelihood * chances
    moved /= (1 - share) * evidence + share * likelihood
    return joint / evidence, moved.min(), moved.max()


def numbers(result):
    return result.value, result.lower, result.upper


def test_patties():
    result = bk.bounds(PATTIES, BETTER)
    assert numbers(result) == pytest.approx((0.99364, 0.97785, 0.99567), abs=5e-6)
    assert result.breakdown == pytest.approx(0.24024, abs=5e-6)
    assert "Replacing 24% of the prior can make the claim fail" in result.sentence
    assert (np.diff(result.lowers) <= 0).all()
    assert (np.diff(result.uppers) >= 0).all()


@pytest.mark.parametrize("relation", [">= 0.95", "< 0.95", "> 0.999", "<= 0.999"])
def test_a_bound_meets_the_threshold_at_the_breakdown(relation):
    claim = f"P(theta > 0.5) {relation}"
    result = bk.bounds(PATTIES, claim, bk.bounds(PATTIES, claim).breakdown)
    threshold = result.claim.threshold
    assert (result.lower if threshold < result.value else result.upper) == pytest.approx(threshold)


def test_no_contamination_and_total_contamination():
    none, total = (bk.bounds(PATTIES, BETTER, share) for share in (0, 1))
    assert none.lower == none.value == none.upper
    assert (total.lower, total.upper) == (0, 1)


def test_a_certain_event_never_breaks_down():
    result = bk.bounds(PATTIES, "P(theta > 0) >= 0.95")
    assert (result.lower, result.breakdown) == (1, 1)


def test_without_data_the_share_moves_as_it_is():
    assert numbers(bk.bounds(bk.coin_bias(0, 0), BETTER)) == pytest.approx((0.5, 0.45, 0.55))


def test_contamination_reaches_past_the_priors_support():
    result = bk.bounds(PATTIES.with_priors(theta="Uniform(0, 0.5)"), BETTER)
    x = midpoints(0, 1, 200_000)
    expected = brute_force((x < 0.5) / 100_000, stats.binom.pmf(13, 16, x), x > 0.5)
    assert numbers(result) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("low", "high"), [(0, np.inf), (-9, 9.9), (-np.inf, -10.2)])
def test_a_likelihood_with_two_modes(low, high):
    y, x = np.array([-10.3, -10, -9.4, 9.8, 10, 10.3]), midpoints(-50, 50, 500_000)
    model = bk.cauchy_location(y, "0.3*Normal(-8, 1) + 0.7*Normal(3, 5)")
    masses = (0.3 * stats.norm.pdf(x, -8, 1) + 0.7 * stats.norm.pdf(x, 3, 5)) / 5000
    likelihood = stats.cauchy.pdf(y, x[:, None]).prod(1)
    result = bk.bounds(model, f"P({max(low, -1e9)} < theta < {min(high, 1e9)}) >= 0.5")
    expected = brute_force(masses, likelihood, (low < x) & (x < high))
    assert numbers(result) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_normal_mean_in_any_units(unit):
    model = bk.normal_normal(mean=2 * unit, n=4, sigma=unit, prior=bk.Normal(0, unit))
    value, evidence = stats.norm.sf(1, 1.6, 0.2**0.5), stats.norm.pdf(2, 0, 1.25**0.5)
    outside, within = stats.norm.pdf(2, [1, 2], 0.5) / evidence / 9
    expected = value, value / (1 + outside), (value + within) / (1 + within)
    assert numbers(bk.bounds(model, f"P(theta > {unit}) >= 0.8")) == pytest.approx(expected)


def test_a_billion_trials():
    result = bk.bounds(bk.coin_bias(150_000_000, 850_000_000), "P(theta > 0.14997) >= 0.95")
    posterior = stats.beta(150_000_001.0, 850_000_001.0)  # its density is likelihood / evidence
    expected = posterior.sf(0.14997) / (1 + posterior.pdf(0.14997) / 9)
    assert result.lower == pytest.approx(expected, rel=1e-4)


@pytest.fixture(scope="module")
def schools_grid():
    mu, tau = midpoints(-40, 60, 2000), midpoints(0, 100, 2000)
    rows = [stats.norm.pdf(Y, value, np.hypot(SE, tau[:, None])).prod(1) for value in mu]
    masses = stats.norm.pdf(mu, 0, 5) / 20, stats.halfcauchy.pdf(tau, 0, 5) / 20
    return mu[:, None], tau[None], np.array(rows), masses


@pytest.mark.parametrize("on", ["mu", "tau"])
@pytest.mark.parametrize("event", ["mu > 0", "tau < 10"])
def test_eight_schools(schools_grid, on, event):
    mu, tau, likelihood, masses = schools_grid
    joint = likelihood * (mu > 0 if event == "mu > 0" else tau < 10)
    contaminated, other = masses if on == "mu" else masses[::-1]
    marginal, within = (a @ other if on == "mu" else other @ a for a in (likelihood, joint))
    expected = brute_force(contaminated, marginal, within / marginal)
    result = bk.bounds(SCHOOLS, f"P({event}) >= 0.9", on=on)
    assert numbers(result) == pytest.approx(expected, abs=1e-3)


def test_the_other_unknown_may_have_an_improper_prior():
    flat, wide = (SCHOOLS.with_priors(mu=prior) for prior in ("flat", "Normal(0, 1e6)"))
    found, expected = (numbers(bk.bounds(model, "P(tau < 10) >= 0.8")) for model in (flat, wide))
    assert found == pytest.approx(expected, abs=1e-6)


def test_a_difference_of_two_rates():
    x = midpoints(0, 1, 100_000)
    chances = stats.beta.sf(x + 0.05, 19, 33)
    expected = brute_force(np.full(x.shape, 1e-5), stats.binom.pmf(10, 50, x), chances)
    model = bk.two_proportions((10, 18), (50, 50))
    result = bk.bounds(model, "P(difference > 0.05) >= 0.9", on="control")
    assert numbers(result) == pytest.approx(expected, abs=1e-5)


def test_a_hyperparameter():
    model = bk.normal_normal(mean=4, n=1, sigma=1, prior="Normal(0, HalfNormal(1))")
    s = midpoints(0, 50, 100_000)
    weight = s**2 / (1 + s**2)
    likelihood = stats.norm.pdf(4, 0, np.hypot(1, s))
    chances = stats.norm.sf(2, 4 * weight, weight**0.5)
    expected = brute_force(stats.halfnorm.pdf(s) / 2000, likelihood, chances)
    result = bk.bounds(model, "P(theta > 2) >= 0.9", on="theta_sigma")
    assert numbers(result) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("model", "claim", "options", "message"),
    [
        (bk.normal_normal([1.0], 1), "P(theta > 0) >= 0.9", {}, "improper"),
        (PATTIES, "BF10(theta = 0.5) >= 3", {}, "for a probability"),
        (PATTIES, BETTER, {"contamination": 10}, "write 0.1"),
        (PATTIES, BETTER, {"on": "thet"}, "Did you mean 'theta'"),
        (SCHOOLS, "P(theta_new > 0) >= 0.9", {}, "on= can be mu and tau"),
        (SCHOOLS, "P(theta[0] > 0) >= 0.9", {"on": "tau"}, "exact probability"),
        (bk.drug_testing(15, 100, "flat", "Beta(9, 1)", "Beta(9, 1)"), BETTER, {}, "integrated"),
        ("coin", BETTER, {}, "Expected a model"),
    ],
)
def test_refusals(model, claim, options, message):
    with pytest.raises(bk.InputError, match=message):
        bk.bounds(model, claim, **options)
