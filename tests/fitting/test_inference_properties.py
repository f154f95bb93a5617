"""What must hold for any model, prior and data, tried on seeded random ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import CLUSTERS, SCHOOLS, assert_mean, sampled
from scipy import integrate, stats
from scipy.special import logit

import bayeskit as bk

LEVELS = np.array([0.001, 0.1, 0.45, 0.9, 0.999])


def between(rng, low, high):
    """Evenly on the log scale."""
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def mixed(rng, make):
    if rng.random() < 0.4:
        return bk.Mixture([make(), make(), make()], rng.dirichlet([1] * 3))
    return make()


def rate_prior(rng):
    def make():
        if rng.random() < 0.7:
            return bk.Beta(between(rng, 0.3, 300), between(rng, 0.3, 300))
        return bk.LogitNormal(rng.normal(0, 2), between(rng, 0.1, 3))

    return mixed(rng, make)


def location_prior(rng):
    family = [bk.Normal, bk.Cauchy][rng.integers(2)]
    return mixed(rng, lambda: family(rng.normal(0, 10), between(rng, 0.1, 30)))


def random_model(seed):
    rng = np.random.default_rng(seed)
    trials = int(between(rng, 1, 1e5))
    hits = rng.binomial(trials, rng.beta(0.7, 0.7))
    match seed % 5:
        case 0:
            return bk.patty_tasting(hits, trials, rate_prior(rng))
        case 1:
            return bk.drug_testing(hits, trials, rate_prior(rng), *rng.uniform(0.7, 1, 2))
        case 2:
            sigma, prior = between(rng, 0.5, 50), location_prior(rng)
            return bk.normal_normal(mean=rng.normal(0, 10), n=trials, sigma=sigma, prior=prior)
        case 3:
            return bk.cauchy_location(rng.normal(0, 10, rng.integers(2, 7)), location_prior(rng))
    prior = mixed(rng, lambda: bk.Gamma(between(rng, 0.3, 100), between(rng, 0.1, 100)))
    return bk.poisson_rate(hits, between(rng, 0.1, 1e4), prior)


def exact(model, name="theta"):
    return bk.fit(model, method="exact")[name]


@pytest.mark.parametrize("seed", range(30))
def test_nuts_agrees_with_the_exact_posterior(seed):
    fit = sampled(random_model(seed), seed, draws=4000)
    for level in (0.05, 0.3, 0.75):
        mark = exact(fit.model).quantile(level)
        assert_mean(fit, "theta", level, lambda x, mark=mark: x < mark)
    # Bridge sampling is otherwise used only where it cannot be checked.
    logs, errors = np.transpose([run.evidence for run in fit.sample.runs])
    error = np.linalg.norm(fit.sample.weights * errors)
    assert abs(np.logaddexp.reduce(logs) - fit.log_evidence) < 4 * error + 1e-4


@pytest.mark.parametrize("seed", range(10))
def test_a_conjugate_posterior_is_the_prior_for_what_comes_next(seed):
    rng = np.random.default_rng(seed)
    prior = mixed(rng, lambda: bk.Beta(between(rng, 0.1, 300), between(rng, 0.1, 300)))
    earlier, (heads, tails) = rng.integers(0, 60, (2, 2))
    first = bk.fit(bk.coin_bias(*earlier, prior), "exact")
    second = bk.fit(bk.coin_bias(heads, tails, first["theta"].as_prior()), "exact")
    batch = bk.fit(first.model.update(heads=heads, tails=tails), "exact")
    assert_allclose(second["theta"].quantile(LEVELS), batch["theta"].quantile(LEVELS))


def mirrored(prior):
    parts = [
        bk.Beta(p.beta, p.alpha) if isinstance(p, bk.Beta) else bk.LogitNormal(-p.mu, p.sigma)
        for _, p, _ in prior.pieces
    ]
    return bk.Mixture(parts, [piece.weight for piece in prior.pieces])


@pytest.mark.parametrize("seed", range(10))
def test_swapping_successes_and_failures_mirrors_the_posterior(seed):
    rng = np.random.default_rng(seed)
    prior, (positives, negatives) = rate_prior(rng), rng.choice([0, 1, 12, 5000], 2)
    accuracies = rng.choice([0.8, 0.95, 1], 2)
    tested = positives + negatives
    one = exact(bk.drug_testing(positives, tested, prior, *accuracies))
    other = exact(bk.drug_testing(negatives, tested, mirrored(prior), *accuracies[::-1]))
    assert_allclose(one.quantile(LEVELS), 1 - other.quantile(1 - LEVELS), atol=1e-8)
    assert_allclose(one.hpd(), 1 - np.flip(other.hpd()), atol=1e-7)
    assert_allclose(one.sd(), other.sd(), rtol=1e-6)


def moved_models(shift, scale):
    """Each with the number of observations, by which the evidence scales."""
    y, prior = shift + scale * np.array(CLUSTERS), bk.Normal(shift, 20 * scale)
    (effects, errors), tau = scale * np.array(SCHOOLS), bk.HalfCauchy(5 * scale)
    return {
        "normal": (bk.normal_normal(y, 3 * scale, bk.Cauchy(shift + 9 * scale, scale)), 6),
        "cauchy": (bk.cauchy_location(y, prior, scale), 6),
        "unknown sigma": (bk.normal_normal(y, bk.HalfNormal(9 * scale), prior), 6),
        "unknown scale": (bk.cauchy_location(y, prior, bk.LogNormal(np.log(scale), 0.5)), 6),
        "schools": (bk.hierarchical_normal(shift + effects, errors, prior, tau), 8),
    }


@pytest.mark.parametrize(("shift", "scale"), [(0, 1e-9), (0, 1e9), (1e9, 1), (-1, 1e-9)])
@pytest.mark.parametrize("kind", moved_models(0, 1))
def test_shifting_and_scaling_carry_through(kind, shift, scale):
    (plain, _), (moved, count) = moved_models(0, 1)[kind], moved_models(shift, scale)[kind]
    before, after = sampled(plain), sampled(moved, seed=2)
    error = np.hypot(before.log_evidence_error, after.log_evidence_error)
    gap = after.log_evidence + count * np.log(scale) - before.log_evidence
    assert abs(gap) < 4 * error + 1e-5
    for name, offset in zip(plain.priors, (shift, 0), strict=False):
        mark = before[name].quantile(0.7)
        slack = 4 * before[name].prob_mcse(below=mark)
        assert_mean(after, name, 0.7, lambda x, top=offset + scale * mark: x < top, slack)
    if before.exact:
        name = next(iter(plain.priors))
        moved_back = (np.array(after[name].hpd()) - shift) / scale
        assert_allclose(moved_back, before[name].hpd(), atol=1e-5)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_a_rate_scales_against_its_exposure(scale):
    plain = exact(bk.poisson_rate(3, 2, "HalfCauchy(1)"))
    model = bk.poisson_rate(3, 2 / scale, bk.HalfCauchy(scale))
    assert_allclose(exact(model).quantile(LEVELS), scale * plain.quantile(LEVELS))
    assert_mean(sampled(model), "theta", scale * plain.mean())


def test_quadrature_holds_six_digits_far_into_the_tails():
    # A cut outside the range changes nothing, but hides the conjugate formula.
    theta = exact(bk.coin_bias(80, 20, bk.Truncated(bk.Beta(2, 3), lower=-1)))
    truth = stats.beta(82, 23)
    found = [theta.prob(below=0.01), theta.prob(above=0.9999), theta.mean(), theta.sd()]
    assert_allclose(found, [truth.cdf(0.01), truth.sf(0.9999), truth.mean(), truth.std()], 1e-6)
    assert_allclose(theta.quantile(1e-100), truth.ppf(1e-100), 1e-6)


@pytest.mark.parametrize("successes", [(10, 10), (0, 0), (0, 10), (10, 4)])
@pytest.mark.parametrize("shape", [0.01, 0.1])
def test_exact_contrasts_of_rates_that_round_onto_a_bound(successes, shape):
    prior = bk.Beta(shape, shape)
    fit = bk.fit(bk.two_proportions(successes, (10, 10), prior, prior), "exact")
    # The log of a gamma variable, without underflow, from one whose shape is larger by 1.
    rng, count = np.random.default_rng(0), 200_000
    shapes = shape + np.array([successes, np.subtract(10, successes)])[..., None]
    logs = np.log(rng.gamma(shapes + 1, size=(2, 2, count)))
    hits, misses = logs - rng.exponential(size=logs.shape) / shapes
    (log_odds_ratio,) = np.diff(hits - misses, axis=0)
    for value in (1e-30, 1, 1e30):
        share = np.mean(log_odds_ratio > np.log(value))
        assert abs(fit["odds_ratio"].prob(above=value) - share) < 4 * 0.5 / count**0.5
    assert_allclose(fit["difference"].prob(above=0), fit["odds_ratio"].prob(above=1), 1e-6)
    assert_allclose(fit["ratio"].prob(above=1), fit["odds_ratio"].prob(above=1), 1e-6)
    for name in ("difference", "ratio", "odds_ratio"):
        slope = fit[name].prob(0.3 - 1e-4, 0.3 + 1e-4) / 2e-4
        assert_allclose(fit[name].pdf(0.3), slope, rtol=1e-4)


def test_a_ratio_keeps_its_sd_at_huge_counts():
    ratio = exact(bk.two_proportions((1e8, 2e8), (1e9, 1e9)), "ratio")
    assert_allclose([ratio.mean(), ratio.sd()], [2, 2 * np.sqrt(0.9e-8 + 0.4e-8)], rtol=1e-6)


@pytest.mark.parametrize("successes", [(3, 7), (0, 10), (9, 0)])
def test_exact_contrasts_against_scipys_quadrature(successes):
    fit = bk.fit(bk.two_proportions(successes, (10, 10), "jeffreys", "Beta(2, 1)"), "exact")
    control = stats.beta(successes[0] + 0.5, 10.5 - successes[0])
    treatment = stats.beta(successes[1] + 2, 11 - successes[1])
    bounds = {
        "difference": lambda rate, value: rate + value,
        "ratio": lambda rate, value: rate * value,
        "odds_ratio": lambda rate, value: stats.logistic.cdf(logit(rate) + np.log(value)),
    }
    for name, bound in bounds.items():
        value = fit[name].quantile(0.2)

        def below(level, bound=bound, value=value):
            return treatment.cdf(bound(control.ppf(level), value))

        assert_allclose(integrate.quad(below, 0, 1, epsabs=1e-8)[0], 0.2, atol=1e-6)
    evidence = stats.betabinom.logpmf(successes, 10, [0.5, 2], [0.5, 1]).sum()
    assert_allclose(fit.log_evidence, evidence)
