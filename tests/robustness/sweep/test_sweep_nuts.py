import numpy as np
import pytest
from scipy import optimize, stats

import bayeskit as bk
from bayeskit.robustness.reweight.pool import BINS, into_bins
from bayeskit.robustness.sweep import anchors

Y = np.array([28, 8, -3, 7, -1, 1, 18, 12.0])
SE = np.array([15, 10, 16, 11, 9, 11, 10, 18.0])
# Normal(0, 10) in two layers: with a third unknown, no exact posterior stands in for the draws.
LAYERED = "Normal(Normal(0, 6), 8)"
SCHOOLS = bk.hierarchical_normal(Y, SE, LAYERED, "HalfCauchy(5)")
PATTIES, CLAIM = bk.patty_tasting(13, 16), "P(theta > 0.6) >= 0.95"


def assert_matches(result, mean, sd, value=None):
    table = result.table
    assert result.method == "nuts"
    assert (table["ess"] >= 5000).all()
    assert (table["pareto_k"] < 0.7).all()
    assert (np.abs(table["mean"] - mean) < 0.05 * sd).all()
    assert table["sd"].to_numpy() == pytest.approx(np.asarray(sd), rel=0.15)
    if value is not None:
        assert table["value"].to_numpy() == pytest.approx(np.asarray(value), abs=0.02)


def assert_matches_grid(result, x, weights, event):
    """``weights`` has a row of unnormalised posterior masses for each prior."""
    weights = weights / weights.sum(1, keepdims=True)
    mean = weights @ x
    assert_matches(result, mean, np.sqrt(weights @ x**2 - mean**2), weights @ event)


def test_fifty_by_fifty_beta_priors_from_a_few_fits():
    values = np.linspace(0.5, 25, 50)
    result = bk.sweep(PATTIES, "Beta(a, b)", {"a": values, "b": values}, claim=CLAIM, seed=1)
    table = result.table
    posterior = stats.beta(table["a"] + 13, table["b"] + 3)
    assert_matches(result, posterior.mean(), posterior.std(), posterior.sf(0.6))
    for column, level in {"lower": 0.025, "median": 0.5, "upper": 0.975}.items():
        error = np.sqrt(level * (1 - level) / 5000)
        assert posterior.cdf(table[column]) == pytest.approx(level, abs=4 * error)
    evidence = np.log(17 * stats.betabinom.pmf(13, 16, table["a"], table["b"]))
    assert table["log_evidence_ratio"].to_numpy() == pytest.approx(evidence, abs=0.06)
    assert (np.abs(table["value"] - posterior.sf(0.6)) < 4.5 * table["mcse"]).all()
    assert result.anchors < 15


def test_normal_posteriors_that_barely_overlap():
    model, s = bk.normal_normal(mean=4, n=100, sigma=1), np.geomspace(0.01, 100, 21)
    result = bk.sweep(model, "Normal(0, s)", {"s": s}, claim="P(theta > 2) >= 0.5", seed=1)
    weight = s**2 / (s**2 + 0.01)
    mean, sd = 4 * weight, 0.1 * weight**0.5
    assert_matches(result, mean, sd, stats.norm.sf(2, mean, sd))
    assert result.tipping_points == pytest.approx([0.1])


@pytest.mark.parametrize(("centre", "unit"), [(0, 1e-9), (0, 1e9), (1e8, 0.01)])
def test_any_units(centre, unit):
    model, m = bk.normal_normal(mean=centre, n=1, sigma=unit), np.linspace(-2, 2, 5)
    result = bk.sweep(model, lambda m: bk.Normal(centre + m * unit, unit), {"m": m}, seed=1)
    assert_matches(result, centre + m * unit / 2, np.full(5, unit * 0.5**0.5))


@pytest.mark.parametrize(
    ("model", "prior", "values"),
    [
        (PATTIES, "(1 - a)*Beta(20, 80) + a*Beta(1, 1)", np.linspace(0, 1, 11)),
        (bk.coin_bias(6, 4), "a*Beta(200, 800) + (1 - a)*Beta(800, 200)", [0, 0.5, 0.99, 1]),
        (PATTIES, "a*Beta(7e5, 3e5) + (1 - a)*Beta(1, 1)", [0, 0.02, 0.5]),
        (PATTIES, "Uniform(0, a)", np.linspace(0.7, 1, 7)),
        (PATTIES, "Uniform(a, a + 0.1)", [0.1, 0.55, 0.56, 0.9]),
        (bk.coin_bias(10, 0), "Beta(a, a)", np.geomspace(0.01, 10, 10)),
        (bk.normal_normal([6], 1), "Cauchy(0, a)", np.geomspace(1e-8, 1, 9)),
    ],
    ids=["weight", "two modes", "spike", "growing", "sliding", "U-shaped", "hidden mode"],
)
def test_awkward_priors_match_their_exact_posteriors(model, prior, values):
    result, exact = (
        bk.sweep(model, prior, {"a": values}, claim=CLAIM, method=method, seed=1)
        for method in ("nuts", "exact")
    )
    assert_matches(result, *(exact.table[column] for column in ("mean", "sd", "value")))


