"""Expressions, against closed forms and SciPy's quadrature."""

import pickle

import numpy as np
import pytest
from scipy import integrate, stats

import bayeskit as bk

CONTROL, TREATMENT = stats.beta(11, 41), stats.beta(19, 33)
ARMS = bk.two_proportions((10, 18), (50, 50))
OTHER = {"other": {"control": "Beta(2, 2)"}}
Y = np.array([1.2, 0.4, 2.1, 1.6, 0.3, 1.1, 1.9, 0.8])


def exactly(model):
    return bk.fit(model, "exact", seed=1)


def over_control(function, lower=0.0, upper=1.0):
    return integrate.quad(lambda c: CONTROL.pdf(c) * function(c), lower, upper, epsabs=1e-13)[0]


B_IS_BETTER = over_control(TREATMENT.sf)
LOSS = over_control(lambda c: c * TREATMENT.cdf(c) - TREATMENT.mean() * stats.beta(20, 33).cdf(c))


@pytest.fixture(scope="module")
def result():
    return bk.sensitivity(ARMS, OTHER, method="exact", seed=1)


def test_a_function_of_one_unknown_has_its_exact_distribution():
    growth = exactly(bk.normal_normal([1.0, 2.0, 3.0, 2.0], sigma=1))["exp(theta)"]
    truth = stats.lognorm(0.5, scale=np.exp(2))
    assert (growth.mean(), growth.sd()) == pytest.approx((truth.mean(), truth.std()), rel=1e-7)
    assert growth.interval() == pytest.approx(truth.interval(0.95), rel=1e-7)
    assert growth.prob(above=1e4) == pytest.approx(truth.sf(1e4), rel=1e-5, abs=0)
    assert (growth.mode(), growth.mcse()) == pytest.approx((np.exp(1.75), 0), rel=1e-4)
    ((low, high),) = growth.hpd(0.9)
    assert truth.pdf(low) == pytest.approx(truth.pdf(high), rel=1e-4)


def test_narrow_events_and_poles_are_not_stepped_over():
    coin, truth = exactly(bk.coin_bias(20, 9)), stats.beta(21, 10)
    narrow = np.diff(truth.cdf([0.4999, 0.5001]))[0]
    assert coin["abs(theta - 0.5)"].prob(below=1e-4) == pytest.approx(narrow, rel=1e-5)
    assert coin["theta * (1 - theta)"].prob(above=0.25 - 1e-8) == pytest.approx(narrow, rel=1e-4)
    assert coin["1 / (theta - 0.4999)"].prob(above=5000) == pytest.approx(narrow, rel=1e-5)


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        ("P(treatment > control)", B_IS_BETTER),
        ("P(log(odds_ratio) > 0)", B_IS_BETTER),
        ("P(max(control, treatment) - treatment = 0)", B_IS_BETTER),
        ("P(max(control, treatment) - treatment > 0)", 1 - B_IS_BETTER),
        ("P(control < 0.2 and not treatment < 0.3)", CONTROL.cdf(0.2) * TREATMENT.sf(0.3)),
        ("P(control < 0.2 or treatment > 0.4)", 1 - CONTROL.sf(0.2) * TREATMENT.cdf(0.4)),
        ("P(0.2 < control < treatment)", over_control(TREATMENT.sf, 0.2)),
        ("E(max(control, treatment) - treatment)", LOSS),
        ("E(treatment / control - 1)", 19 / 52 * 51 / 10 - 1),
    ],
)
def test_claims_on_two_arms_are_exact(result, subject, expected):
    row = result.with_claim(f"{subject} > 0.5").claims.loc["baseline"]
    assert (row["value"], row["mcse"]) == (pytest.approx(expected, rel=1e-6), 0)


@pytest.mark.parametrize("successes", [0, 10])
@pytest.mark.parametrize("quantity", ["treatment - control", "log(ratio)", "2 * difference"])
def test_rates_that_round_onto_a_bound_keep_their_order(quantity, successes):
    model = bk.two_proportions((successes,) * 2, (10, 10), "Beta(0.01, 0.01)", "Beta(0.02, 0.02)")
    # Each arm's distance from the bound. Below 1e-300, one cdf goes as the square of the other.
    control, treatment = stats.beta(0.01, 10.01), stats.beta(0.02, 10.02)
    rounded = control.cdf(1e-300)

    def nearer(level):
        return treatment.cdf(control.ppf(level))

    treatment_nearer = integrate.quad(nearer, rounded, 1)[0] + rounded * treatment.cdf(1e-300) / 3
    expected = treatment_nearer if successes else 1 - treatment_nearer
    assert exactly(model)[quantity].prob(above=0) == pytest.approx(expected, abs=1e-6)


