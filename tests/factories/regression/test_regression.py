"""Regressions are checked against NumPy on their own draws, and against least squares."""

import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayeskit as bk

bambi = pytest.importorskip("bambi")


@pytest.fixture(scope="module")
def rows():
    rng, size = np.random.default_rng(1), 80
    x, site = rng.uniform(1, 9, size), rng.integers(0, 6, size)
    arm, n = rng.choice(["drug", "placebo"], size), rng.integers(1, 30, size)
    eta = 0.3 * (x - 5) + (arm == "drug") + np.linspace(-1, 1, 6)[site]
    return pd.DataFrame(
        {
            "x": x,
            "arm": arm,
            "site": site,
            "n": n,
            "y": rng.normal(eta),
            "k": rng.binomial(n, expit(eta)),
            "cured": np.where(rng.random(size) < expit(eta), "Yes", "No"),
        }
    )


def test_flat_priors_give_least_squares(rows):
    priors = dict.fromkeys(["Intercept", "x", "arm"], "Normal(0, 1000)")
    fit = bk.fit(bk.regression("y ~ x + arm", rows, priors=priors), seed=1)
    design = np.column_stack([np.ones(len(rows)), rows.x, rows.arm == "placebo"])
    truth = np.linalg.lstsq(design, rows.y)[0]
    for name, value in zip(["Intercept", "x", "arm[placebo]"], truth, strict=True):
        assert abs(fit[name].mean() - value) < 4 * fit[name].mcse()
    assert "y ~ x + arm" in repr(fit.model)
    assert "'drug' for arm" in repr(fit.model)
    assert pickle.loads(pickle.dumps(fit.model)).likelihood.describe() in repr(fit.model)


@pytest.mark.parametrize(
    ("response", "success"), [("cured", "Yes"), ("cured['No']", "No"), ("flag", "Yes")]
)
def test_yes_is_the_success_unless_another_is_named(rows, response, success):
    model = bk.regression(f"{response} ~ x", rows.assign(flag=rows.cured == "Yes"), "bernoulli")
    [observed] = model.data.values()
    assert np.array_equal(observed, rows.cured == success)


def test_missing_rows_are_refused_or_counted(rows):
    holed = rows.assign(x=rows.x.mask(rows.index == 7), arm=rows.arm.mask(rows.index == 9, " "))
    with pytest.raises(bk.InputError, match="'x' and 'arm' are missing in rows 7 and 9"):
        bk.regression("y ~ x + arm", holed)
    model = bk.regression("y ~ x + arm", holed, dropna=True)
    assert "on 78 rows. 2 rows with missing values were left out." in repr(model)
    assert "on 80 rows" in repr(bk.regression("y ~ n", holed))


@pytest.mark.parametrize("response", ["truncated(y, lb=-9)", "weighted(y, n)"])
def test_default_priors_are_scaled_to_the_response_alone(rows, response):
    assert bk.regression(f"{response} ~ x", rows).priors == bk.regression("y ~ x", rows).priors


def test_a_logistic_likelihood_thins_any_prior_unless_the_data_are_separated():
    def fit(y):
        model = bk.regression("y ~ x", {"x": range(6), "y": y}, "bernoulli", {"x": "flat"})
        return bk.fit(model, seed=1)

    y = np.array([0, 1, 0, 1, 0, 1])
    centre, slope = np.meshgrid(np.linspace(-8, 8, 161), np.linspace(-8, 8, 321))
    logits = centre[..., None] + slope[..., None] * (np.arange(6) - 2.5)
    weights = expit((2 * y - 1) * logits).prod(-1) * np.exp(-0.5 * (centre / 1.5) ** 2)
    found = fit(y)["x"]
    assert abs(found.mean() - np.average(slope, weights=weights)) < 4 * found.mcse()
    with pytest.raises(bk.InputError, match="improper"):
        fit(sorted(y))


