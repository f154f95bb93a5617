"""A claim about an effect meets a skeptic, an enthusiast and a pessimist.

The right values are from closed forms, or from quadrature done apart from the package.
"""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeskit as bk

GREAT = bk.two_proportions(successes=(23, 13), trials=(148, 163))
POSITIVE, BENEFIT = "P(theta > 0) >= 0.95", "P(ratio < 1) >= 0.95"
DEPENDS = "depends on the prior"


def exactly(model, claim, priors=None, **options):
    return bk.sensitivity(model, priors, claim, method="exact", seed=1, **options)


def estimate(value, se=1, prior="flat"):
    return bk.published_estimate(value, se, prior=prior)


def ratio(value, lower, upper, prior="flat"):
    return bk.published_estimate(value, interval=(lower, upper), ratio=True, prior=prior)


def hazard_ratios(*rows):
    values, lowers, uppers = np.transpose(rows)
    return bk.meta_analysis(y=values, interval=(lowers, uppers), measure="HR")


def views(result):
    """Each view's prior, by the view's name."""
    found = {name: other for name, other in result.alternatives.items() if other.is_view}
    return {name: next(iter(other.priors.values())) for name, other in found.items()}


ANDROMEDA, CHART = (0.75, 0.55, 1.02), (0.76, 0.63, 0.92)
CONCORDANT = hazard_ratios(
    (0.74, 0.65, 0.85), (0.75, 0.65, 0.86), (0.79, 0.69, 0.90), (0.82, 0.73, 0.92)
)
VACCINES = hazard_ratios((0.05, 0.024, 0.097), (0.06, 0.032, 0.107))
NO_WORSE = ratio(1.00, 0.79, 1.266)
# fmt: off
CASES = [
    (GREAT, "P(odds_ratio < 1) >= 0.95", 0.366, (0.933, 0.990, 0.967), DEPENDS, (0.41, 2.44)),
    (GREAT, "P(odds_ratio < 0.99) >= 0.95", 0.366, (0.928, 0.989, 0.965), DEPENDS, (0.39, 2.57)),
    (GREAT, "P(odds_ratio < 0.8) >= 0.9", 0.366, (0.732, 0.944, 0.882), DEPENDS, ...),
    (ratio(*ANDROMEDA), BENEFIT, 0.158, (0.902, 0.982, 0.943), DEPENDS, (0.53, 1.90)),
    (ratio(*ANDROMEDA, "Normal(-0.4, 0.25)"), BENEFIT, 0.158, (0.902, 0.982, 0.943), DEPENDS,
     (0.53, 1.90)),
    (ratio(*CHART), "P(ratio < 1) >= 0.975", 0.0966, (0.978, 0.998, 0.995), "holds",
     (0.835, 1.198)),
    (ratio(*CHART, "Normal(0, 0.19)"), "P(ratio < 1) >= 0.975", 0.0966, (0.978, 0.998, 0.995),
     "holds", (0.835, 1.198)),
    (estimate(2.5), POSITIVE, 1, (0.962, 0.996, 0.987), "holds", (-1.71, 1.71)),
    (estimate(2.5, 1, "Normal(0, 1)"), POSITIVE, 1, (0.962, 0.996, 0.987), "holds", (-1.71, 1.71)),
    (estimate(1.5), POSITIVE, 1, (0.856, 0.966, 0.898), DEPENDS, None),
    (estimate(0.8), POSITIVE, 1, (0.714, 0.891, 0.727), "fails", None),
    (estimate(14.5, 2.6), "P(theta > 10) >= 0.9", 6.12, (0.830, 0.953, 0.942), DEPENDS,
     (-16.1, 16.1)),
    (estimate(14.5, 0.5), "P(theta > 10) >= 0.9", 6.63, (1, 1, 1), "holds", (-1.60, 1.60)),
    (NO_WORSE, "P(ratio < 1.3) >= 0.975", 0.120, (0.939, 0.992, 0.973), DEPENDS, (0.80, 2.11)),
    (NO_WORSE, "P(log(ratio) < log(1.3)) >= 0.975", 0.120, (0.939, 0.992, 0.973), DEPENDS,
     (0.80, 2.11)),
    (CONCORDANT, BENEFIT, 0.102, (0.970, 0.999, 0.992), "holds", (0.84, 1.19)),
    (VACCINES, BENEFIT, 1.28, (0.9998, 1, 1), "holds", ...),
]
# fmt: on


