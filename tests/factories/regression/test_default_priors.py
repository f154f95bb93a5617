"""Default priors cover the data, whatever the link, the offset and the units."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import bayeskit as bk

bambi = pytest.importorskip("bambi")

NOISE = np.array([-0.4, -0.3, -0.1, 0, 0, 0.1, 0.3, 0.4])
TEMPERATURES = pd.DataFrame(
    {"arm": np.repeat(["a", "b"], 8), "temp": np.append(37.25 + NOISE, 37.95 + NOISE)}
).assign(year=np.tile([2001, 2002], 8), stage=np.resize([0, 1, 2], 16), base=1000.0)
CASES = pd.DataFrame({"cases": [1, 0, 2, 0], "py": 1e6})


def test_means_without_an_intercept_are_the_arms_means():
    fit = bk.fit(bk.regression("temp ~ 0 + arm", TEMPERATURES), seed=1)
    for name, mean in {"arm[a]": 37.25, "arm[b]": 37.95}.items():
        assert abs(fit[name].mean() - mean) < 4 * fit[name].mcse()


@pytest.mark.parametrize("unit", [1, 1e5])
def test_a_rate_does_not_depend_on_the_unit_of_exposure(unit):
    rows = CASES.assign(py=CASES.py / unit)
    model = bk.regression("cases ~ 1 + offset(log(py))", rows, "poisson")
    found = bk.fit(model, seed=1)["Intercept"]
    flat = special.digamma(3) - np.log(4e6 / unit)  # the prior moves it by 0.02
    assert abs(found.mean() - flat) < 0.02 + 4 * found.mcse()


@pytest.mark.parametrize(
    ("formula", "family", "link", "name", "needed"),
    [
        ("temp ~ arm", "laplace", None, "Intercept", 37.6),
        ("temp ~ arm", "exgaussian", None, "Intercept", 37.6),
        ("I(temp*1000) ~ arm", "laplace", None, "b", 200),
        ("I(temp*1000) ~ arm", "asymmetriclaplace", None, "arm[b]", 700),
        ("temp ~ arm", "gaussian", "log", "Intercept", np.log(37.6)),
        ("I(temp*10000) ~ arm", "lognormal", None, "Intercept", np.log(376_000)),
        ("I(temp/10000) ~ arm", "gamma", None, "Intercept", 10_000 / 37.6),
        ("temp ~ arm + offset(base)", "gaussian", None, "Intercept", -962.4),
        ("temp ~ 0 + arm + year", "gaussian", None, "arm[a]", 37.25 - 0.1 * 2001.5),
        ("temp ~ 0 + stage", "gaussian", None, "stage", 22),
        ("temp ~ 0 + (1|arm)", "gaussian", None, "1|arm_sigma", 37.6),
        ("p(stage, 9000) ~ 0 + arm", "binomial", None, "arm[a]", -np.log(9000)),
        (["I(temp*100000) ~ arm", "sigma ~ arm"], "gaussian", None, "sigma_Intercept", 10),
    ],
)
def test_a_prior_reaches_what_the_data_need(formula, family, link, name, needed):
    model = bk.regression(formula, TEMPERATURES, family, link=link)
    name = model.likelihood.parameter_named(name)
    prior = model.priors.get(name) or model.priors[name.partition("[")[0]]
    assert 0.02 < prior.cdf(needed) < 0.98


def test_a_chance_allows_for_the_counts_that_weight_its_rows():
    table = pd.DataFrame({"y": [1, 0, 1, 0], "g": [*"aabb"], "n": [2, 10**6, 3, 10**6]})
    model = bk.regression("weighted(y, n) ~ g", table, "bernoulli")
    assert 0.02 < model.priors["Intercept_centered"].cdf(special.logit(2.5e-6)) < 0.98


def test_a_truncated_bambi_model_has_no_usable_defaults():
    with np.errstate(invalid="ignore"):  # Bambi takes the sd of the infinite limits too.
        theirs = bambi.Model("truncated(temp, lb=30) ~ arm", TEMPERATURES)
    with pytest.raises(bk.InputError, match="default prior for Intercept"):
        bk.from_pymc(theirs)


def test_thresholds_leave_room_for_a_predictor_that_is_far_from_zero():
    design = bk.regression("stage ~ year", TEMPERATURES, "cumulative").likelihood.design
    assert design.model.parameters["threshold"].prior.args["sigma"] > 2000


@pytest.mark.parametrize(
    ("formula", "family"),
    [("temp ~ arm + (1|year)", "gaussian"), ("stage ~ arm", "poisson"), ("temp ~ arm", "gamma")],
)
def test_bambis_priors_stay_where_they_cover_the_data(formula, family):
    theirs = bambi.Model(formula, TEMPERATURES, family, noncentered=False)
    assert bk.regression(formula, TEMPERATURES, family).priors == bk.from_pymc(theirs).priors


@pytest.mark.parametrize(
    ("formula", "rows", "family", "name"),
    [
        ("temp ~ 0 + arm", TEMPERATURES, "gaussian", "arm"),
        ("temp ~ arm", TEMPERATURES, "laplace", "Intercept"),
        ("temp ~ 0 + stage", TEMPERATURES, "gaussian", "stage"),
        ("cases ~ 1 + offset(log(py))", CASES, "poisson", "Intercept"),
    ],
)
def test_a_bambi_model_whose_defaults_miss_is_refused(formula, rows, family, name):
    with pytest.raises(bk.InputError, match=f"default prior for {name} lies far"):
        bk.from_pymc(bambi.Model(formula, rows, family))
    wide = {name: bambi.Prior("Normal", mu=0, sigma=100)}
    bk.from_pymc(bambi.Model(formula, rows, family, priors=wide))
