"""Priors from PyMC, Bambi and SciPy, and the text of those that bayeskit has no formulas for."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeskit as bk

LEVELS = [0.01, 0.3, 0.5, 0.9]
PYMC_AND_SCIPY = [
    (lambda: pm.Weibull.dist(2, 3), stats.weibull_min(2, scale=3)),
    (lambda: pm.Gumbel.dist(100, 0.2), stats.gumbel_r(100, 0.2)),
    (lambda: pm.Logistic.dist(1, 2), stats.logistic(1, 2)),
    (lambda: pm.Moyal.dist(1, 2), stats.moyal(1, 2)),
    (lambda: pm.SkewNormal.dist(alpha=3, mu=1, sigma=2), stats.skewnorm(3, 1, 2)),
    (lambda: pm.SkewStudentT.dist(2, 3, mu=4, sigma=5), stats.jf_skew_t(2, 3, 4, 5)),
    (lambda: pm.ExGaussian.dist(1, 2, nu=3), stats.exponnorm(1.5, 1, 2)),
    (lambda: pm.AsymmetricLaplace.dist(kappa=2, mu=3, b=4), stats.laplace_asymmetric(2, 3, 0.25)),
    (lambda: pm.Pareto.dist(3, 2), stats.pareto(3, scale=2)),
    (lambda: pm.Wald.dist(2, 4), stats.invgauss(0.5, scale=4)),
    (lambda: pm.Rice.dist(3, 2), stats.rice(1.5, scale=2)),
    (lambda: pm.Triangular.dist(1, 5, 2), stats.triang(0.25, 1, 4)),
    (lambda: pm.VonMises.dist(0, 2), stats.vonmises(2)),
    (lambda: pm.Kumaraswamy.dist(1, 3), stats.beta(1, 3)),
    (lambda: pm.ChiSquared.dist(3), stats.chi2(3)),
    (lambda: pm.TruncatedNormal.dist(1, 2, lower=0), stats.truncnorm(-0.5, np.inf, 1, 2)),
]


@pytest.mark.parametrize(("make", "expected"), PYMC_AND_SCIPY)
def test_pymc_families_match_scipy_and_have_text(make, expected):
    prior = bk.prior(make())
    assert prior.quantile(LEVELS) == pytest.approx(expected.ppf(LEVELS), rel=1e-5, abs=1e-6)
    assert prior.pdf(prior.median()) == pytest.approx(expected.pdf(expected.median()), rel=1e-5)
    assert bk.prior(str(prior)) == prior
    assert np.ptp(prior.widen(2).quantile([0.1, 0.9])) > np.ptp(prior.quantile([0.1, 0.9]))


def test_tails_are_read_from_the_density():
    assert bk.prior("Pareto(3, 2)").sd() == pytest.approx(3**0.5, rel=1e-5)
    assert np.isnan(bk.prior("Pareto(2, 2)").sd())
    assert bk.prior("Kumaraswamy(0.5, 3)").order(0.0) == pytest.approx(0.5, abs=0.01)


def test_distributions_without_a_name():
    grown = bk.prior(pm.math.exp(pm.Normal.dist(1, 0.5)))
    assert grown.support == (0, np.inf)
    assert grown.median() == pytest.approx(np.e)
    slope = bk.prior(pm.Interpolated.dist(np.array([0, 1.0]), np.array([0, 2.0])))
    assert (slope.support, slope.mean()) == ((0, 1), pytest.approx(2 / 3))
    unscaled = bk.prior(pm.CustomDist.dist(logp=lambda x: -((x - 3) ** 2) / 2))
    assert unscaled.support == (-np.inf, np.inf)
    assert unscaled.pdf(3) == pytest.approx(stats.norm.pdf(0))


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("Beta(mu=0.2, sigma=0.1)", "Beta(3, 12)"),
        ("Gamma(mu=4, sigma=2)", "Gamma(4, 1)"),
        ("InverseGamma(mu=1, sigma=1)", "InverseGamma(3, 2)"),
        ("TruncatedNormal(1, 2, lower=0)", "Truncated(Normal(1, 2), lower=0)"),
        ("Normal([0, 1], 2)", "Normal([0, 1], 2)"),
        ("Normal([[0], [1]], [1, 2])", "Normal([[0, 0], [1, 1]], [[1, 2], [1, 2]])"),
        (["Normal(0, 1)", bk.Cauchy(0, 1)], "[Normal(0, 1), Cauchy(0, 1)]"),
        ("Dirichlet([1, 1, 1])", "Dirichlet([1, 1, 1])"),
        ("Ordered(Normal([-1, 1], 2))", "Ordered(Normal([-1, 1], 2))"),
        (pm.Dirichlet.dist([1, 2]), "Dirichlet([1, 2])"),
        (pm.MvNormal.dist([0, 1], np.eye(2)), "MvNormal([0, 1], [[1, 0], [0, 1]])"),
        (pm.LKJCorr.dist(3, 2), "LKJCorr(3, 2)"),
        (pm.Normal.dist(0, pm.HalfNormal.dist(2)), "Normal(0, HalfNormal(2))"),
        (stats.truncnorm(-1, np.inf, loc=2, scale=3), "Truncated(Normal(2, 3), lower=-1)"),
        (stats.Normal(), "Normal(0, 1)"),
        (2 * stats.Normal(mu=1, sigma=2) + 1, "Normal(3, 4)"),
        (stats.Uniform(a=1, b=3), "Uniform(1, 3)"),
        (stats.truncate(stats.Normal(mu=1, sigma=2), lb=0), "Truncated(Normal(1, 2), lower=0)"),
        (stats.exp(stats.Normal(mu=1, sigma=2)), "LogNormal(1, 2)"),
        (4 * stats.make_distribution(stats.gamma)(a=3), "Gamma(3, 0.25)"),
        (
            stats.Mixture([stats.Normal(), stats.Normal() + 1]),
            "0.5*Normal(0, 1) + 0.5*Normal(1, 1)",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_source_prints_as_text_that_reads_back(source, text):
    assert str(bk.prior(source)) == text
    assert bk.prior(text) == bk.prior(source)


def test_bambi_priors():
    from bambi import Prior

    assert bk.prior(Prior("Normal", mu=1, tau=4)) == bk.Normal(1, 0.5)
    assert str(bk.prior(Prior("Normal", mu=[0, 1], sigma=2))) == "Normal([0, 1], 2)"
    nested = Prior("Normal", mu=0, sigma=Prior("HalfNormal", sigma=2))
    assert bk.prior(nested) == bk.Normal(0, bk.HalfNormal(2))
    ordered = Prior("Normal", mu=0, sigma=2, transform=pm.distributions.transforms.ordered)
    assert str(bk.prior(ordered)) == "Ordered(Normal(0, 2))"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bk.prior("Beta(mu=0.5, sigma=0.6)"), "sigma below 0.5"),
        (lambda: bk.prior("Gumbel(0, -1)"), "Are its parameters valid"),
        (lambda: bk.prior("Gumbel(0)"), "Wrong parameters"),
        (lambda: bk.prior("Normal([0, 1], [1, 2, 3])"), "differ in length"),
        (lambda: bk.prior("Dirichlet([1, 0])"), "must be positive"),
        (lambda: bk.prior("MvNormal(0, [[1, 2], [2, 1]])"), "positive definite"),
        (lambda: bk.prior(pm.Poisson.dist(3)), "not a continuous"),
        (lambda: bk.prior(stats.make_distribution(stats.gamma)(a=3) + 1), "cannot be shifted"),
        (lambda: bk.coin_bias(3, 4, "Dirichlet([1, 1])"), "whole array"),
    ],
)
def test_what_is_no_prior_is_refused(make, message):
    with pytest.raises(bk.InputError, match=message):
        make()


def test_a_prebuilt_model_takes_a_pymc_prior(tmp_path):
    prior, grid = pm.Kumaraswamy.dist(2, 5), np.linspace(0, 1, 20_001)
    density = grid ** (1 + 7) * (1 - grid**2) ** 4 * (1 - grid) ** 3
    fit = bk.fit(bk.coin_bias(7, 3, prior), seed=1)
    assert fit.method == "nuts"
    assert abs(fit["theta"].mean() - np.average(grid, weights=density)) < 4 * fit["theta"].mcse()
    bk.save(fit, tmp_path / "fit.nc")
    assert bk.load(tmp_path / "fit.nc").model == fit.model


def test_a_prior_without_a_name_is_sampled_but_not_saved(tmp_path):
    slope = pm.Interpolated.dist(np.array([0, 1.0]), np.array([0, 2.0]))
    fit = bk.fit(bk.coin_bias(7, 3, slope), seed=1)
    assert fit.method == "nuts"
    assert abs(fit["theta"].mean() - 9 / 13) < 4 * fit["theta"].mcse()
    with pytest.raises(bk.InputError, match="has no text"):
        bk.save(fit, tmp_path / "fit.nc")
