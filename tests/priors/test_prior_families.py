"""Every family against SciPy."""

import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import bayeskit as bk

LEVELS = np.array([1e-6, 0.01, 0.3, 0.5, 0.9, 0.999])


class LogitNormal(stats.rv_continuous):
    def _logpdf(self, x, mu, sigma):
        return stats.norm.logpdf(special.logit(x), mu, sigma) - np.log(x * (1 - x))

    def _pdf(self, x, mu, sigma):
        return np.exp(self._logpdf(x, mu, sigma))

    def _cdf(self, x, mu, sigma):
        return special.ndtr((special.logit(x) - mu) / sigma)

    def _ppf(self, q, mu, sigma):
        return special.expit(mu + sigma * special.ndtri(q))

    def _munp(self, n, mu, sigma):
        return integrate.quad(lambda x: x**n * self._pdf(x, mu, sigma).item(), 0, 1)[0]


# Ours, SciPy's, the mode, and the scale on which `widen` multiplies the spread.
FAMILIES = [
    (bk.Beta(3.4, 23), stats.beta(3.4, 23), 2.4 / 24.4, "logit moments"),
    (bk.Beta(0.5, 0.5), stats.beta(0.5, 0.5), np.nan, "logit moments"),
    (bk.Beta(2, 1), stats.beta(2, 1), 1, "logit moments"),
    (bk.Beta(1, 1), stats.beta(1, 1), np.nan, "logit moments"),
    (bk.Normal(3, 2), stats.norm(3, 2), 3, np.positive),
    (bk.StudentT(4, -1, 2), stats.t(4, -1, 2), -1, np.positive),
    (bk.StudentT(1.5, 0, 1), stats.t(1.5), 0, np.positive),
    (bk.Cauchy(1, 3), stats.cauchy(1, 3), 1, np.positive),
    (bk.Laplace(1, 0.5), stats.laplace(1, 0.5), 1, np.positive),
    (bk.LogitNormal(1, 0.7), LogitNormal(a=0, b=1)(1, 0.7), 0.7818, special.logit),
    (bk.LogNormal(1, 0.6), stats.lognorm(0.6, scale=np.e), np.exp(0.64), np.log),
    (bk.HalfNormal(2), stats.halfnorm(scale=2), 0, "stretch"),
    (bk.HalfCauchy(5), stats.halfcauchy(scale=5), 0, "stretch"),
    (bk.Exponential(4), stats.expon(scale=0.25), 0, "stretch"),
    (bk.Gamma(2.5, 0.5), stats.gamma(2.5, scale=2), 3, "moments"),
    (bk.Gamma(0.5, 2), stats.gamma(0.5, scale=0.5), 0, "moments"),
    (bk.InverseGamma(4, 3), stats.invgamma(4, scale=3), 0.6, "moments"),
    (bk.Uniform(-2, 5), stats.uniform(-2, 7), np.nan, "moments"),
    (bk.Uniform(0, 100), stats.uniform(0, 100), np.nan, "stretch"),
]


@pytest.mark.parametrize(
    ("prior", "twin", "mode", "scale"), FAMILIES, ids=[str(row[0]) for row in FAMILIES]
)
def test_family_matches_scipy(prior, twin, mode, scale):
    x = twin.ppf(LEVELS)
    assert prior.support == twin.support()
    assert_allclose(prior.logpdf(x), twin.logpdf(x), atol=1e-10)
    assert_allclose(prior.pdf(x), twin.pdf(x))
    assert_allclose(prior.cdf(x), LEVELS)
    assert_allclose(prior.sf(x), 1 - LEVELS)
    assert_allclose(prior.quantile(LEVELS), x, atol=1e-15)
    assert_allclose(prior.quantile(1 - LEVELS, upper=True), x, atol=1e-15)
    assert tuple(prior.quantile([0, 1])) == prior.support
    moments = np.array([twin.mean(), twin.std()])
    assert_allclose([prior.mean(), prior.sd()], np.where(np.isfinite(moments), moments, np.nan))
    assert_allclose(prior.mode(), mode, rtol=1e-3)
    assert stats.kstest(prior.sample(4000, seed=1), twin.cdf).pvalue > 1e-4

    wide = prior.widen(3)
    assert type(wide) is type(prior)
    if scale == "stretch":
        assert_allclose(wide.quantile(LEVELS), 3 * x)
    elif scale == "moments":
        assert_allclose([wide.mean(), wide.sd()], [prior.mean(), 3 * prior.sd()])
    elif scale == "logit moments":
        assert_allclose(logit_moments(wide), logit_moments(prior) * [1, 3], atol=1e-9)
    else:
        centre = scale(twin.median())
        assert_allclose(scale(wide.quantile(LEVELS)) - centre, 3 * (scale(x) - centre), atol=1e-7)


def logit_moments(beta):
    shapes = [beta.alpha, beta.beta]
    return np.array(
        [-np.diff(special.digamma(shapes))[0], special.polygamma(1, shapes).sum() ** 0.5]
    )


def test_half_student_is_a_folded_student():
    prior, whole = bk.HalfStudentT(4, 2), stats.t(4, scale=2)
    x = 2 * np.sqrt(stats.f(1, 4).ppf(LEVELS))  # t's own ppf loses digits near one half
    assert_allclose(prior.pdf(x), 2 * whole.pdf(x))
    assert_allclose(prior.cdf(x), LEVELS)
    assert_allclose(prior.quantile(LEVELS), x)
    assert_allclose([prior.mean(), prior.sd(), prior.mode()], [2, 2, 0])
    assert stats.kstest(prior.sample(4000, seed=1), lambda x: 2 * whole.cdf(x) - 1).pvalue > 1e-4
    assert prior.widen(3) == bk.HalfStudentT(4, 6)