@pytest.mark.parametrize(("model", "claim", "sd", "values", "verdict", "tips"), CASES)
def test_the_data_scale_the_views(model, claim, sd, values, verdict, tips):
    result = exactly(model, claim)
    priors = views(result)
    assert [name.partition(": ")[2] for name in priors] == ["skeptic", "enthusiast", "pessimist"]
    assert next(iter(priors.values())).sigma == pytest.approx(sd, rel=0.005)
    assert result.claims.loc[list(priors), "value"].tolist() == pytest.approx(values, abs=0.0015)
    assert result.verdict == verdict
    assert "The data set the scale" in result.sentence
    if tips is None:
        assert result.skeptic is None
    elif tips is not ...:
        assert result.skeptic.interval == pytest.approx(tips, rel=0.007)


@pytest.mark.parametrize(
    ("model", "claim", "plausible", "sd", "values"),
    [
        (ratio(*ANDROMEDA), BENEFIT, 0.6, 0.311, (0.948, 0.980, 0.957)),
        (ratio(*ANDROMEDA), "P(100 * (1 - ratio) > 0) >= 0.95", 40, 0.311, (0.948, 0.980, 0.957)),
        (ratio(*ANDROMEDA), BENEFIT, {"theta": np.log(0.6)}, 0.311, (0.948, 0.980, 0.957)),
        (
            bk.two_proportions((8, 1), (20, 20)),
            "P(odds_ratio < 1) >= 0.95",
            0.5,
            0.421,
            (0.901, 0.994, 0.981),
        ),
    ],
)
def test_a_plausible_effect_scales_the_views(model, claim, plausible, sd, values):
    result = exactly(model, claim, plausible=plausible)
    priors = views(result)
    assert next(iter(priors.values())).sigma == sd
    assert result.claims.loc[list(priors), "value"].tolist() == pytest.approx(values, abs=0.0015)
    assert result.verdict == DEPENDS
    assert "The data set" not in result.sentence


def test_each_view_has_the_tail_that_defines_it():
    skeptic, enthusiast, pessimist = views(exactly(GREAT, BENEFIT, plausible=0.7)).values()
    assert [skeptic.median(), enthusiast.median(), pessimist.median()] == pytest.approx(
        [1, 0.7, 1 / 0.7], rel=1e-3
    )
    tails = [skeptic.cdf(0.7), enthusiast.sf(1), pessimist.cdf(1)]
    assert tails == pytest.approx([0.05, 0.15, 0.30], abs=1e-3)


@pytest.mark.parametrize(
    ("z", "verdict"), [(1.28, "fails"), (1.30, DEPENDS), (2.32, DEPENDS), (2.34, "holds")]
)
def test_what_the_default_amounts_to_for_a_normal_estimate(z, verdict):
    assert exactly(estimate(z * 7, 7), POSITIVE).verdict == verdict