def test_an_atom_has_its_exact_mass(result):
    loss = result.baseline["max(control, treatment) - treatment"]
    assert loss.atoms == pytest.approx({0: B_IS_BETTER})
    assert (loss.median(), loss.mode()) == (0, 0)
    assert over_control(lambda c: TREATMENT.sf(c - loss.quantile(0.99))) == pytest.approx(0.99)


def test_two_unknowns_that_depend_on_each_other():
    fit = exactly(bk.normal_normal(Y, sigma="jeffreys"))
    count, size = len(Y), Y.mean() / Y.std(ddof=1)
    # The posterior of the standardised mean is the inverse of the noncentral t test.
    expected = stats.nct(count - 1, count**0.5).cdf(size * count**0.5)
    assert fit["theta / sigma"].prob(above=1) == pytest.approx(expected, abs=1e-6)
    assert fit["theta / sigma"].mean() == pytest.approx(size * stats.chi(7).mean() / 7**0.5)
    assert np.isnan(fit["exp(theta)"].mean())  # theta is a Student t


@pytest.mark.parametrize(
    ("model", "quantity", "moments"),
    [
        (bk.normal_normal([10.0], sigma=1), "1 / theta", 0),
        (bk.coin_bias(0, 5), "1 / theta", 0),
        (bk.coin_bias(1, 5), "1 / theta", 1),
        (bk.coin_bias(2, 5), "1 / theta", 2),
        (bk.coin_bias(5, 1), "theta / (1 - theta)", 1),
        (bk.coin_bias(0, 5), "logit(theta)", 2),
        (bk.poisson_rate(3, 1.5), "exp(theta)", 1),
        (ARMS, "control / difference", 0),
        (ARMS, "control / (control + treatment)", 2),
    ],
)
def test_only_moments_that_exist_are_numbers(model, quantity, moments):
    posterior = exactly(model)[quantity]
    assert np.isfinite([posterior.mean(), posterior.sd()]).sum() == moments
    if not moments:
        with pytest.raises(bk.InputError, match="does not exist"):
            bk.sensitivity(model, claim=f"E({quantity}) > 0", method="exact")


def test_an_undefined_value_is_an_error_unless_a_condition_guards_it():
    model = bk.normal_normal([0.5], sigma=1)
    with pytest.raises(bk.InputError, match=r"'log\(theta\)' is undefined"):
        exactly(model)["log(theta)"]
    claim = "P(theta > 0 and log(theta) < 0) > 0.1"
    found = bk.sensitivity(model, ["Normal(0, 1)"], claim, method="exact").claims["value"]
    assert found.iloc[0] == pytest.approx(np.diff(stats.norm(0.5).cdf([0, 1]))[0])


@pytest.mark.parametrize(
    ("second", "verdict"),
    [
        ("E(difference) > 0.1", "holds"),
        ("E(difference) > 0.15", "depends on the prior"),
        ("BF10(treatment <= control) < 3", "fails"),
        (f"E(treatment) >= {19 / 52}", "too close to call"),
    ],
)
def test_joined_claims_hold_only_if_each_does(result, second, verdict):
    joined = result.with_claim(f"P(difference > 0) > 0.9 and {second}")
    assert joined.verdict == verdict
    assert joined.claims["P(difference > 0)"].iloc[0] == pytest.approx(B_IS_BETTER)
    assert joined.fits is result.fits


def test_bayes_factors_on_expressions(result):
    test = bk.hypothesis_test(result.baseline, "treatment <= control")
    assert test.bf10 == pytest.approx(B_IS_BETTER / (1 - B_IS_BETTER), rel=1e-6)
    test = bk.hypothesis_test(result.baseline, "treatment = control")
    assert test.bf01 == pytest.approx(over_control(TREATMENT.pdf), rel=1e-4)


def test_bounds_are_those_of_the_same_event_in_other_words():
    for model, on, events in [
        (bk.coin_bias(20, 9), "theta", ["0.59 < theta < 0.6", "abs(theta - 0.595) < 0.005"]),
        (ARMS, "control", ["difference > 0", "treatment > control or control > 1 - 1e-9 + ratio"]),
    ]:
        plain, other = (bk.bounds(model, f"P({event}) > 0.9", on=on) for event in events)
        assert (other.lower, other.upper) == pytest.approx((plain.lower, plain.upper), abs=1e-5)


def test_a_design_and_a_sweep_take_a_claim_about_a_mean():
    coin, claim = bk.coin_bias(20, 9), "E(theta - 0.7) > -0.1 and P(theta < 0.99) > 0.5"
    power = bk.operating_characteristics(coin, claim, theta=0.6).item()
    assert power == pytest.approx(stats.binom(29, 0.6).sf(17), abs=1e-5)
    sweep = bk.sweep(coin, "Beta(a, a)", {"a": [1, 30]}, claim=claim, method="exact")
    assert sweep.tipping_points == pytest.approx([13], rel=1e-4)  # (20 + a) / (29 + 2a) = 0.6


