"""Bayes factors for whole terms, and average marginal effects."""

from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from oracles import logarithmic
from scipy import special, stats

import bayeskit as bk

MODELS = Path(__file__).parents[3] / "models"
LOOMS, CARS = (pd.read_csv(MODELS / name) for name in ("looms.csv", "cars.csv"))
WOOL = (LOOMS[["wool"]] == "B").to_numpy(float)
TENSION = (LOOMS[["tension"]].to_numpy() == ["L", "M"]).astype(float)
COLUMNS = {"wool": WOOL, "tension": TENSION, "wool:tension": WOOL * TENSION}
SDS = {"wool": 10, "tension": 15, "wool:tension": 8}


@pytest.fixture(scope="module")
def looms():
    priors = {name: bk.Normal(0, sd) for name, sd in SDS.items()}
    priors |= {"Intercept": "Normal(25, 20)", "sigma": "HalfNormal(20)"}
    return bk.fit(bk.regression("breaks ~ wool * tension", LOOMS, priors=priors), seed=1)


def log_evidence(**changed):
    """In closed form given sigma: the data are normal, with a covariance for each term."""
    covariance = np.full((54, 54), 20.0**2)
    for name, sds in (SDS | changed).items():
        scaled = (COLUMNS[name] - COLUMNS[name].mean(0)) * sds
        covariance += scaled @ scaled.T
    sigmas, widths = logarithmic(5, 30, 60)
    logs = [
        stats.multivariate_normal.logpdf(LOOMS["breaks"] - 25, cov=covariance + np.eye(54) * s**2)
        for s in sigmas
    ]
    return special.logsumexp(logs + stats.halfnorm.logpdf(sigmas, scale=20), b=widths)


@pytest.mark.parametrize(
    ("null", "without"),
    [
        ("wool:tension = 0", {"wool:tension": 0}),
        ("tension = 0", {"tension": 0}),
        ("wool = 0", {"wool": 0}),
        ("wool[B] = 0", {"wool": 0}),
        ("tension[M] = 0", {"tension": np.array([15, 0])}),
    ],
)
def test_a_terms_bayes_factor_matches_the_closed_form(looms, null, without):
    test = bk.hypothesis_test(looms, null)
    assert abs(test.bf10 - np.exp(log_evidence() - log_evidence(**without))) < 4 * test.bf10_error
    assert test.bf10_error < 0.02 * test.bf10
    assert ("For a main effect" in test.note) == (":" not in null)


@pytest.mark.parametrize("prior", ["Normal(0, 8)", "Normal(0, [5, 12])"])
def test_the_scan_scales_all_of_a_terms_coefficients(looms, prior, tmp_path):
    model = looms.model.with_priors(**{"wool:tension": prior})
    result = bk.sensitivity(model, claim="BF10(wool:tension = 0) >= 3", seed=1)
    [scan], null = result.findings.scans, log_evidence(**{"wool:tension": 0})
    assert len(scan.priors) >= 4
    for text, estimate in zip(scan.priors, scan.estimates, strict=True):
        each = getattr(bk.prior(text), "priors", [bk.prior(text)])
        sds = np.array([element.sd() for element in each])
        right = np.exp(log_evidence(**{"wool:tension": sds}) - null)
        assert abs(estimate.value - right) < 4 * estimate.error
    assert result.verdict == "depends on the prior"
    assert bk.load(bk.save(result, tmp_path / "x.nc")).sentence == result.sentence


def test_a_users_array_under_a_joint_prior_can_be_tested():
    y, covariance = np.array([1.8, 0.4]), np.array([[1, 0.6], [0.6, 1]])
    with pm.Model() as model:
        b = pm.MvNormal("b", np.zeros(2), covariance)
        pm.Normal("y", b + pm.Normal("a", 0, 0.5), 0.6, observed=y)
    result = bk.sensitivity(bk.from_pymc(model), claim="BF10(b = 0) >= 1", seed=1)
    noise = 0.25 + 0.36 * np.eye(2)
    with_b, without = (stats.multivariate_normal.pdf(y, cov=c) for c in (noise + covariance, noise))
    estimate = result.estimates["baseline"]
    assert abs(estimate.value - with_b / without) < 4 * estimate.error
    assert result.findings.scans