@pytest.mark.parametrize(
    ("claim", "name", "side"),
    [
        ("E(odds_ratio) < 0.6", "odds_ratio", -1),
        ("P(100*ratio < 100) >= 0.95", "ratio", -1),
        ("P(1 - ratio > 0) >= 0.95", "ratio", -1),
        ("P(control / treatment > 1) >= 0.95", "ratio", -1),
        ("P(control > treatment) >= 0.95", "difference", -1),
        ("P(odds_ratio > 1) <= 0.05", "odds_ratio", -1),
        ("P(not odds_ratio > 1) >= 0.95", "odds_ratio", -1),
        ("P(abs(log(odds_ratio)) > 0.01) >= 0.99", "odds_ratio", -1),
        ("P(odds_ratio < 1 or odds_ratio > 3) >= 0.95", "odds_ratio", -1),
        ("P(1 < odds_ratio < 3) <= 0.05", "odds_ratio", -1),
    ],
)
def test_a_claim_is_traced_to_its_effect_and_its_side(claim, name, side):
    result = exactly(GREAT, claim)
    assert np.sign(views(result)[f"{name}: enthusiast"].mu) == side
    assert views(result)[f"{name}: skeptic"].mu == 0
    assert result.verdict == DEPENDS


@pytest.mark.parametrize(
    "claim", ["P(-2 < theta < 2.5) >= 0.9", "P(abs(theta - 0.25) < 2.25) >= 0.9"]
)
def test_an_interval_has_a_skeptic_at_each_bound(claim):
    priors = views(exactly(estimate(0.1), claim, plausible={"theta": 0}))
    assert priors["theta: skeptic of above -2"] == bk.Normal(-2, 1.22)
    assert priors["theta: skeptic of below 2.5"] == bk.Normal(2.5, 1.52)
    assert len(priors) == 6


@pytest.mark.parametrize(
    ("successes", "trials", "sd"), [((300, 150), (1000, 1000), 0.1), ((1, 0), (5, 5), 4.0)]
)
def test_a_view_far_from_the_data_or_the_baseline_is_exact_too(successes, trials, sd):
    """On a grid of log odds. Flat priors on the rates make each log odds logistic."""
    model = bk.two_proportions(successes, trials).with_priors(odds_ratio=bk.LogNormal(0, sd))
    fit = bk.fit(model, "exact", seed=1)
    control, gap = np.linspace(-40, 40, 4001)[:, None], np.linspace(-7 * sd - 1, 7 * sd, 401)
    joint = stats.logistic.pdf(control) * stats.logistic.pdf(control + gap)
    weights = joint / joint.sum(0) * stats.norm.pdf(gap, 0, sd)
    for count, size, logit in zip(successes, trials, (control, control + gap), strict=True):
        weights = weights * stats.binom.pmf(count, size, stats.logistic.cdf(logit))
    weights /= weights.sum()
    assert fit["log(odds_ratio)"].mean() == pytest.approx(np.sum(weights * gap), abs=0.02 * sd)
    rate = fit["control"]
    assert abs(rate.mean() - np.sum(weights * stats.logistic.cdf(control))) < 4 * rate.mcse()


def test_claims_joined_by_and_fail_if_one_end_does():
    model, upper = estimate(2.5), "P(theta < 3) >= 0.95"
    assert exactly(model, upper).verdict == "fails"
    assert exactly(model, f"{POSITIVE} and {upper}").verdict == "fails"
    assert exactly(model, f"{POSITIVE} and P(theta < 9) >= 0.95").verdict == "holds"


def test_a_third_bound_does_not_rescue_a_failing_one():
    claim = f"{POSITIVE} and P(theta > -1) >= 0.99 and P(theta < 3) >= 0.95"
    assert exactly(estimate(2.5), claim).verdict == "fails"


@pytest.mark.parametrize(
    "joined",
    [
        "P(difference < 0) >= 0.6 and P(odds_ratio > 0.7) >= 0.6",
        "P(difference < 0 and odds_ratio > 0.7) >= 0.6",
        "P(difference > 0 or not odds_ratio > 0.7) <= 0.4",
        "P((difference < 0 or control > 0.9) and odds_ratio > 0.7) >= 0.6",
    ],
)
def test_the_views_of_one_effect_do_not_rescue_a_failing_claim_about_another(joined):
    """A skeptic of the difference pulls the odds ratio up past 0.7."""
    assert exactly(GREAT, "P(odds_ratio > 0.7) >= 0.6").verdict == "fails"
    assert exactly(GREAT, joined, plausible={"difference": -0.02}).verdict == "fails"