def test_a_mode_that_only_another_unknown_reveals():
    # Under a tight prior, theta leaves the data and sigma grows to explain them.
    model = bk.normal_normal(mean=10, n=8, sd=1, sigma="HalfNormal(10)")
    s, theta, sigma = np.linspace(3, 1, 9), np.arange(-15, 20, 0.02), np.arange(0.2, 60, 0.02)
    result = bk.sweep(model, "Normal(0, s)", {"s": s}, claim="P(theta > 7.01) >= 0.5", seed=1)
    terms = sigma**-8 * np.exp(-(7 + 8 * (theta[:, None] - 10) ** 2) / 2 / sigma**2)
    weights = terms @ stats.norm.pdf(sigma, 0, 10) * stats.norm.pdf(theta, 0, s[:, None])
    assert_matches_grid(result, theta, weights, theta > 7.01)


def test_moments_that_do_not_exist_are_nan():
    over = {"nu": [1, 2, 8]}
    table = bk.sweep(bk.cauchy_location([]), "StudentT(nu, 0, 1)", over, seed=1).table
    assert table["mean"].isna().tolist() == [True, False, False]
    assert table["sd"].isna().tolist() == [True, True, False]


def test_a_hyperprior():
    model = bk.normal_normal(mean=4, n=1, sigma=1, prior="Normal(Normal(0, 2), 1)")
    s = np.array([0.5, 1, 2, 10])
    weight = (s**2 + 1) / (s**2 + 2)
    for prior, on in [("Normal(0, s)", "theta_mu"), ("Normal(Normal(0, s), 1)", "theta")]:
        result = bk.sweep(model, prior, {"s": s}, on=on, target="theta", seed=1)
        assert_matches(result, 4 * weight, weight**0.5)


TAU = 10 * np.exp((np.arange(-8000, 3000) + 0.5) / 500)
VARIANCES = SE**2 + TAU[:, None] ** 2
PRECISION = (1 / VARIANCES).sum(1) + 1 / 100
MU = (Y / VARIANCES).sum(1) / PRECISION  # its posterior mean given tau
AT_ZERO = stats.norm.pdf(Y, 0, VARIANCES**0.5).prod(1)  # the likelihood of tau, were mu 0
MARGINAL = AT_ZERO * np.exp(MU**2 * PRECISION / 2) / np.sqrt(100 * PRECISION)


def masses(scale):
    return TAU * stats.halfcauchy.pdf(TAU, 0, np.asarray(scale)[..., None])


def over_tau(scales, claim):
    return bk.sweep(SCHOOLS, "HalfCauchy(s)", {"s": scales}, on="tau", claim=claim, seed=1)


@pytest.mark.parametrize("from_overlap", [False, True])
def test_the_scale_of_tau_in_eight_schools(monkeypatch, from_overlap):
    if from_overlap:  # as when bridge sampling is poor: the draws must supply the evidence ratios
        rng, true = np.random.default_rng(1), bk.Fit.evidence.fget

        def rough(fit):
            return true(fit)._replace(log=true(fit).log + rng.normal(0, 0.5), error=0.5)

        monkeypatch.setattr(bk.Fit, "evidence", property(rough))
    s = np.geomspace(0.1, 100, 13)
    result = over_tau(s, "P(tau < 10) >= 0.9")
    assert_matches_grid(result, TAU, masses(s) * MARGINAL, TAU < 10)
    evidence = np.log(masses(s) @ MARGINAL / (masses(5) @ MARGINAL))
    assert result.table["log_evidence_ratio"].to_numpy() == pytest.approx(evidence, abs=0.08)
    root = optimize.brentq(lambda s: masses(s) * MARGINAL @ ((TAU < 10) - 0.9), 1, 50)
    (place,), (error,) = result.tipping_points, result.tipping_errors
    assert abs(place - root) < 4 * error < 2
    assert "±" in result.sentence