@pytest.mark.parametrize(
    "prior", ["Normal(0, 1)", "Normal(0, [1, 2])", "MvNormal(0, [[1, 0], [0, 4]])"]
)
def test_a_null_may_leave_nothing_unknown(prior):
    y = np.array([1.8, 0.4])
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b", shape=2), 1, observed=y)
    test = bk.hypothesis_test(bk.fit(bk.from_pymc(model).with_priors(b=prior), seed=1), "b = 0")
    sds = np.hypot(1, [1, 1 if prior == "Normal(0, 1)" else 2])
    right = np.prod(stats.norm.pdf(y, 0, sds) / stats.norm.pdf(y))
    assert abs(test.bf10 - right) < 4 * test.bf10_error


def test_group_effects_and_flat_terms_have_no_bayes_factor(looms):
    with pytest.raises(bk.InputError, match="improper"):
        bk.sensitivity(looms.model.with_priors(tension="flat"), claim="BF10(tension = 0) >= 3")
    partly = looms.model.with_priors(**{"tension[L]": 0})
    with pytest.raises(bk.InputError, match=r"tension\[L\] is known"):
        bk.sensitivity(partly, claim="BF10(tension = 0) >= 3")
    grouped = bk.regression("breaks ~ wool + (1|tension)", LOOMS)
    with pytest.raises(bk.InputError, match="For group effects"):
        bk.sensitivity(grouped, claim="BF10(1|tension = 0) >= 3")


def test_a_slope_is_the_mean_of_the_derivative():
    model = bk.regression("manual ~ log(wt) + wt:qsec", CARS, "bernoulli")
    model = model.with_quantities(all=bk.slope("wt"), heavy=bk.slope("wt", wt=4, qsec=17))
    draws = bk.fit(model, seed=1).trace["posterior"]
    a, b, c = (draws[name].values.reshape(-1, 1) for name in ("Intercept", "log(wt)", "wt:qsec"))
    for name, (wt, qsec) in {"all": CARS[["wt", "qsec"]].to_numpy().T, "heavy": (4, 17)}.items():
        chance = special.expit(a + b * np.log(wt) + c * wt * qsec)
        right = (chance * (1 - chance) * (b / wt + c * qsec)).mean(1)
        assert draws[name].values.ravel() == pytest.approx(right, abs=1e-7)


def test_a_slope_gets_views_at_zero_and_is_kept(tmp_path):
    model = bk.regression("mpg ~ qsec", CARS).with_quantities(gain=bk.slope("qsec"))
    results = [
        bk.sensitivity(model, claim=f"P({name} > 0) >= 0.95", plausible=0.5, seed=1)
        for name in ("gain", "qsec")
    ]
    ours, theirs = results[0].estimates["gain: skeptic"], results[1].estimates["qsec: skeptic"]
    assert abs(ours.value - theirs.value) < 4 * np.hypot(ours.error, theirs.error)
    loaded = bk.load(bk.save(results[0], tmp_path / "x.nc"))
    assert "bk.slope('qsec')" in bk.report(loaded, tmp_path / "x.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("formula", "column", "message"),
    [
        ("mpg ~ wt", "weight", "predictor"),
        ("mpg ~ wt + C(manual)", "manual", "no slope"),
        ("mpg ~ wt + I((wt > 3) * 1.0)", "wt", "no slope"),
    ],
)
def test_a_column_without_a_slope_is_refused(formula, column, message):
    with pytest.raises(bk.InputError, match=message):
        bk.regression(formula, CARS).with_quantities(effect=bk.slope(column))