def test_a_third_bound_does_not_rescue_two_that_fail_only_together():
    model, lower, upper = estimate(1.5), "P(theta > 0) >= 0.96", "P(theta < 3) >= 0.96"
    assert [exactly(model, bound).verdict for bound in (lower, upper)] == [DEPENDS, DEPENDS]
    assert exactly(model, f"{lower} and {upper}").verdict == "fails"
    assert exactly(model, f"{lower} and {upper} and P(theta > -0.1) >= 0.5").verdict == "fails"


@pytest.mark.parametrize(
    "claim",
    [
        "P(abs(theta - 1.5) < 1.5) >= 0.9",
        "P(abs(theta - 1.5) > 1.5) <= 0.1",
        "P(not abs(theta - 1.5) > 1.5) >= 0.9",
        "P(0 < theta < 3 and exp(theta) > 0.01) >= 0.9",
    ],
)
def test_a_failing_bound_is_found_however_its_interval_is_spelled(claim):
    assert exactly(estimate(2.8), "P(theta < 3) >= 0.9").verdict == "fails"
    assert exactly(estimate(2.8), claim).verdict == "fails"


def test_a_bayes_factors_priors_do_not_rescue_a_failing_claim_beside_it():
    """The unit-information prior, Normal(0, 1), halves the estimate."""
    model, upper = estimate(4, prior="Normal(0, 10)"), "P(theta < 3.6) >= 0.7"
    joined = f"{upper} and BF10(theta = 0) >= 3"
    assert exactly(model, upper).verdict == "fails"
    assert exactly(model, joined).verdict == "fails"
    assert exactly(model, upper).with_claim(joined).verdict == "fails"
    assert exactly(model, joined, ["Normal(0, 1)"], plausible=2).verdict == DEPENDS


def test_a_bayes_factor_does_not_shield_a_claim_beside_it_from_a_shifted_prior():
    model, level = bk.proportion(20, 29, prior="Beta(14, 6)"), "P(theta > 0.6) >= 0.82"
    assert exactly(model, level).verdict == DEPENDS
    joined = exactly(model, f"{level} and BF10(theta = 0.3) >= 3")
    assert joined.verdict == DEPENDS
    assert joined.fits.keys() & {"theta: lower", "theta: higher"} == {"theta: lower"}


@pytest.mark.parametrize(
    ("events", "level"),
    [
        (1, "P(theta < 3.3) >= 0.95"),  # 0.841 under a flat prior, whose posterior is Gamma(2, 1)
        (1, "E(theta) < 1.6"),
        (3, "P(theta > 0.5) >= 0.997"),  # only Jeffreys' prior and firmer ones overturn this
    ],
)
def test_a_bayes_factor_does_not_shield_a_claim_beside_it_from_a_flat_prior(events, level):
    model = bk.poisson_rate(events, 1, prior="Gamma(20, 20)")
    assert exactly(model, level).verdict == DEPENDS
    assert exactly(model, f"BF01(theta = 1) >= 0.1 and {level}").verdict == DEPENDS


def test_a_joined_claim_about_a_mean_does_not_depend_on_its_units():
    for unit in (1, 1e-9):
        model = bk.published_estimate(5 * unit, se=unit)
        assert exactly(model, "E(theta) > 0 and P(theta > 0) >= 0.9").verdict == "holds"


def test_the_views_of_one_effect_count_where_the_claim_does_not_need_the_other():
    either = "P(difference < -0.3 or odds_ratio > 0.7) >= 0.6"
    assert exactly(GREAT, either, plausible={"difference": -0.02}).verdict == DEPENDS


def test_views_that_rescue_nothing_stay():
    result = exactly(GREAT, "P(odds_ratio < 1) >= 0.95 and P(control > 0.5) >= 0.9")
    assert (result.verdict, len(views(result))) == ("fails", 3)