def test_named_quantities_last(tmp_path):
    model = ARMS.with_quantities(lift="treatment / control - 1", percent="100 * lift")
    model = model.with_priors(control="Beta(2, 2)").update(successes=(1, 1), trials=(2, 2))
    result = bk.sensitivity(model, OTHER, "P(lift > 0 and control < 0.4) > 0.8", method="exact")
    table = result.baseline.summary()
    ratio = table.loc["ratio", ["mean", "median", "upper"]]
    assert table.loc["percent", ratio.index].tolist() == pytest.approx(100 * (ratio - 1), rel=1e-6)
    draws = result.baseline.trace.posterior
    np.testing.assert_allclose(draws["lift"], draws["ratio"] - 1, atol=1e-12)
    loaded = bk.load(bk.save(result, tmp_path / "result.nc"))
    assert loaded.baseline.model == model != ARMS
    assert loaded.with_claim("E(percent) > 10").verdict == "holds"


@pytest.mark.parametrize(
    ("quantities", "message"),
    [
        ({"ratio": "control"}, "already has"),
        ({"net gain": "control"}, "cannot name"),
        ({"x": "contrl + 1"}, "Did you mean 'control'"),
        ({"x": "control ^ 2"}, r"written \*\*"),
        ({"x": "__import__('os')"}, "Cannot read"),
        ({"x": "control / 0 + 1/0"}, "undefined"),
        ({"x": "(" * 31 + "control" + ")" * 31}, "limit of 30"),
        ({"x": "+".join(["ratio"] * 201)}, "at most 400"),
        ({"x": " " * 2001}, "limit is 2,000"),
        ({"x": 3}, "must be text"),
    ],
)
def test_refusals(quantities, message):
    with pytest.raises(bk.InputError, match=message):
        ARMS.with_quantities(**quantities)


def test_a_simulated_prior_probability_is_not_printed_as_a_certainty(tmp_path):
    model = bk.hierarchical_normal([1, 2, 0], [1, 1, 1], mu="Normal(0, 1)", tau="HalfNormal(1)")
    other = {"wide": {"mu": "Normal(0, 2)"}}
    result = bk.sensitivity(model, other, "P(theta_new < 50) > 0.9", method="exact")
    assert result.checks["prior_mcse"] > 0
    text = bk.report(result, tmp_path / "report.html").read_text("utf-8")
    assert "before any data, the probability that theta_new is below 50 is at least 99.9" in text


def random_text(rng, depth=0):
    """Mostly grammatical, so that the later stages are reached too."""
    if depth > 3 or rng.random() < 0.3:
        return rng.choice(["mu", "tau", "theta", "theta[a b]", "theta[(0, 5]]", "0", "2", "1e300"])
    signs = ("+", "-", "*", "/", "**", "<", ">=", "=", "and", "or")
    calls = ("exp", "log", "sqrt", "abs", "logit", "expit", "min", "mean", "sum", "-", "not", "")
    forms = [
        *(f"{{}} {operator} {{}}" for operator in signs),
        *(f"{operator}({{}})" for operator in calls),
    ]
    form = rng.choice([*forms, "max({}, {})"])
    text = form.format(random_text(rng, depth + 1), random_text(rng, depth + 1))
    at, stray = rng.integers(len(text)), rng.choice(list("`[]()%.,\n\\é²{"))
    return text if rng.random() < 0.95 else text[:at] + stray + text[at:]


def test_any_text_gives_a_result_or_an_input_error():
    priors = {"mu": "Normal(0, 1)", "tau": "HalfNormal(1)"}
    model = bk.hierarchical_normal([1, 2], [1, 1], groups=["a b", "(0, 5]"], **priors)
    result = bk.sensitivity(model, {"other": {"mu": "Normal(1, 1)"}}, method="exact", seed=1)
    rng, answered = np.random.default_rng(1), 0
    for _ in range(150):
        text = random_text(rng)
        for claim in (f"P({text} > 1) > 0.5", f"E({text}) > 1"):
            try:
                estimate = result.with_claim(claim).estimates["baseline"]
            except bk.InputError:
                continue
            answered += 1
            assert np.isfinite(estimate.value), claim
    assert answered > 50


def test_an_exact_posterior_can_be_pickled_after_an_expression_is_read():
    fit = exactly(ARMS)
    expected = CONTROL.mean() * TREATMENT.mean()
    assert fit["control * treatment"].mean() == pytest.approx(expected)
    copy = pickle.loads(pickle.dumps(fit.exact))
    assert fit.exact.pushforwards
    assert not copy.pushforwards
    assert copy.marginals == fit.exact.marginals
