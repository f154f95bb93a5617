"""The correlation's exact posterior and Bayes factor."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import assert_mean, sampled
from scipy import integrate, special, stats

import bayeskit as bk

CARS = pd.read_csv(Path(__file__).parents[2] / "models" / "cars.csv")


def likelihood_ratio(rho, r, n):
    """Of rho against 0, from Fisher's (1915) integral for the density of r."""

    def integral(product):
        return integrate.quad(lambda w: (np.cosh(w) - product) ** (1 - n), 0, 50)[0]

    return (1 - rho**2) ** ((n - 1) / 2) * integral(rho * r) / integral(0)


def test_the_published_analysis_of_the_cars():
    fit = bk.fit(bk.correlation(CARS["qsec"], CARS["mpg"]), method="exact")
    assert fit["rho"].quantile([0.025, 0.5, 0.975]) == pytest.approx(
        [0.064, 0.392, 0.643], abs=6e-4
    )
    assert bk.hypothesis_test(fit, "rho = 0").bf10 == pytest.approx(3.343, abs=5e-4)


@pytest.mark.parametrize(("r", "n"), [(0.9, 3), (-0.5, 4), (0.3, 25), (-0.97, 12)])
@pytest.mark.parametrize(
    ("prior", "twin"),
    [
        ("flat", stats.uniform(-1, 2)),
        ("Uniform(0, 1)", stats.uniform()),
        ("StretchedBeta(3, 3)", stats.beta(3, 3, -1, 2)),
        ("StretchedBeta(0.5, 0.5)", stats.beta(0.5, 0.5, -1, 2)),
    ],
)
def test_the_bayes_factor_is_fishers_integral(r, n, prior, twin):
    right = integrate.quad(lambda q: likelihood_ratio(twin.ppf(q), r, n), 0, 1)[0]
    fit = bk.fit(bk.correlation(r=r, n=n, prior=prior), method="exact")
    assert bk.hypothesis_test(fit, "rho = 0").bf10 == pytest.approx(right, rel=1e-4)


@pytest.mark.parametrize(("r", "n"), [(0.002, 10**7), (-0.99999, 500)])
def test_with_many_pairs_fishers_z_is_normal(r, n):
    rho = bk.fit(bk.correlation(r=r, n=n), method="exact")["rho"]
    scores = (np.arctanh(rho.quantile(special.ndtr([-2, 0, 2]))) - np.arctanh(r)) * n**0.5
    assert scores == pytest.approx([-2, 0, 2], abs=0.15)


def test_nuts_agrees_under_a_stretched_beta():
    fit = sampled(bk.correlation(r=-0.6, n=9, prior="StretchedBeta(0.5, 2)"))
    grid = stats.beta(0.5, 2, -1, 2).ppf((np.arange(400) + 0.5) / 400)
    weights = [likelihood_ratio(rho, -0.6, 9) for rho in grid]
    assert_mean(fit, "rho", np.average(grid, weights=weights))


def test_the_scan_is_over_stretched_betas_and_each_gives_its_number():
    model = bk.correlation(r=0.4187, n=32)
    result = bk.sensitivity(model, claim="BF10(rho = 0) >= 3", method="exact")
    [scan] = result.findings.scans
    assert result.verdict == "depends on the prior"
    for prior, estimate in [*zip(scan.priors, scan.estimates, strict=True)][::4]:
        assert prior.startswith("StretchedBeta")
        fit = bk.fit(model.with_priors(rho=prior), method="exact")
        assert bk.hypothesis_test(fit, "rho = 0").bf10 == pytest.approx(estimate.value)


def test_a_claim_about_rho_meets_a_skeptic_at_zero():
    result = bk.sensitivity(
        bk.correlation(r=0.35, n=32), claim="P(rho > 0) >= 0.95", plausible=0.3, method="exact"
    )
    z = np.linspace(-1.5, 1.5, 600)
    weights = stats.norm.pdf(z, 0, np.arctanh(0.3) / 1.645)
    weights *= [likelihood_ratio(rho, 0.35, 32) for rho in np.tanh(z)]
    skeptic = result.estimates["rho: skeptic"].value
    assert skeptic == pytest.approx(weights[z > 0].sum() / weights.sum(), abs=1e-3)
    assert result.verdict == "depends on the prior"


def test_a_correlation_that_rests_on_one_pair_says_so():
    x, y = np.random.default_rng(0).normal(size=(2, 30))
    assert bk.correlation(x, y).notes == []
    [note] = bk.correlation(np.r_[x, 12], np.r_[y, 12]).notes
    assert f"r would be {np.corrcoef(x, y)[0, 1]:.2f}" in note
    assert "pair number 31" in note


def test_units_do_not_matter():
    moved = bk.correlation(1e9 + CARS["qsec"], 1e-200 * CARS["mpg"])
    assert moved.likelihood.r == pytest.approx(0.418684, abs=1e-6)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"r": 0.4}, "both r= and n="),
        ({"x": [1, 2, 3], "y": [1, 3, 2], "n": 3}, "either"),
        ({"r": 42, "n": 30}, "between -1 and 1"),
        ({"r": 0.4, "n": 2}, "at least 3"),
        ({"x": [1, 2, 3], "y": [2, 4, 6]}, "perfect"),
        ({"x": [1, 1, 1], "y": [2, 4, 7]}, "x is 1 in every row"),
        ({"x": [1, 2, np.nan], "y": [2, 4, 7]}, r"x\[2\]"),
        ({"x": [1, 2, 3, 4], "y": [2, 4, 7]}, "same length"),
        ({"r": 0.4, "n": 20, "prior": "Normal(0, 1)"}, "between -1 and 1"),
    ],
)
def test_bad_input_is_named(given, message):
    with pytest.raises(bk.InputError, match=message):
        bk.correlation(**given)