def test_a_level_has_views_only_if_it_is_given_a_null():
    model, claim = bk.proportion(20, 29), "P(theta > 0.5) >= 0.95"
    level = exactly(model, claim)
    assert not views(level)
    assert "null= names one" in level.sentence
    assert views(exactly(model, claim, null=0.5)) == views(exactly(bk.coin_bias(20, 9), claim))
    assert views(exactly(model, claim, null=0.25))["theta: skeptic"].median() == pytest.approx(
        0.25, abs=1e-3
    )
    assert not views(exactly(bk.two_means(mean=(1, 2), n=(9, 9), sigma=1), "E(control) > 0"))


def test_a_loss_takes_the_views_of_the_arms_contrast():
    model = bk.ab_test(arm=["A", "B"], outcome=[40, 60], trials=[1000, 1000], control="A")
    for claim, side in [("P(loss[B] <= 0) >= 0.95", 1), ("E(loss[A]) < 0.03", -1)]:
        result = bk.sensitivity(model, claim=claim, seed=1)
        assert np.sign(views(result)["lift[B]: enthusiast"].mu) == side


def test_so_does_a_groups_lead_over_the_rest():
    model = bk.hierarchical_normal([30, 8, -3], [3, 3, 3], mu="Normal(0, 50)", tau=20)
    result = bk.sensitivity(model, claim="P(theta[0] >= max(theta)) >= 0.95", seed=1)
    assert views(result)["theta[0] - theta[1]: enthusiast"].mu > 0


def test_named_priors_gain_the_views_only_with_a_plausible_effect():
    named = {"Registry": {"odds_ratio": "LogNormal(-0.26, 0.13)"}}
    claim = "P(odds_ratio < 0.8) >= 0.9"
    alone = exactly(GREAT, claim, named)
    assert list(alone.fits) == ["baseline", "Registry"]
    assert alone.estimates["Registry"].value == pytest.approx(0.778, abs=5e-4)
    assert len(views(exactly(GREAT, claim, named, plausible=0.7))) == 3


def test_without_a_claim_there_are_views_only_of_a_plausible_effect():
    model = ratio(*ANDROMEDA)
    assert not views(exactly(model, None))
    result = exactly(model, None, plausible={"ratio": 0.6})
    assert views(result)["ratio: skeptic"] == bk.LogNormal(0, 0.311)
    assert result.verdict == "sensitive"


@pytest.mark.parametrize(
    ("model", "claim", "options", "message"),
    [
        (GREAT, BENEFIT, {"plausible": 1.5}, "the claim needs it below 1"),
        (GREAT, BENEFIT, {"plausible": -0.5}, "no value of ratio"),
        (GREAT, BENEFIT, {"plausible": "large"}, "plausible"),
        (GREAT, BENEFIT, {"plausible": {"ratoi": 0.5}}, "Did you mean 'ratio'"),
        (GREAT, BENEFIT, {"null": {"difference": 0}}, "the claim is about ratio"),
        (GREAT, "P(ratio < 1 and control < 0.3) >= 0.9", {"plausible": 0.5}, "must name each"),
        (GREAT, None, {"plausible": 0.5}, "say which quantity"),
        (bk.proportion(20, 29), "E(theta) > 0.5", {"plausible": 0.7}, "null="),
        (bk.coin_bias(20, 9), "BF10(theta = 0.5) >= 3", {"plausible": 0.7}, "has a scan"),
    ],
)
def test_a_senseless_plausible_effect_is_refused(model, claim, options, message):
    with pytest.raises(bk.InputError, match=message):
        exactly(model, claim, **options)


def test_a_likelihood_that_levels_off_still_has_a_skeptic():
    claim = "P(odds_ratio < 1) >= 0.95"
    assert exactly(bk.two_proportions((8, 0), (20, 20)), claim).verdict == "holds"
    with pm.Model() as model:
        a, b = pm.Normal("a", 0, 2.5), pm.Normal("b", 0, 100)
        pm.Binomial("y", 5, logit_p=a + b * np.array([0, 1]), observed=[1, 0])
    result = bk.sensitivity(model, claim="P(b < 0) >= 0.95", seed=1)
    assert result.claims.loc[["baseline", "b: skeptic"], "holds"].tolist() == [True, False]


