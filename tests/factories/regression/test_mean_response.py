"""`bk.at` is checked draw by draw against NumPy, and each family's mean against its simulation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import BSpline
from scipy.special import expit

import bayeskit as bk
from bayeskit.model.beliefs import Belief

pytest.importorskip("bambi")


@pytest.fixture(scope="module")
def rows():
    rng, size = np.random.default_rng(2), 60
    x, n = rng.uniform(1, 9, size), rng.integers(1, 30, size)
    arm, site = rng.choice(["a", "b", "c"], size), rng.integers(0, 8, size)
    k = rng.binomial(n, expit(0.3 * (x - 5) + (arm == "b")))
    return pd.DataFrame({"x": x, "n": n, "arm": arm, "site": site, "k": k, "grade": k % 3})


def draws(fit, name):
    values = fit.trace["posterior"][name].to_numpy()
    return values.reshape(np.prod(values.shape[:2]), -1)


def at_any_values(model, name, **given):
    """The quantity at one value of each unknown, which needs no sampling."""
    rng = np.random.default_rng(1)
    values = {
        key: rng.uniform(0.2, 0.8, (1, 1, model.variable(key).size)[: 2 + bool(model.shape(key))])
        for key in [*model.unknowns, *model.latent]
    } | {key: np.array([[value]]) for key, value in given.items()}
    flat = {key: value[0, 0] for key, value in values.items()}
    return model.definitions[name].compute(model, values)[0, 0], flat


@pytest.fixture(scope="module")
def result(rows):
    model = bk.regression("p(k, n) ~ center(x) + arm", rows, "binomial").with_quantities(
        b=bk.at(arm="b"), high=bk.at(arm="a", x=8), gain="b - high"
    )
    priors = {"Tight": {"arm[b]": "Normal(0, 0.05)"}, "Known": {"center(x)": 0.1}}
    return bk.sensitivity(model, priors, "P(gain > -0.1) >= 0.9", seed=1)


def test_means_weigh_trials_and_follow_each_prior(rows, result):
    centred = (rows.x - rows.x.mean()).to_numpy()
    for name, fit in result.fits.items():
        slope = 0.1 if name == "Known" else draws(fit, "center(x)")
        intercept = draws(fit, "Intercept")
        b = expit(intercept + draws(fit, "arm")[:, :1] + slope * centred) @ rows.n / rows.n.sum()
        high = expit(intercept + slope * (8 - rows.x.mean())).ravel()
        np.testing.assert_allclose(draws(fit, "b").ravel(), b)
        np.testing.assert_allclose(draws(fit, "gain").ravel(), b - high, atol=1e-12)
    assert result.verdict == "depends on the prior"


def test_a_belief_about_a_mean_tilts_the_posterior(result):
    baseline = result.baseline
    gain = draws(baseline, "gain").ravel()
    centre, sd = gain.mean() + gain.std(), 1.5 * gain.std()
    expected = np.average(gain, weights=np.exp(-0.5 * ((gain - centre) / sd) ** 2))
    believed = replace(baseline.model, beliefs=(Belief("gain", bk.Normal(centre, sd)),))
    believed = believed.with_priors()
    compared = bk.sensitivity(baseline, {"Belief": believed}, seed=1).fits["Belief"]
    for found in (bk.fit(believed, seed=2)["gain"], compared["gain"]):
        assert abs(found.mean() - expected) < 4 * np.hypot(found.mcse(), baseline["gain"].mcse())


def test_means_are_saved_without_the_formula_being_run(result, tmp_path, monkeypatch):
    path = bk.save(result, tmp_path / "a.nc")
    before = bk.report(result, tmp_path / "a.json").read_text()
    monkeypatch.delattr("bambi.Model")
    loaded = bk.load(path)
    assert loaded.table.equals(result.table)
    assert bk.report(loaded, tmp_path / "b.json").read_text() == before
    assert "p(k, n) ~ center(x) + arm" in before
    with pytest.raises(bk.InputError, match="saved result"):
        loaded.baseline.model.with_quantities(c=bk.at(arm="c"))


def test_knots_offsets_and_groups_stay_as_fitted(rows):
    formula = "k ~ bs(x, df=4) + offset(log(n)) + (x|site)"
    model = bk.regression(formula, rows, "poisson", {"bs(x, df=4)": "Normal(0, 1)"})
    found, at = at_any_values(model.with_quantities(m=bk.at(x=2.5)), "m")
    knots = [*[rows.x.min()] * 4, rows.x.median(), *[rows.x.max()] * 4]
    spline = BSpline(knots, [0, *at["bs(x, df=4)"]], 3)
    eta = at["Intercept_centered"] + spline(2.5) - spline(rows.x).mean()
    groups = (at["1|site"] + 2.5 * at["x|site"])[rows.site]
    assert found == pytest.approx((rows.n * np.exp(eta + groups)).mean())


def test_an_ordinal_response_has_a_chance_for_each_level(rows):
    model = bk.regression("grade ~ x", rows, "cumulative").with_quantities(m=bk.at(x=2))
    found, at = at_any_values(model, "m", threshold=[-0.5, 1.0])
    below = expit(np.array([-np.inf, -0.5, 1, np.inf]) - 2 * at["x"])
    assert found == pytest.approx(np.diff(below))
    assert list(model.variable("m").axes.values()) == [["0", "1", "2"]]


@pytest.mark.parametrize(
    "family",
    [
        *("asymmetriclaplace", "exgaussian", "lognormal", "hurdle_gamma", "hurdle_lognormal"),
        *("hurdle_poisson", "hurdle_negativebinomial", "zero_inflated_poisson", "weibull"),
    ],
)
def test_the_mean_is_that_of_the_response(rows, family):
    from bayeskit.factories.regression.likelihood import Simulation, new_rows

    model = bk.regression("n ~ 1", rows, family).with_quantities(m=bk.at())
    found, at = at_any_values(model, "m")
    repeated = {name: np.full(4000, at[name]) for name in model.likelihood.original.unknowns}
    simulation = Simulation(model.likelihood, repeated, np.random.default_rng(1))
    responses = simulation.responses(new_rows(model.likelihood.design, rows.head(1)))
    assert abs(responses.mean() - found) < 4 * responses.std() / len(responses) ** 0.5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dose": 1}, "Unknown predictor 'dose'"),
        ({"k": 1}, "Unknown predictor 'k'"),
        ({"arm": "d"}, "Unknown level of arm 'd'"),
        ({"site": 99}, "Unknown level of site '99'"),
        ({"x": "high"}, "not a number"),
        ({"x": [1, 2]}, "one number or label"),
        ({"x": -1}, r"log\(x\) is infinite or undefined"),
    ],
)
def test_senseless_settings_are_refused(rows, settings, message):
    model = bk.regression("k ~ log(x) + arm + (1|site)", rows)
    with pytest.raises(bk.InputError, match=message):
        model.with_quantities(m=bk.at(**settings))


def test_only_a_regression_has_mean_responses():
    with pytest.raises(bk.InputError, match=r"bk\.regression"):
        bk.coin_bias(3, 4).with_quantities(m=bk.at(x=1))


def test_a_prior_that_overflows_the_mean_response_raises_no_alarm():
    rows = {"x": [0, 1] * 4, "z": [0, 0, 1, 1] * 2, "y": [3, 9, 4, 12, 2, 8, 5, 11]}
    model = bk.regression("y ~ x + z", rows, "poisson", {"x": "Normal(0, 1)"})
    model = model.with_quantities(off=bk.at(x=0), on=bk.at(x=1), gap="on - off")
    heavy = {"Heavy": {"z": "Cauchy(0, 2)"}}
    priors = bk.sensitivity(model, heavy, "P(gap > 0) >= 0.9", seed=1).priors
    assert priors.loc["baseline", "prior_probability"] == pytest.approx(0.5, abs=0.02)
    assert np.isnan(priors.loc["Heavy", "prior_probability"])
    assert "could not be computed" not in priors.to_csv()
