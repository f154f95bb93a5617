"""Designs of two arms, against published values, formulas and enumeration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import logit

import bayeskit as bk
from bayeskit.claims.claims import Claim

BORROWED = bk.prior("0.6167463*Beta(19.1916387, 57.7779318) + 0.3832537*Beta(3.5278745, 9.373598)")
BETTER = "P(difference > 0) > 0.95"
CONTROL, TREATMENT = np.array([0, 0.2, 0.3, 0.5, 0.9]), np.array([0.3, 0.2, 0.7, 0.55, 1])


def chances(model, claim, control=CONTROL, treatment=TREATMENT):
    return bk.operating_characteristics(model, claim, control=control, treatment=treatment).values


def summed(holds):
    """Over a table of two binomial outcomes, at the pairs of true rates above."""
    control, treatment = (
        stats.binom.pmf(np.arange(size)[:, None], size - 1, rates)
        for size, rates in zip(holds.shape, (CONTROL, TREATMENT), strict=True)
    )
    assert 0 < holds.sum() < holds.size
    return (control * (holds @ treatment)).sum(0)


@pytest.mark.parametrize(
    ("prior", "errors", "needed", "assurance"),
    [
        (BORROWED, [0.01974, 0.38782, 0.89450], 0.2977, 0.76583),
        (bk.robustify(BORROWED), [0.01795, 0.18992, 0.76990], 0.3678, 0.67301),
    ],
)
def test_the_example_of_rbest(prior, errors, needed, assurance):
    model = bk.two_proportions((0, 0), (6, 24), control=prior, treatment="Beta(0.5, 1)")
    assert chances(model, BETTER, [0.25, 0.5, 0.25], [0.25, 0.5, 0.6]).round(5).tolist() == errors
    below, above = chances(model, BETTER, 0.25858, 0.25858 + needed + np.array([-5e-5, 5e-5]))
    assert below < 0.8 < above
    assert round(chances(model, BETTER, BORROWED, "Beta(6, 4)").item(), 5) == assurance


@pytest.mark.parametrize(
    "claim",
    [
        "P(difference > 0.1) >= 0.8 and P(odds_ratio > 1) >= 0.95",
        "P(-0.25 < difference < 0.25) >= 0.6",
        "BF10(difference < 0) >= 5",
        "BF01(odds_ratio = 1) >= 1.5",
        "E(difference) > 0.21",
    ],
)
def test_against_a_fit_of_every_outcome(claim):
    def model(x, y):
        return bk.two_proportions((x, y), (3, 5), control="Beta(2, 3)", treatment="Beta(0.5, 1)")

    def holds(x, y):
        stated = Claim.of(claim)
        return stated.met_by(stated.evaluate(bk.fit(model(x, y), "exact")).value)

    table = np.array([[holds(x, y) for y in range(6)] for x in range(4)])
    assert_allclose(chances(model(0, 0), claim), summed(table), atol=1e-12)


@pytest.mark.parametrize(
    ("claim", "feature", "threshold"),
    [
        ("P(difference > 0.1)", lambda c, t: t - c > 0.10001, 0.7),
        ("P(treatment > 0.4 and ratio > 1.2)", lambda c, t: (t > 0.4) & (t > 1.2 * c), 0.6),
        (
            "P(abs(difference) > 0.15 or control > 0.8)",
            lambda c, t: (abs(t - c) > 0.15001) | (c > 0.8),
            0.66,
        ),
        ("E(max(control, treatment) - treatment)", lambda c, t: np.maximum(c - t, 0), 0.031),
    ],
)
@pytest.mark.parametrize("believes", [False, True])
def test_any_prior_belief_and_claim(claim, feature, threshold, believes):
    grid, prior = (np.arange(1001) + 0.5) / 1001, bk.LogitNormal(-0.5, 0.8)
    model = bk.two_proportions((0, 0), (7, 9), control=prior)
    weights = prior.pdf(grid)[:, None] * np.ones(len(grid))
    if believes:
        model = model.with_belief("log(odds_ratio)", "Normal(0, 0.7)")
        weights *= stats.norm.pdf(logit(grid) - logit(grid)[:, None], 0, 0.7)
    control, treatment = (stats.binom.pmf(np.arange(n + 1)[:, None], n, grid) for n in (7, 9))
    means = control @ (weights * feature(grid[:, None], grid)) @ treatment.T
    means /= control @ weights @ treatment.T
    # Midway between the two values around it, where the coarse grid here cannot decide wrongly.
    threshold = (means[means < threshold].max() + means[means > threshold].min()) / 2
    found = chances(model, f"{claim} >= {threshold}")
    assert_allclose(found, summed(means > threshold), atol=1e-12)


def test_a_tie_is_settled_by_the_claim():
    model = bk.two_proportions((0, 0), (2, 2))  # 0 of 2 against 2 of 2 gives exactly 0.95
    assert chances(model, "P(difference > 0) >= 0.95", 0.5, 0.5) == pytest.approx(1 / 16)
    assert chances(model, "P(difference > 0) > 0.95", 0.5, 0.5) == 0
    spiked = bk.two_proportions((0, 0), (9, 9), "Beta(0.001, 0.001)", "Beta(0.001, 0.001)")
    for better in ("difference > 0", "ratio > 1"):
        assert_allclose(chances(spiked, f"P({better}) > 0.49", [0, 1], [0, 1]), 1)


def test_large_arms():
    """Under flat priors, P(treatment > control) is a hypergeometric tail."""
    n, rates = 700, np.array([0.02, 0.3, 0.5, 0.95])
    counts = np.arange(n + 1)
    low, high = np.zeros(n + 1, int), np.full(n + 1, n + 1)
    for _ in range(11):
        middle = (low + high) // 2
        holds = stats.hypergeom.cdf(middle, 2 * n + 2, n + 1, counts + middle + 1) > 0.95
        low, high = np.where(holds, low, middle), np.where(holds, middle, high)
    beyond = stats.binom.sf(high[:, None] - 1, n, rates + 0.03)
    expected = (stats.binom.pmf(counts[:, None], n, rates) * beyond).sum(0)
    found = chances(bk.two_proportions((0, 0), (n, n)), BETTER, rates, rates + 0.03)
    assert_allclose(found, expected, atol=1e-11)


def test_rates_of_events():
    x, y = np.arange(200)[:, None], np.arange(200)
    holds = stats.beta.cdf(0.8 * 30 / (0.8 * 30 + 22), y + 0.5, x + 3) >= 0.9
    expected = [
        stats.poisson.pmf(y, 40) @ holds @ stats.poisson.pmf(y, 30 * t) for t in (0, 1.2, 2)
    ]
    model = bk.two_rates((0, 0), (20, 30), control="Gamma(3, 2)")
    assert_allclose(chances(model, "P(ratio < 0.8) >= 0.9", 2, [0, 1.2, 2]), expected, atol=1e-11)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_means_with_a_normal_prior(scale):
    model = bk.two_means(mean=(0, 0), n=(4, 100), sigma=2 * scale, control=bk.Normal(0, scale))
    control, treatment = np.array([0, 1, -1]), np.array([0, 1, 1])
    margin = treatment - control / 2 - stats.norm.ppf(0.95) * np.sqrt(0.5 + 0.04)
    found = chances(model, BETTER, control * scale, treatment * scale)
    assert_allclose(found, stats.norm.cdf(margin / np.sqrt(0.25 + 0.04)), atol=1e-7)


def test_means_with_a_belief_a_narrow_run_and_a_jump():
    model = bk.two_means(mean=(0, 0), n=(2, 2), sigma=1)
    skeptical = model.with_belief("difference", "Normal(0, 0.5)")
    edge = stats.norm.ppf(0.95) * 5**0.5
    assert_allclose(chances(skeptical, BETTER, 1, [1, 4]), stats.norm.sf(edge, [0, 3]), atol=1e-7)
    found = chances(model, BETTER, 1, "Normal(3, 2)")
    assert found == pytest.approx(stats.norm.sf(stats.norm.ppf(0.95), 2, 5**0.5), abs=1e-7)
    edge = optimize.brentq(lambda x: np.ptp(stats.norm.cdf([-1, 1], x)) - 0.6826, 0, 1)
    found = chances(model, "P(-1 < difference < 1) >= 0.6826", 0, 1.3)
    assert found == pytest.approx(np.ptp(stats.norm.cdf([-edge, edge], 1.3)), abs=1e-6)
    found = chances(model, "P(control < 0.3) > 0.5 and P(treatment > 0) > 0.5", 0, 1)
    assert found == pytest.approx(stats.norm.cdf([0.3, 1], 0, 0.5**0.5).prod(), abs=1e-6)


def test_a_known_control_is_a_single_arm():
    model = bk.two_proportions((0, 0), (0, 16), control=0.5)
    found = bk.operating_characteristics(model, "P(difference > 0) >= 0.95", treatment=[0.5, 0.8])
    assert found.round(5).to_dict() == {(0.5, 0.5): 0.03841, (0.5, 0.8): 0.79825}


def test_one_arm_takes_joined_claims_beliefs_and_priors_for_the_truth():
    counts = np.arange(31)
    after = stats.beta(counts + 3, 30 - counts + 2)
    holds = (after.sf(0.5) >= 0.8) & (after.mean() < 0.8)
    model = bk.proportion(0, 30).with_belief("theta", "Beta(3, 2)")
    found = bk.operating_characteristics(
        model, "P(theta > 0.5) >= 0.8 and E(theta) < 0.8", "Beta(6, 4)"
    )
    assert found.item() == pytest.approx(stats.betabinom.pmf(counts, 30, 6, 4) @ holds)


def test_the_size_from_which_the_power_stays():
    claim = "P(theta > 0.5) >= 0.95"
    assert bk.sample_size(bk.proportion(0, 0), claim, theta=0.7) == 39
    assert bk.operating_characteristics(bk.proportion(0, 34), claim, 0.7).item() >= 0.8
    needed = (stats.norm.ppf(0.95) + stats.norm.ppf(0.9)) ** 2 * 1.5 * (88 / 40) ** 2
    means = bk.two_means(mean=(0, 0), n=(20, 40), sigma=88)
    size = int(np.ceil(needed))
    assert bk.sample_size(means, BETTER, 0.9, control=0, treatment=40) == (size, 2 * size)
    with pytest.raises(bk.InputError, match="No size keeps the power"):
        bk.sample_size(bk.proportion(0, 0), claim, theta=0.5)


def test_the_sizes_of_two_proportions():
    def power(n):
        return chances(bk.two_proportions((0, 0), (n, 2 * n)), BETTER, 0.2, 0.6).item()

    size, double = bk.sample_size(
        bk.two_proportions((0, 0), (5, 10)), BETTER, control=0.2, treatment=0.6
    )
    assert double == 2 * size
    assert power(size - 1) < 0.8 <= min(map(power, range(size, size + 8)))


def test_an_interim_look_at_one_arm():
    model = bk.proportion(16, 23, "Beta(0.6, 0.4)")
    assert round(bk.chance_of_claim(model, "P(theta > 0.6) > 0.9", n=17), 7) == 0.5655589
    assert bk.chance_of_claim(model, "P(theta > 0.6) > 0.9", n=0) == 0
    found = bk.chance_of_claim(bk.normal_normal(mean=0.4, n=10, sigma=1), "P(theta > 0) > 0.95", 30)
    needed = (stats.norm.ppf(0.95) * 40**0.5 - 4) / 30
    assert found == pytest.approx(stats.norm.sf(needed, 0.4, (1 / 10 + 1 / 30) ** 0.5))


@pytest.mark.parametrize("more", [(4, 6), (0, 6)])
@pytest.mark.parametrize("believes", [False, True])
def test_an_interim_look_at_two_arms(more, believes):
    grid, model = (np.arange(800) + 0.5) / 800, bk.two_proportions((2, 5), (8, 9))
    weights = np.outer(stats.binom.pmf(2, 8, grid), stats.binom.pmf(5, 9, grid))
    if believes:
        model = model.with_belief("difference", "Normal(0, 0.3)")
        weights *= stats.norm.pdf(grid - grid[:, None], 0, 0.3)
    control, treatment = (stats.binom.pmf(np.arange(n + 1)[:, None], n, grid) for n in more)
    futures = control @ weights @ treatment.T
    better = control @ (weights * (1 + np.sign(grid - grid[:, None])) / 2) @ treatment.T / futures
    found = bk.chance_of_claim(model, "P(difference > 0) > 0.9", more)
    assert found == pytest.approx(futures[better > 0.9].sum() / futures.sum(), abs=1e-5)


@pytest.mark.parametrize("more", [(30, 30), (0, 30), (30, 0)])
def test_an_interim_look_at_two_means(more):
    model = bk.two_means(mean=(0, 0.6), n=(10, 10), sigma=1)
    variance = sum(1 / (10 + n) for n in more)
    expected = stats.norm.sf(stats.norm.ppf(0.95) * variance**0.5, 0.6, (0.2 - variance) ** 0.5)
    assert bk.chance_of_claim(model, BETTER, more) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("model", "truth", "message"),
    [
        (bk.two_proportions((0, 0), (5, 5)), {"theta": 0.5}, "control= and treatment="),
        (bk.two_proportions((0, 0), (5, 5)), {"control": 25, "treatment": 0.5}, "between 0 and 1"),
        (bk.two_rates((0, 0), (5, 5)), {"control": [1, 2], "treatment": [1, 2, 3]}, "in pairs"),
        (bk.two_rates((0, 0), (5, 5)), {"control": 1, "treatment": "flat"}, "improper"),
        (bk.two_rates((1, 1), (5, 5), "Power(-1)"), {"control": 1, "treatment": 1}, "outcome of 0"),
        (bk.two_means(([1, 2], [3, 5])), {"control": 0, "treatment": 1}, "sigma as a number"),
        (bk.two_means(([1], [3]), sigma=1), {"control": 0, "treatment": "Cauchy(0, 9)"}, "widely"),
    ],
)
def test_refusals(model, truth, message):
    with pytest.raises(bk.InputError, match=message):
        bk.operating_characteristics(model, BETTER, **truth)