@pytest.mark.parametrize(
    ("claim", "name"), [("P(b < 0) >= 0.95", "b"), ("P(OR < 1) >= 0.95", "OR")]
)
def test_an_optimistic_pymc_model_gets_the_views_of_a_flat_one(claim, name):
    with pm.Model() as model:
        b = pm.Normal("b", -0.4, 0.25)
        pm.Deterministic("OR", pm.math.exp(b))
        pm.Normal("y", b, 0.158, observed=-0.288)
    result = bk.sensitivity(model, claim=claim, seed=1)
    assert result.verdict == DEPENDS
    # Half the central 68% of 1,500 effective draws has a relative error of 0.025.
    assert views(result)[f"{name}: skeptic"].sigma == pytest.approx(0.158, rel=0.1)
    for view, prior in views(result).items():
        precision = prior.sigma**-2 + 0.158**-2
        mean = (prior.mu / prior.sigma**2 - 0.288 / 0.158**2) / precision
        value, error, _ = result.estimates[view]
        assert abs(value - stats.norm.cdf(-mean * precision**0.5)) < 4 * error


@pytest.mark.parametrize("tied", [False, True])
def test_one_of_a_pymc_models_groups_gets_views_that_can_be_typed_back(tied):
    with pm.Model() as source:
        if tied:
            effects = pm.ZeroSumNormal("u", 3, shape=3)
        else:
            effects = pm.Normal("u", pm.Normal("mu", 0, 1), 3, shape=3)
        pm.Normal("y", effects, 1, observed=[2.0, -1, -1])
    model = bk.from_pymc(source)
    result = bk.sensitivity(model, claim="P(u[0] > 0) >= 0.9", seed=1)
    # The likelihood of u[0] is normal about 2. Where the three sum to 0, the others sharpen it.
    se = (2 / 3) ** 0.5 if tied else 1
    prior = views(result)["u[0]: skeptic"]
    assert prior.sigma == pytest.approx(se, rel=0.15)
    right = stats.norm.cdf(2 / se**2 / (se**-2 + prior.sigma**-2) ** 0.5)
    typed = bk.fit(model.with_priors(**{"u[0]": prior}), seed=2)["u[0]"].prob(above=0)
    value, error, _ = result.estimates["u[0]: skeptic"]
    assert abs(value - right) < 4 * error
    assert abs(typed - right) < 4 * 2**0.5 * error  # its draws may be worth half as many


def test_the_sentence_tells_what_is_not_established_from_its_opposite():
    unproven, refuted = (exactly(estimate(value), POSITIVE).sentence for value in (1.1, -6))
    assert "is not established" in unproven
    assert "opposite" not in unproven
    assert "The opposite is established under every one." in refuted
    assert "under the baseline, but not under" in exactly(estimate(-1.8), POSITIVE).sentence


def test_another_claim_keeps_what_was_said_of_its_effect():
    first = exactly(ratio(*ANDROMEDA), BENEFIT, plausible=0.6)
    second = first.with_claim("P(theta < -0.1) >= 0.8")
    assert views(second)["theta: skeptic"] == bk.Normal(0, 0.311)
    assert "ratio: skeptic" not in second.fits
    assert views(first.with_claim(BENEFIT, plausible=0.8))["ratio: skeptic"].sigma == 0.136


# The tables and the map.


