"""What weights and censoring statuses mean, and which group a new row belongs to."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayeskit as bk
from bayeskit.decisions.predictive_checks import predictive_check
from bayeskit.model.draws import simulate
from bayeskit.study.data_table import model_of

bambi = pytest.importorskip("bambi")

TABLE = pd.DataFrame({"y": [1, 0, 1, 0], "g": list("bbaa"), "n": [70, 30, 50, 50]})


@pytest.mark.parametrize(
    ("response", "family"), [("y", "bernoulli"), ("p(y, 1)", "binomial"), ("y", "cumulative")]
)
def test_whole_weights_are_counts(response, family):
    model = bk.regression(f"weighted({response}, n) ~ g", TABLE, family, {"g": "Normal(0, 100)"})
    assert "The weights are counts, so the rows stand for 200 observations." in repr(model)
    fit = bk.fit(model, seed=1)
    # The log odds ratio is 0.847. Its posterior mean is 0.857 under flat priors.
    assert abs(fit["g[b]"].mean() - 0.857) < 0.02 + 4 * fit["g[b]"].mcse()
    assert fit["g[b]"].sd() == pytest.approx(np.sqrt((1 / TABLE.n).sum()), rel=0.07)
    with pytest.raises(bk.InputError, match="rows are weighted"):
        predictive_check(fit)


@pytest.fixture(scope="module")
def survey():
    """Like the 2011 Canadian Election Study: 2,231 people who stand for 16 million."""
    rng, size = np.random.default_rng(1), 2231
    male, weight = rng.integers(0, 2, size), rng.gamma(2, 3600, size)
    return pd.DataFrame({"y": rng.binomial(1, 0.185, size), "male": male, "weight": weight})


def test_other_weights_are_scaled_to_kishs_size(survey):
    model = bk.regression("weighted(y, weight) ~ male", survey, "bernoulli")
    size = survey.weight.sum() ** 2 / np.square(survey.weight).sum()
    assert f"sampling weights, scaled to Kish's effective sample size of {size:,.0f}" in repr(model)
    model = model.with_quantities(men=bk.at(male=1), women=bk.at(male=0), gap="men - women")
    assert bk.fit(model, seed=1)["gap"].sd() == pytest.approx(0.020, rel=0.1)


def test_a_bambi_models_sampling_weights_are_scaled_too(survey):
    shares = survey.assign(weight=survey.weight / survey.weight.sum())
    size = 1 / np.square(shares.weight).sum()
    model = bk.from_pymc(bambi.Model("weighted(y, weight) ~ 1", shares))
    assert f"effective sample size of {size:,.0f}" in repr(model)
    rate = shares.weight @ shares.y
    found = bk.fit(model, seed=1)["Intercept"]
    assert found.sd() == pytest.approx(np.sqrt(rate * (1 - rate) / size), rel=0.1)


def test_the_user_may_say_what_the_weights_are(tmp_path):
    halves = bk.regression("weighted(y, n/4) ~ g", TABLE, "bernoulli", weights="counts")
    assert "stand for 50 observations" in repr(halves)
    TABLE.to_csv(tmp_path / "table.csv")
    data = {"file": "table.csv", "formula": "weighted(y, n) ~ g", "weights": "sampling"}
    assert "effective sample size of 4." in repr(model_of("regression", data, {}, tmp_path))


@pytest.mark.parametrize(
    ("formula", "weights", "message"),
    [
        ("y ~ g", "counts", "must name their column"),
        ("weighted(y, n) ~ g", "n", 'must be "counts" or "sampling"'),
        ("weighted(y, n - 40) ~ g", None, "negative in row 1"),
        ("weighted(y, g) ~ 1", None, "must be numbers"),
        ("weighted(y, 1/y) ~ g", None, "infinite or undefined in rows 1 and 3"),
    ],
)
def test_senseless_weights_are_refused(formula, weights, message):
    with pytest.raises(bk.InputError, match=message):
        bk.regression(formula, TABLE, "bernoulli", weights=weights)


@pytest.fixture(scope="module")
def lives():
    """A true Weibull, in a study that ended at time 8."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=400)
    time = 10 * np.exp(0.4 * x) * rng.weibull(1.5, 400)
    event = time < 8
    side = np.where(event, "none", "right")
    return pd.DataFrame({"x": x, "t": np.minimum(time, 8), "event": event, "side": side})


def test_a_status_may_be_an_event_or_a_side(lives):
    expected = np.where(lives.event, 0, 1)
    for status in (lives.event, 1 * lives.event, lives.event.astype(str).str.upper(), lives.side):
        model = bk.regression("censored(t, s) ~ x", lives.assign(s=status), "weibull")
        assert np.array_equal(model.likelihood.design.model.response_term.data[:, 1], expected)
    assert f"{expected.sum()} rows are right-censored." in repr(model)
    with pytest.raises(bk.InputError, match="The status is '2' in rows"):
        bk.regression("censored(t, event + 1) ~ x", lives, "weibull")


@pytest.mark.parametrize("response", ["censored(t, t + 1, s)", "censored(t, s)"])
def test_intervals_are_refused(lives, response):
    rows = lives.assign(s=np.where(lives.event, "interval", "right"))
    with pytest.raises(bk.InputError, match="Interval censoring"):
        bk.regression(f"{response} ~ x", rows)
    with pytest.raises(bk.InputError, match="Interval censoring"):
        bk.from_pymc(bambi.Model(f"{response} ~ x", rows))


def test_a_true_weibull_that_is_censored_shows_no_misfit(lives):
    right = bk.fit(bk.regression("censored(t, event) ~ x", lives, "weibull"), seed=1)
    assert not [check.label for check in predictive_check(right) if check.unusual]


@pytest.mark.parametrize("side", ["upper", "lower"])
def test_replicates_are_censored_at_random_if_the_study_was(side):
    rng, sign = np.random.default_rng(1), 1 if side == "upper" else -1
    time, end = rng.normal(size=(2, 2000))
    seen = sign * np.minimum(time, end)
    with pm.Model() as theirs:
        limits = {side: np.where(end < time, seen, sign * np.inf)}
        pm.Censored("y", pm.Normal.dist(pm.Normal("mu"), 1), **limits, observed=seen)
    replicate = simulate(bk.from_pymc(theirs), rng, {"mu": np.array(0.0)})["y"]
    assert stats.ks_2samp(replicate, seen).pvalue > 0.001


@pytest.mark.parametrize(
    ("fitted", "new"),
    [
        ([1, 2, 3, 4, 5], [5.0, 9.0]),
        ([1, 2, 3, 4, 5], ["5.0", "new"]),
        ([1.5, 2, 3, 4, 5], [5, 9]),
        (list("12345"), [5.0, 9.0]),
        (pd.date_range("2024-01-01", periods=5), pd.to_datetime(["2024-01-05", "2024-02-01"])),
    ],
)
def test_a_fitted_group_is_recognised_whatever_its_type(fitted, new):
    from bayeskit.factories.regression.likelihood import Simulation, new_rows

    rows = pd.DataFrame({"site": np.repeat(fitted, 2), "y": np.arange(10.0)})
    regression = bk.regression("y ~ (1|site)", rows).likelihood
    values = {"Intercept": 18, "1|site": [0, 0, 0, 0, 12], "1|site_sigma": 1e-9, "sigma": 1e-9}
    draws = {name: np.array([values[name]], float) for name in regression.original.unknowns}
    simulation = Simulation(regression, draws, np.random.default_rng(1))
    [found] = simulation.responses(new_rows(regression.design, {"site": new}))
    assert found == pytest.approx([30, 18])