@pytest.mark.parametrize("shapes", [(0.001, 5), (5, 0.001), (1.3, 1e6), (1.5e8, 8.5e8)])
def test_extreme_betas_widen(shapes):
    prior = bk.Beta(*shapes)
    assert_allclose(logit_moments(prior.widen(2)), logit_moments(prior) * [1, 2])


@pytest.mark.parametrize(("mu", "sigma"), [(-13, 3), (2, 3.9), (2, 4.1), (-13, 6), (0.3, 1000)])
def test_logit_normal_moments_at_any_width(mu, sigma):
    prior = bk.LogitNormal(mu, sigma)
    mean = prior.panels.expect(lambda x: x)
    assert_allclose(
        [prior.mean(), prior.sd() ** 2], [mean, prior.panels.expect(np.square) - mean**2]
    )


@pytest.mark.parametrize(
    ("mu", "sigma"), [(-200, 15), (-200, 5), (-200, 11), (-500, 3), (-500, 20), (-1000, 40)]
)
def test_logit_normal_moments_of_tiny_rates(mu, sigma):
    logits = np.linspace(-1500, 500, 40_001)
    log_weights = special.log_softmax(stats.norm(mu, sigma).logpdf(logits))
    first, second = (special.logsumexp(k * special.log_expit(logits) + log_weights) for k in (1, 2))
    sd = np.exp(second / 2) * np.sqrt(1 - np.exp(2 * first - second))
    prior = bk.LogitNormal(mu, sigma)
    assert_allclose([prior.mean(), prior.sd()], [np.exp(first), sd])
    assert bk.LogitNormal(-mu, sigma).sd() == prior.sd()


def test_logit_normal_with_two_equal_peaks_has_no_mode():
    assert np.isnan(bk.LogitNormal(0, 3).mode())


def test_huge_integer_shapes_do_not_overflow():
    assert bk.Beta(150_000_001, 850_000_001).sd() == pytest.approx(1.129e-5, rel=1e-3)


def test_outside_and_on_the_bounds():
    assert_allclose(bk.Beta(1, 3).pdf([-1, 0, 1, 2, np.nan]), [0, 3, 0, 0, np.nan])
    assert_allclose(bk.Beta(1, 3).cdf([-1, 2]), [0, 1])
    assert bk.Gamma(0.5, 1).pdf(0) == np.inf
    assert bk.InverseGamma(2, 1).pdf(0) == bk.LogNormal(0, 1).pdf(0) == 0


def test_far_tails_keep_their_digits():
    assert_allclose(bk.Normal(0, 1).mass(20, 21), stats.norm.sf(20) - stats.norm.sf(21))
    assert_allclose(bk.HalfNormal(1).cdf(1e-20), 1e-20 * np.sqrt(2 / np.pi))


def test_samples_have_the_shape_and_seed_asked_for():
    prior = bk.Normal(0, 1)
    assert prior.sample((2, 3), seed=1).shape == (2, 3)
    assert np.array_equal(prior.sample(5, seed=1), prior.sample(5, seed=np.random.default_rng(1)))


def test_priors_are_frozen_values():
    assert bk.Beta(2, 2) == bk.Beta(alpha=2.0, beta=np.int64(2))
    assert bk.Normal(0, 1) != bk.Laplace(0, 1)
    assert bk.Normal(0, "HalfNormal(1)") == bk.Normal(0, bk.HalfNormal(1))
    assert len({bk.Beta(2, 2), bk.Beta(2.0, 2), bk.Beta(2, 3), bk.Flat(), bk.Flat()}) == 3
    assert len({bk.robustify("Beta(10, 2)"), bk.prior("0.8*Beta(10, 2) + 0.2*Beta(1, 1)")}) == 1
    assert bk.elicit(bk.Normal, mean=0, sd=1) in {bk.Normal(0, 1)}
    with pytest.raises(dataclasses.FrozenInstanceError):
        bk.Beta(2, 2).alpha = 3


@pytest.mark.parametrize("text", ["Normal(0, HalfNormal(1))", "Truncated(Power(-1), 1, 10)"])
def test_a_used_prior_can_be_pickled(text):
    prior = bk.prior(text)
    median = prior.median()
    copy = pickle.loads(pickle.dumps(prior))
    assert (copy, copy.median()) == (prior, median)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bk.Beta(0, 1), "alpha=0 must be positive"),
        (lambda: bk.Normal(0, -1), "sigma=-1 must be positive"),
        (lambda: bk.Normal(np.nan, 1), "finite"),
        (lambda: bk.Normal(0, np.inf), "finite"),
        (lambda: bk.Normal(True, 1), "not a prior"),
        (lambda: bk.Normal([0, 1], 1), "not a prior"),
        (lambda: bk.Uniform(2, 2), "lower bound below"),
        (lambda: bk.Uniform(bk.Normal(0, 1), 2), "lower bound below"),
        (lambda: bk.Normal(0, bk.Normal(0, 1)), "allows negative"),
        (lambda: bk.Normal(bk.Flat(), 1), "improper"),
        (lambda: bk.Arcsine(0.9, 0.1), "false < true"),
        (lambda: bk.Power(0, 0), "is proper"),
        (lambda: bk.Normal(0, 1).quantile(1.5), "between 0 and 1"),
        (lambda: bk.Normal(0, 1).sample(-1), "size"),
        (lambda: bk.Normal(0, 1).widen(0), "positive"),
        (lambda: bk.Beta(2, 2).widen(1e200), "overflow"),
        (lambda: bk.Beta(0.001, 5).widen(1e-3), "overflow"),
    ],
)
def test_bad_parameters_are_refused(make, message):
    with pytest.raises(bk.InputError, match=message):
        make()