def test_the_short_tables():
    result = exactly(ratio(*ANDROMEDA, "Normal(-0.4, 0.25)"), BENEFIT, plausible=0.6)
    table, chances = result.summary(), result.probabilities([1, 0.9, 0.8])
    assert list(table.index) == list(chances.index)
    assert list(table.index[:2]) == ["baseline", "ratio: skeptic"]
    assert len(table) == 5
    se = np.log(1.02 / 0.55) / (2 * stats.norm.ppf(0.975))
    precision = se**-2 + 0.311**-2
    posterior = stats.lognorm(precision**-0.5, scale=0.75 ** (se**-2 / precision))
    row = table.loc["ratio: skeptic"]
    assert (row["priors"], row["outcome"]) == ("ratio ~ LogNormal(0, 0.311)", "fails")
    assert row[["median", "lower", "upper"]].tolist() == pytest.approx(
        posterior.ppf([0.5, 0.025, 0.975])
    )
    assert chances.loc["ratio: skeptic"].tolist() == pytest.approx(posterior.cdf([1, 0.9, 0.8]))
    reduction = result.probabilities([0.1], quantity="1 - ratio")
    assert reduction[0.1].tolist() == pytest.approx(chances[0.9].tolist())


def normal_map(table, value, se):
    """Return P(theta > 0) and the support of each prior of a map, for a normal estimate."""
    centre, sd = table["centre"], table["prior_sd"]
    precision = sd**-2 + se**-2
    chance = stats.norm.cdf((centre / sd**2 + value / se**2) / precision**0.5)
    total, gap = np.hypot(sd, se), np.abs(value - centre)
    best = np.maximum(total, gap)
    return chance, stats.norm.pdf(gap, 0, total) / stats.norm.pdf(gap, 0, best)


def test_the_exact_map_is_the_closed_form():
    found = exactly(estimate(2.5, 1, "Normal(3, 0.2)"), POSITIVE).map
    chance, support = normal_map(found.table, 2.5, 1)
    assert found.table["value"].to_numpy() == pytest.approx(chance, abs=1e-5)
    clear = np.abs(support - 1 / 3) > 0.005
    assert (found.table["contradicted"] == (support < 1 / 3))[clear].all()
    assert found.marks["theta: skeptic"] == pytest.approx((0, 1))


def test_a_map_from_draws_is_right_or_blank():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b", 0, 100), 1, observed=2.5)
    table = bk.sensitivity(model, claim="P(b > 0) >= 0.95", seed=1).map.table
    chance, _ = normal_map(table, 2.5, 1)
    shown = table["value"].notna()
    assert 0.5 < shown.mean() < 1
    unseen = 6 / table["ess"]  # the most that an event can have, if no draw shows it
    assert (np.abs(table["value"] - chance) < 4 * table["mcse"] + unseen)[shown].all()


def test_a_coefficient_with_new_in_its_name_is_among_the_choices_for_a_plausible_effect():
    age, treated = np.linspace(-1, 1, 8), np.arange(8) % 2
    with pm.Model() as model:
        mean = pm.Normal("b_age", 0, 2) * age + pm.Normal("b_new_drug", 0, 2) * treated
        pm.Normal("y", mean, 1, observed=age + treated)
    with pytest.raises(bk.InputError, match="The choices are b_age and b_new_drug"):
        bk.sensitivity(model, plausible=0.5, seed=1)


def test_a_named_prior_cannot_take_the_place_of_a_view():
    priors = {"ratio: skeptic": {"ratio": "LogNormal(0, 5)"}}
    with pytest.raises(bk.InputError, match="'ratio: skeptic' is the name of a view"):
        bk.sensitivity(GREAT, priors, BENEFIT, plausible=0.6, method="exact", seed=1)


def test_a_level_inside_a_maximum_has_a_verdict_but_no_skeptic(tmp_path):
    result = exactly(bk.proportion(30, 100), "P(max(theta, 0.25) > 0.26) >= 0.7")
    assert result.estimates["baseline"].value == pytest.approx(stats.beta(31, 71).sf(0.26))
    assert (result.verdict, result.skeptic, result.map) == ("holds", None, None)
    assert "counts no skeptic of theta" in result.sentence
    assert "holds" in bk.report(result, tmp_path / "report.md").read_text("utf-8")
