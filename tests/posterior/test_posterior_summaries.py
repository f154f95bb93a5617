"""Summaries, expectations and decisions, from a density, from draws and from weights."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayeskit as bk
from bayeskit.posterior.density import Density
from bayeskit.posterior.draws import Draws

exact = bk.Posterior.from_prior
SIZE = 4000


def shown(*values):
    return pytest.approx(values, abs=5e-6)


def drawn(text, size=SIZE):
    prior = bk.prior(text)
    return bk.Posterior.from_draws(prior.sample((4, size // 4), seed=1), prior.support)


@pytest.fixture(scope="module")
def fish():
    sizes = np.arange(150, 2001)
    return bk.Posterior.from_weights(sizes, stats.hypergeom.pmf(10, sizes, 60, 100))


def test_coin_and_drug_summaries():
    coin, drug = exact("Beta(21, 10)"), exact("Beta(18.4, 108)")
    assert (coin.mode(), coin.mean(), coin.median()) == shown(0.68966, 0.67742, 0.68128)
    assert (drug.mode(), drug.mean(), *drug.interval()) == shown(0.13987, 0.14557, 0.0899, 0.21184)
    assert (exact("Beta(14, 4)").prob(above=0.6),) == shown(0.95358)
    assert coin.mcse() == coin.prob_mcse(above=0.5) == 0


def test_chi_squared_credible_sets():
    posterior = exact(bk.Gamma(2.5, 0.5))
    assert posterior.interval(tails="lower") == shown(1.14548, np.inf)
    assert posterior.interval(tails="upper") == shown(0, 11.07050)
    assert posterior.interval() == shown(0.83121, 12.83250)


def test_fish_in_a_lake(fish):
    assert fish.pdf(599) == pytest.approx(fish.pdf(600))
    assert (fish.estimate("zero-one"), fish.estimate("absolute")) == (599, 679)
    assert fish.estimate("squared") == pytest.approx(726.98, abs=0.005)
    assert fish.estimate(lambda truth, action: truth != action) in (599, 600)
    assert fish.estimate(lambda truth, action: abs(truth - action)) == 679
    assert fish.estimate(lambda truth, action: (truth - action) ** 2) == pytest.approx(fish.mean())
    assert fish.risk("zero-one", 600) == pytest.approx(1 - fish.pdf(600))


def test_weights_are_merged_and_normalised():
    posterior = bk.Posterior.from_weights([3, 1, 2, 3, 9], [1, 2, 4, 1, 0])
    assert (posterior.support, posterior.mean(), posterior.mode()) == ((1, 3), 2, 2)
    assert posterior.sd() == pytest.approx(0.5**0.5)
    assert posterior.quantile([0, 0.25, 0.26, 1]).tolist() == [1, 1, 2, 3]
    assert (posterior.prob(above=2), posterior.prob(above=1, below=3)) == (0.25, 0.5)


def test_draws_agree_with_the_density_within_their_error():
    posterior, truth = drawn("Gamma(2.5, 0.5)"), exact("Gamma(2.5, 0.5)")
    assert posterior.mcse() == pytest.approx(truth.sd() / SIZE**0.5, rel=0.2)
    assert posterior.mean() == pytest.approx(5, abs=4 * posterior.mcse())
    assert posterior.prob(above=6) == pytest.approx(truth.prob(6), abs=4 * posterior.prob_mcse(6))
    assert truth.prob(*posterior.interval()) == pytest.approx(0.95, abs=4 * (0.0475 / SIZE) ** 0.5)
    assert posterior.interval(tails="upper")[0] == 0
    assert posterior.prob(above=1000) == 0 < posterior.prob_mcse(above=1000)
    assert truth.pdf(posterior.mode()) > 0.97 * truth.pdf(3)


def test_repeated_draws_count_for_less():
    sticky = np.repeat(bk.Normal(0, 1).sample(400, seed=1), 10)
    assert bk.Posterior.from_draws(sticky).mcse() == pytest.approx(400**-0.5, rel=0.3)


@pytest.mark.parametrize("form", [np.array, list, pd.DataFrame, np.ravel])
def test_draws_come_in_any_form(form):
    assert bk.Posterior.from_draws(form([[0.5, 1.5], [2.5, 3.5]])).mean() == 2


def test_whole_draws_have_whole_summaries():
    posterior = bk.Posterior.from_draws(np.random.default_rng(1).poisson(200, SIZE))
    assert posterior.discrete
    places = [posterior.mode(), posterior.median(), *posterior.interval(), *posterior.hpd()[0]]
    assert all(place.is_integer() for place in places)
    chance = stats.poisson.pmf(200, 200)
    assert posterior.pdf(200) == pytest.approx(chance, abs=4 * np.sqrt(chance / SIZE))
    assert posterior.pdf(200.5) == 0


def test_undefined_moments():
    draws = bk.Cauchy(0, 1).sample((4, 500), seed=1)
    for posterior in (exact("Cauchy(0, 1)"), bk.Posterior(Draws(draws, moments=1))):
        undefined = [posterior.mean(), posterior.sd(), posterior.estimate("squared")]
        undefined += [posterior.expect(abs), posterior.risk("squared", 0)]
        undefined += [posterior.estimate(lambda truth, action: (truth - action) ** 2)]
        assert np.isnan(undefined).all()
        assert repr(posterior).count("undefined") == 2
        assert posterior.expect(lambda x: x > 1) == pytest.approx(posterior.prob(above=1))
    assert exact("StudentT(2, 3, 1)").mean() == 3
    assert np.isnan(exact("StudentT(2, 3, 1)").sd())


def odds(rate):
    return rate / (1 - rate)


@pytest.mark.parametrize(
    ("text", "function", "value"),
    [
        ("Beta(21, 10)", odds, 21 / 9),
        ("Beta(11, 1.2)", odds, 55),
        ("Beta(11, 1)", odds, np.nan),
        ("Beta(1, 11)", lambda x: 1 / x, np.nan),
        ("Beta(0.1, 10.1)", math.log, special.digamma(0.1) - special.digamma(10.2)),
        ("Beta(10.1, 0.1)", lambda x: math.log1p(-x), special.digamma(0.1) - special.digamma(10.2)),
        ("Gamma(2, 3)", math.exp, 2.25),
        ("Gamma(2, 0.5)", math.exp, np.nan),
        ("Normal(0, 15)", np.exp, math.exp(112.5)),
        ("Normal(1, 1)", lambda x: 1 / x, np.nan),
        ("Normal(0, 1)", lambda x: max(x, 0), (2 * np.pi) ** -0.5),
        ("Normal(0, 1)", lambda x: x > 0.123, special.ndtr(-0.123)),
        ("Normal(0, 1)", lambda x: 0, 0),
        ("Normal(1e8, 0.01)", lambda x: (x - 1e8) ** 2, 1e-4),
        ("StudentT(2.1, 0, 1)", lambda x: x**2, 21),
        ("LogNormal(0, 3)", lambda x: x**2, math.exp(18)),
        ("0.5*Normal(-50, 1) + 0.5*Uniform(2, 4)", lambda x: x, -23.5),
    ],
)
def test_expectations(text, function, value):
    assert exact(text).expect(function) == pytest.approx(value, rel=1e-4, nan_ok=True)


def test_draws_beside_a_density_know_what_does_not_exist():
    prior = bk.Beta(11, 1)
    posterior = bk.Posterior(Draws(prior.sample((4, 500), seed=1), (0, 1)), exact=Density(prior))
    assert np.isnan(posterior.expect(odds))
    assert posterior.expect(lambda x: x) == pytest.approx(posterior.mean())
    assert posterior.as_prior() == prior


def steep_below(truth, action):
    return 3 * (truth - action) if truth > action else action - truth


def test_a_lopsided_loss_gives_a_quantile():
    assert (exact("Beta(18.4, 108)").estimate(steep_below),) == shown(0.16561)
    posterior = drawn("Beta(18.4, 108)")
    assert posterior.prob(below=posterior.estimate(steep_below)) == pytest.approx(0.75, abs=1e-3)


def test_the_best_action_may_lie_beyond_the_bulk():
    def linex(truth, action):
        return np.exp(action - truth) - (action - truth)

    assert exact("Normal(1, 12)").estimate(linex) == pytest.approx(1 - 12**2 / 2, rel=1e-6)


def test_the_best_action_may_lie_on_a_minor_mode():
    posterior = exact("0.7*Normal(0, 1) + 0.3*Normal(10, 0.02)")
    assert posterior.estimate(lambda t, a: abs(t - a) > 0.05) == pytest.approx(10, abs=1e-3)


def test_named_losses():
    posterior = exact("Normal(1, 2)")
    assert posterior.risk("squared", 4) == pytest.approx(13)
    assert posterior.risk("absolute", 1) == pytest.approx(2 * np.sqrt(2 / np.pi))
    skewed = exact("Gamma(3, 1)")
    actions = [skewed.estimate(loss) for loss in ("squared", "absolute", "zero-one")]
    assert actions == pytest.approx([3, stats.gamma(3).median(), 2])


@pytest.mark.parametrize(
    ("text", "family"),
    [
        ("LogitNormal(-1, 0.5)", bk.Beta),
        ("0.5*Beta(200, 800) + 0.5*Beta(800, 200)", bk.Beta),
        ("0.5*Normal(0, 0.01) + 0.5*Normal(100, 0.01)", bk.Normal),
        ("Mixture([Normal(-20, 1), Normal(0, 1), Normal(20, 1), Normal(45, 1)])", bk.Normal),
        ("0.49*Normal(-20, 1) + 0.02*Normal(0, 1) + 0.49*Normal(20, 1)", bk.Normal),
        ("0.3*Normal(0, 0.001) + 0.7*Normal(0, 10)", bk.Normal),
        ("Truncated(Beta(30, 10), 0, 0.6)", bk.Truncated),
        ("Beta(5, 5e9)", bk.Beta),
        ("Beta(0.1, 10)", bk.Beta),
        ("Beta(10, 0.1)", bk.Beta),
        ("LogNormal(-14, 0.2)", bk.Gamma),
        ("Normal(1e8, 0.01)", bk.Normal),
        ("Cauchy(0, 1)", bk.Normal),
        ("Truncated(Normal(0, 1), -1, 3)", bk.Truncated),
    ],
)
def test_as_prior_fits_draws_on_their_support(text, family):
    truth, prior = bk.prior(text), drawn(text).as_prior()
    assert prior.support == truth.support
    assert {type(piece.prior) for piece in prior.pieces} == {family}
    assert bk.prior(str(prior)) == prior
    levels = np.linspace(0.05, 0.9, 18)
    noise = 2 / SIZE**0.5  # Kolmogorov's distance stays below this 999 times in 1,000
    assert np.abs(prior.cdf(truth.quantile(levels)) - levels).max() < noise
    assert prior.origin.misfit < noise


def test_as_prior_is_exact_for_a_known_density():
    assert exact("Beta(18.4, 108)").as_prior() == bk.Beta(18.4, 108)


@pytest.mark.parametrize("seed", range(3))
def test_as_prior_is_short_and_fits_no_noise(seed):
    prior = bk.Posterior.from_draws(bk.Beta(12, 37).sample(2000, seed), (0, 1)).as_prior()
    assert isinstance(prior, bk.Beta)
    assert len(str(prior)) <= len("Beta(12.345, 37.123)")


def test_the_best_action_may_lie_on_a_bound():
    assert exact("Beta(1, 17)").estimate(lambda t, a: (t - a) ** 2 / t / (1 - t)) == 0


def test_the_density_of_draws_runs_up_to_a_bound():
    assert drawn("HalfNormal(1)").pdf([-1e-9, 0, 1e-9]) == pytest.approx([0, 0.8, 0.8], rel=0.25)


def test_the_ends_of_a_heavy_tail_are_printed_with_fewer_digits():
    draws = bk.Cauchy(0, 1).sample(4000, seed=1)
    posterior = bk.Posterior(Draws(draws[None], moments=1), "theta")
    *_, median, low, high = repr(posterior).split()
    assert [len(text.partition(".")[2]) for text in (median, low, high)] == [2, 0, 0]


def test_printed_bounds_differ():
    *_, low, high = repr(exact("Beta(150000001, 850000001)")).split()
    assert float(low) < 0.15 < float(high)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda _: exact("flat"), "improper"),
        (lambda _: bk.Posterior.from_draws([1.5]), "at least 2"),
        (lambda _: bk.Posterior.from_draws([]), "at least 2"),
        (lambda _: bk.Posterior.from_draws([1, np.nan]), "NaN"),
        (lambda _: bk.Posterior.from_draws([[1, 2], [3]]), "same length"),
        (lambda _: bk.Posterior.from_draws(np.ones((2, 2, 2))), "dimension"),
        (lambda _: bk.Posterior.from_draws([0.5, 2], support=(0, 1)), "outside"),
        (lambda _: bk.Posterior.from_weights([1, 2], [1]), "same length"),
        (lambda _: bk.Posterior.from_weights([1, 2], [1, -1]), "negative"),
        (lambda _: bk.Posterior.from_weights([1, 2], [0, 0]), "positive"),
        (lambda _: bk.Posterior.from_weights([1, 2], [1, 1]).as_prior(), "discrete"),
        (lambda p: p.prob(), "above="),
        (lambda p: p.prob(above=1, below=0), "swapped"),
        (lambda p: p.interval(95), "write 0.95"),
        (lambda p: p.interval(tails="both"), "Choose from"),
        (lambda p: p.hpd(1), "between 0 and 1"),
        (lambda p: p.quantile([0.5, 2]), "between 0 and 1"),
        (lambda p: p.estimate("square"), "Did you mean 'squared'"),
        (lambda p: p.expect(3), "not a function"),
    ],
)
def test_bad_questions_are_refused(ask, message):
    with pytest.raises(bk.InputError, match=message):
        ask(exact("Beta(2, 2)"))


@pytest.mark.parametrize("seed", range(12))
def test_draws_that_resampling_has_repeated_make_no_spike(seed):
    """At an ESS near 200, the density's largest error is about 0.08 and the mode's about 0.12."""
    rng = np.random.default_rng(seed)
    proposed = rng.normal(0, 1, 4000)
    weights = np.exp(-1.5 * proposed)  # they move the normal to -1.5
    picks = np.sort(rng.choice(4000, 4000, p=weights / weights.sum()))
    draws = Draws(proposed[picks].reshape(4, -1))
    x = np.linspace(-5, 1, 601)
    assert np.abs(draws.pdf(x) - stats.norm.pdf(x, -1.5)).max() < 0.25
    assert abs(draws.mode() + 1.5) < 0.5