def test_a_bayes_factor_curve_against_a_point():
    s = np.array([1, 5, 25])
    table = over_tau(s, "BF01(mu = 0) >= 1").table
    expected = masses(s) @ AT_ZERO / (masses(s) @ MARGINAL)
    assert (np.abs(table["value"] - expected) < 4 * table["mcse"]).all()
    assert (table["mcse"] < 0.03 * expected).all()


@pytest.mark.parametrize("cut", [3, -8])
def test_a_bayes_factor_curve_against_an_interval(cut):
    s = np.array([1, 5, 25])
    table = over_tau(s, f"BF10(mu < {cut}) >= 400").table
    below = stats.norm.cdf(cut, MU, PRECISION**-0.5)
    odds = masses(s) @ (MARGINAL * (1 - below)) / (masses(s) @ (MARGINAL * below))
    expected = odds * stats.norm.cdf(cut, 0, 10) / stats.norm.sf(cut, 0, 10)
    assert (np.abs(table["value"] - expected) < 4 * table["mcse"]).all()
    assert (table["mcse"] < 0.04 * expected).all()


def test_a_pymc_regression():
    import pymc as pm

    rng = np.random.default_rng(1)
    x = rng.normal(size=(30, 3))
    y = x @ [0.5, 0, -1] + rng.normal(size=30)
    with pm.Model() as regression:
        pm.Normal("y", x @ pm.Normal("beta", 0, 1, shape=3), 1, observed=y)
    model, s = bk.from_pymc(regression), np.geomspace(0.1, 10, 7)
    result = bk.sweep(model, "Normal(0, s)", {"s": s}, claim="P(beta[0] > 0.2) >= 0.9", seed=1)
    covariance = np.linalg.inv(x.T @ x + np.eye(3) / s[:, None, None] ** 2)
    mean, sd = (covariance @ x.T @ y)[:, 0], covariance[:, 0, 0] ** 0.5
    assert_matches(result, mean, sd, stats.norm.sf(0.2, mean, sd))
    logs = [stats.multivariate_normal.logpdf(y, cov=v * x @ x.T + np.eye(30)) for v in s**2]
    ratios = result.table["log_evidence_ratio"].to_numpy()
    assert ratios == pytest.approx(np.subtract(logs, logs[3]), abs=0.08)

    table = bk.power_scale(bk.fit(model.with_priors(beta="Normal(0, 0.1)"), seed=1))
    assert table.loc["beta[2]", "diagnosis"] == "the prior and the data both matter"
    with pytest.raises(bk.InputError, match="prebuilt"):
        bk.bounds(model, "P(beta[0] > 0) >= 0.9")


def test_the_same_seed_gives_the_same_numbers():
    first = bk.sweep(PATTIES, "Beta(a, a)", {"a": [1, 3]}, claim=CLAIM)
    again, other = (
        bk.sweep(PATTIES, "Beta(a, a)", {"a": [1, 3]}, claim=CLAIM, seed=first.seed + step)
        for step in (0, 1)
    )
    assert first.table.equals(again.table)
    assert not first.table.equals(other.table)


def test_too_many_anchors_end_in_the_exact_answer_or_an_error(monkeypatch):
    monkeypatch.setattr(anchors, "MAX_ANCHORS", 1)
    result = bk.sweep(PATTIES, "Beta(a, 1)", {"a": [1, 1000]}, seed=1)
    assert result.method == "exact"
    assert result.table["mean"].tolist() == pytest.approx([14 / 18, 1013 / 1017])
    with pytest.raises(bk.InferenceError, match="narrower range"):
        over_tau([0.001, 100], None)


def test_no_bin_spans_the_gap_between_two_modes():
    draws = np.sort(np.random.default_rng(1).normal(np.repeat([0, 1e6], [3333, 667])))
    bins, _ = into_bins(draws, BINS)
    assert bins[3332] != bins[3333]


def test_with_two_unknowns_the_tipping_point_is_exact():
    model, claim = SCHOOLS.with_priors(mu="Normal(0, 10)"), "P(tau < 10) >= 0.9"
    result = bk.sweep(model, "HalfCauchy(s)", {"s": [1, 50]}, on="tau", claim=claim, seed=1)
    root = optimize.brentq(lambda s: masses(s) * MARGINAL @ ((TAU < 10) - 0.9), 1, 50)
    assert result.tipping_points == pytest.approx([root], rel=1e-4)
    assert (result.tipping_errors, result.too_close) == ([0], ())