def test_priors_may_be_bambis_own(rows):
    spread = bambi.Prior("Normal", mu=0, sigma=bambi.Prior("HalfNormal", sigma=3))
    priors = {"1|site": spread, "common": bambi.Prior("Laplace", mu=0, b=2), "sigma": 1}
    model = bk.regression("y ~ I(x/10) + (1|site)", rows, priors=priors)
    assert model.priors["1|site_sigma"] == bk.HalfNormal(3)
    assert model.priors["I(x _ 10)"] == bk.Laplace(0, 2)
    assert model.known == {"sigma": 1}
    with pytest.raises(bk.InputError, match="Did you mean 'arm'"):
        bk.regression("y ~ arm", rows, priors={"arms": spread})


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ print('a')", "'print' is not a function that a formula may call"),
        ("y ~ np.save('a', x)", "'np.save' is not"),
        ("y ~ log.__class__(x)", "is not a function"),
        ("y ~ I(open ('a', 'w'))", "'open' is not"),
        ("y ~ {`print`(x)}", "is not a function"),
        ("y ~ log(x)(x)", "is not a function"),
        ("y ~ log['a'](x)", "is not a function"),
        (["y ~ x", "sigma ~ print(x)"], "'print' is not"),
        ("y ~ I(x * bambi)", "Unknown column 'bambi'"),
        ("y ~ I(x * np)", "Unknown column 'np'"),
        ("y ~ log(x, y)", "takes one argument"),
        ("y ~ I(x + 9**(9**9))", "power of two numbers"),
        ("y ~ I('a' * 9999999999999)", "cannot enter arithmetic"),
        ("y ~ poly(x, 1000000000)", "plain number, up to 100"),
        ("y ~ " + "*".join("abcdefghijklmnopqrstuvw"), "over 500 terms"),
        ("y ~ x arm", "cannot be read from 'arm' on"),
        ("y ~ x + 1|site", "group effect in brackets"),
        ("y ~ x**2", r"Write a power as I\(x\*\*2\)"),
        ("y ~ x^2", r"Write a power as I\(x\*\*2\)"),
        ("y ~ I(-x**2)", "brackets around each power"),
        ("y ~ `x", "left open"),
        ("x + arm", "needs a response"),
        ("y ~ log(x - 2)", r"log\(x - 2\) is infinite or undefined in rows \d"),
        ("arm ~ x", "is text"),
        (3, "must be text"),
    ],
)
def test_a_formula_runs_no_code_and_is_never_misread(rows, formula, message):
    with pytest.raises(bk.InputError, match=message):
        bk.regression(formula, rows)


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("x ~ arm", "poisson", "x must be a whole number, 0 or more, and it is not in rows 0, 1"),
        ("y ~ arm", "gamma", "must be above 0"),
        ("arm ~ x", "bernoulli", "name the success in the formula"),
        ("cured['yes'] ~ x", "bernoulli", "Did you mean 'Yes'"),
        ("arm ~ x", "cumulative", "have no order"),
        ("k ~ x", "binomial", r"p\(successes, trials\)"),
        ("y ~ x", "gausian", "Did you mean 'gaussian'"),
        ("y ~ mixed", "gaussian", "'DRUG' in row 5"),
        ("y ~ typo", "gaussian", "numbers as text, and '4 mg' in row 3"),
    ],
)
def test_data_that_do_not_suit_the_family_are_refused(rows, formula, family, message):
    typo = rows.n.astype(str).mask(rows.index == 3, "4 mg")
    mixed = rows.arm.mask(rows.index == 5, "DRUG")
    with pytest.raises(bk.InputError, match=message):
        bk.regression(formula, rows.assign(typo=typo, mixed=mixed), family)


def test_a_missing_bambi_is_named(rows, monkeypatch):
    monkeypatch.setitem(sys.modules, "bambi", None)
    with pytest.raises(bk.InputError, match=r"bayeskit\[regression\]"):
        bk.regression("y ~ x", rows)


@pytest.fixture(scope="module")
def binomial(rows):
    model = bk.regression("p(k, n) ~ scale(x) * arm + (1|site)", rows, "binomial")
    return bk.fit(model, seed=1)


def draws(fit, name):
    """With a row for each draw."""
    values = fit.trace["posterior"][name].to_numpy()
    return values.reshape(np.prod(values.shape[:2]), -1)


def chances(fit, fitted, new, site_effects):
    score = ((new.x - fitted.x.mean()) / fitted.x.std(ddof=0)).to_numpy()
    placebo = (new.arm == "placebo").to_numpy()
    slope = draws(fit, "scale(x)") + draws(fit, "scale(x):arm") * placebo
    return expit(
        draws(fit, "Intercept") + draws(fit, "arm") * placebo + slope * score + site_effects
    )


def test_new_rows_keep_the_fitted_scale_and_take_their_own_trials(rows, binomial):
    new = pd.DataFrame(
        {
            "x": [2, 8, 5],
            "arm": ["placebo", "drug", "drug"],
            "site": [4, 0, 99],
            "n": [9, 500, 200],
        },
        ["old", "large", "new site"],
    )
    unseen = np.random.default_rng(1).normal(0, draws(binomial, "1|site_sigma"))
    p = chances(binomial, rows, new, np.hstack([draws(binomial, "1|site")[:, [4, 0]], unseen]))
    n = new.n.to_numpy()
    sd = np.sqrt((n * p * (1 - p)).mean(0) + (n * p).var(0))

    predicted = bk.predict(binomial, data=new)
    table = predicted.summary()
    assert list(table.index) == list(new.index)
    assert (abs(table["mean"] - (n * p).mean(0)) < 4 * sd * np.sqrt(2 / 4000)).all()
    assert table["sd"].to_numpy() == pytest.approx(sd, rel=0.07)
    assert predicted[0].prob(above=9) == 0
    assert "new site" in repr(predicted)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"arm": "Drug"}, "Did you mean 'drug'"),
        ({"x": "high"}, "not a number"),
        ({"x": None}, "'x' are missing in row 0"),
        ({"n": 2.5}, "whole number"),
    ],
)
def test_bad_new_rows_are_refused(binomial, change, message):
    with pytest.raises(bk.InputError, match=message):
        bk.predict(binomial, data={"x": 1, "arm": "drug", "site": 0, "n": 5} | change)
