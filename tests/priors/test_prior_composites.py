"""Priors built from others: mixtures, cuts, variances and hyperpriors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import bayeskit as bk
from bayeskit.priors.wrappers import tilts_hyperpriors

LEVELS = np.array([1e-4, 0.01, 0.3, 0.6, 0.9, 0.999])

TWINS = {
    "1*Beta(5, 15) + 0*Normal(0, 1)": stats.beta(5, 15),
    "0.3*Gamma(2, 1) + 0.7*Gamma(2, 1)": stats.gamma(2),
    "0.25*Uniform(0, 1) + 0.75*Uniform(1, 4)": stats.uniform(0, 4),
    "Truncated(Normal(1, 2), -1, 2)": stats.truncnorm(-1, 0.5, 1, 2),
    "Truncated(Normal(0, 1), lower=10)": stats.truncnorm(10, np.inf),
    "Truncated(Normal(0, 1e15), 0, 1)": stats.uniform(),
    "Truncated(Cauchy(0, 2), lower=0)": stats.halfcauchy(scale=2),
    "Truncated(Flat(), 2, 5)": stats.uniform(2, 3),
    "Truncated(Truncated(Flat(), lower=0), upper=3)": stats.uniform(0, 3),
    "Truncated(Power(-1), 1, 10)": stats.loguniform(1, 10),
    "Truncated(0.5*Uniform(0, 1) + 0.5*Uniform(2, 3), lower=2)": stats.uniform(2, 1),
    "Truncated(OnVariance(Flat()), upper=3)": stats.powerlaw(2, scale=3),
    "OnVariance(Gamma(2.5, 0.5))": stats.chi(5),
    "OnVariance(Gamma(0.5, 0.5))": stats.halfnorm(),
    "OnVariance(Uniform(0, 100))": stats.powerlaw(2, scale=10),
    "StretchedBeta(3, 1.5)": stats.beta(3, 1.5, -1, 2),
    "Arcsine(0, 1)": stats.beta(0.5, 0.5),
    "Normal(Normal(1, 3), 4)": stats.norm(1, 5),
    "Normal(Normal(Normal(1, 2), 2), 1)": stats.norm(1, 3),
    "Normal(0, OnVariance(InverseGamma(2.5, 2.5)))": stats.t(5),
    "Normal(0, OnVariance(Exponential(0.5)))": stats.laplace(),
    "Normal(Exponential(0.5), 1)": stats.exponnorm(2),
    "Cauchy(Cauchy(1, 2), 3)": stats.cauchy(1, 5),
    "Exponential(Gamma(4, 2))": stats.lomax(4, scale=2),
    "Gamma(3, Gamma(5, 1))": stats.betaprime(3, 5),
    "LogNormal(Normal(0, 0.3), 0.4)": stats.lognorm(0.5),
}


@pytest.mark.parametrize(("text", "twin"), TWINS.items(), ids=TWINS)
def test_composite_matches_its_known_form(text, twin):
    prior, x = bk.prior(text), twin.ppf(LEVELS)
    rtol = 1e-3 if prior.hyperpriors else 1e-7
    assert prior.support == twin.support()
    assert_allclose(prior.pdf(x), twin.pdf(x), rtol)
    assert_allclose(prior.cdf(x[2:]), LEVELS[2:], rtol)
    assert_allclose(prior.quantile(LEVELS[1:-1]), x[1:-1], rtol)
    moments = np.array([twin.mean(), twin.std()])
    moments[np.isinf(moments)] = np.nan
    assert_allclose([prior.mean(), prior.sd()], moments, rtol)
    assert stats.kstest(prior.sample(2000, seed=1), twin.cdf).pvalue > 1e-4


@pytest.mark.parametrize("prior", [bk.Flat(), bk.Power(-3), bk.Truncated(bk.Flat(), lower=0)])
def test_an_improper_prior_has_only_a_density(prior):
    assert not prior.proper
    assert prior.pdf(1.0) == 1
    assert np.isnan([prior.mean(), prior.sd(), prior.mode()]).all()
    assert not prior.widen(10).proper
    for ask in (prior.median, prior.sample, lambda: prior.cdf(1)):
        with pytest.raises(bk.InputError, match="improper"):
            ask()


def test_mixture_is_the_weighted_sum():
    prior = bk.Mixture(["Normal(-5, 0.5)", stats.gamma(3)], weights=[0.3, 0.7])
    x, left, right = np.linspace(-6, 6, 9), stats.norm(-5, 0.5), stats.gamma(3)
    assert_allclose(prior.pdf(x), 0.3 * left.pdf(x) + 0.7 * right.pdf(x))
    assert_allclose(prior.cdf(x), 0.3 * left.cdf(x) + 0.7 * right.cdf(x))
    assert_allclose(prior.cdf(prior.quantile(LEVELS)), LEVELS)
    variance = 0.3 * 25.25 + 0.7 * 12 - 0.6**2
    assert_allclose([prior.mean(), prior.sd(), prior.mode()], [0.6, variance**0.5, -5])
    assert stats.kstest(prior.sample(4000, seed=1), prior.cdf).pvalue > 1e-4
    assert prior.widen(2).components == (bk.Normal(-5, 1), bk.Gamma(0.75, 0.25))


def test_a_weightless_component_changes_nothing():
    prior = bk.Mixture([bk.Beta(5, 15), bk.Cauchy(0, 1)], weights=(1, 0))
    assert (prior.mode(), prior.mean(), prior.support) == (4 / 18, 0.25, (0, 1))
    assert [piece.prior for piece in prior.pieces] == [bk.Beta(5, 15)]


def test_a_symmetric_mixture_has_a_central_median_and_no_mode():
    prior = bk.Mixture([bk.Beta(200, 800), bk.Beta(800, 200)])
    assert prior.median() == pytest.approx(0.5, abs=1e-5)
    assert np.isnan(prior.mode())


def test_rounded_weights_are_rescaled():
    assert bk.Mixture([bk.Beta(2, 2)] * 3, [0.333] * 3).cdf(1) == pytest.approx(1)


def test_cutting_a_mixture_reweights_it():
    prior = bk.Truncated("0.5*Normal(0, 1) + 0.5*Normal(20, 1)", lower=0)
    assert_allclose([piece.weight for piece in prior.pieces], [1 / 3, 2 / 3])
    assert prior.mean() == pytest.approx(np.sqrt(2 / np.pi) / 3 + 40 / 3)
    assert prior.widen(2).support == (0, np.inf)


def test_on_variance():
    assert bk.OnVariance(bk.Gamma(0.5, 0.5)).pdf(0) == pytest.approx(np.sqrt(2 / np.pi))
    assert bk.OnVariance(bk.Gamma(2.5, 0.5)).mode() == pytest.approx(2)
    assert bk.OnVariance("InverseGamma(3, 2)").widen(3) == bk.OnVariance("InverseGamma(3, 18)")
    heavy = bk.OnVariance(bk.InverseGamma(0.75, 1))
    assert heavy.mean() == pytest.approx(special.gamma(0.25) / special.gamma(0.75))
    assert np.isnan(heavy.sd())


def test_arcsine_is_jeffreys_prior_on_the_chance_of_a_positive():
    prior, chance = bk.Arcsine(0.05, 0.9), stats.beta(0.5, 0.5)
    x, kept = np.linspace(0, 1, 7), chance.cdf(0.9) - chance.cdf(0.05)
    assert_allclose(prior.pdf(x), 0.85 * chance.pdf(0.05 + 0.85 * x) / kept)
    assert_allclose(prior.cdf(prior.quantile(LEVELS)), LEVELS)
    assert prior.mean() == pytest.approx(integrate.quad(prior.sf, 0, 1)[0])
    assert prior.mode() == 0


def test_hyperpriors_are_named_by_their_path():
    prior = bk.prior("Normal(Normal(0, HalfNormal(3)), HalfNormal(1))")
    names = [name for name, _ in prior.nested("theta")]
    assert names == ["theta", "theta_mu", "theta_mu_sigma", "theta_sigma"]
    assert (prior.mean(), prior.sd()) == pytest.approx((0, np.sqrt(10)))
    assert prior.widen(2).sd() == pytest.approx(2 * np.sqrt(10))


def test_a_narrow_curve_on_a_wide_location_has_a_smooth_marginal():
    x = np.array([0, 50, 100, 101, 300])
    assert_allclose(
        bk.Normal(bk.Cauchy(0, 10), 0.1).pdf(x), special.voigt_profile(x, 0.1, 10), 1e-3
    )
    assert_allclose(bk.Normal(bk.Uniform(0, 100), 0.001).pdf([30, 30.006, 30.012]), 0.01, 1e-3)


@pytest.mark.parametrize(
    ("text", "mean", "sd"),
    [
        ("Normal(1, HalfCauchy(1))", np.nan, np.nan),
        ("Normal(1, InverseGamma(1.5, 1))", 1, np.nan),
        ("Normal(1, InverseGamma(2.2, 1))", 1, (1 / 1.2 / 0.2) ** 0.5),
        ("Normal(Cauchy(0, 1), 1)", np.nan, np.nan),
        ("StudentT(Gamma(2, 0.1), 0, 1)", np.nan, np.nan),
        ("StudentT(Truncated(Power(-2), lower=4), 0, 1)", 0, (2 * np.log(2)) ** 0.5),
        ("Exponential(Gamma(1, 1))", np.nan, np.nan),
        ("Gamma(HalfCauchy(1), 1)", np.nan, np.nan),
        ("LogNormal(0, Exponential(1))", np.nan, np.nan),
        ("Uniform(0, Uniform(1, 2))", 0.75, (7 / 9 - 0.75**2) ** 0.5),
    ],
)
def test_a_marginal_has_the_moments_that_its_tails_allow(text, mean, sd):
    prior = bk.prior(text)
    assert_allclose([prior.mean(), prior.sd()], [mean, sd], rtol=1e-4)


def test_a_scale_near_zero_piles_mass_there():
    assert bk.HalfNormal(bk.Gamma(0.25, 1)).order(0.0) == 0.25
    assert bk.Gamma(3, bk.HalfCauchy(1)).order(0.0) == 1


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["Beta(10, 2)"], "0.8*Beta(10, 2) + 0.2*Beta(1, 1)"),
        (["Beta(10, 2)", 0.7], "0.3*Beta(10, 2) + 0.7*Beta(1, 1)"),
        (["Normal(1, 2)"], "0.8*Normal(1, 2) + 0.2*Normal(1, 20)"),
        (["Uniform(0, 10)"], "0.8*Uniform(0, 10) + 0.2*Uniform(0, 100)"),
        (["Normal(1, 2)", 0.5, "Cauchy(0, 1)"], "0.5*Normal(1, 2) + 0.5*Cauchy(0, 1)"),
        (["0.5*Beta(2, 8) + 0.5*Beta(8, 2)"], "0.4*Beta(2, 8) + 0.4*Beta(8, 2) + 0.2*Beta(1, 1)"),
    ],
)
def test_robustify(arguments, text):
    assert str(bk.robustify(*arguments)) == text


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bk.Mixture([]), "one or more"),
        (lambda: bk.Mixture([bk.Flat(), bk.Beta(1, 1)]), "improper"),
        (lambda: bk.Mixture([bk.Beta(1, 1)], [0.5, 0.5]), "1 components but 2 weights"),
        (lambda: bk.Mixture([bk.Beta(1, 1)] * 2, [0.5, 0.6]), "add up to 1"),
        (lambda: bk.Mixture([bk.Beta(1, 1)] * 2, [1.5, -0.5]), "negative"),
        (lambda: bk.Truncated(bk.Beta(2, 2), lower=1), "empty"),
        (lambda: bk.Truncated(bk.Normal(0, 1), 2, 1), "empty"),
        (lambda: bk.Truncated("0.5*Uniform(0, 1) + 0.5*Uniform(2, 3)", 1.2, 1.8), "empty"),
        (lambda: bk.OnVariance(bk.Normal(0, 1)), "negative"),
        (lambda: bk.robustify("Beta(2, 2)", weight=20), "write 0.2"),
        (lambda: bk.robustify("flat"), "improper"),
    ],
)
def test_bad_composites_are_refused(make, message):
    with pytest.raises(bk.InputError, match=message):
        make()


@pytest.mark.parametrize(
    ("text", "tilts"),
    [
        ("Normal(Normal(0, 1), HalfNormal(1))", False),
        ("Truncated(Normal(0, 1), lower=0)", False),
        ("Normal(0, Truncated(Normal(0, 1), lower=0))", False),
        ("Truncated(Normal(Normal(0, 1), 1), lower=0)", True),
        ("Normal(0, Truncated(Normal(Normal(0, 1), 1), lower=0))", True),
        ("0.5*HalfNormal(1) + 0.5*Truncated(Normal(Normal(0, 1), 1), lower=0)", True),
        ("OnVariance(Truncated(Normal(Normal(0, 1), 1), lower=0))", True),
    ],
)
def test_a_cut_around_hyperpriors_tilts_them(text, tilts):
    assert tilts_hyperpriors(bk.prior(text)) is tilts
