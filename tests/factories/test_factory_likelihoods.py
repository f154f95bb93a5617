"""What each factory says about its model: likelihood, simulator, updates and Jeffreys priors."""

import numpy as np
import pytest
from factories.factory_examples import (
    AB_TEST,
    EXAMPLES,
    SE,
    SUCCESSES,
    TABLE,
    TRIALS,
    Y,
    every_example,
    prior_draws,
)
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import log_expit, logit, logsumexp

import bayeskit as bk
from bayeskit.factories.parts.logit_normal import (
    binomial_groups,
    draw_log_odds,
    log_marginal,
    poisson_groups,
)
from bayeskit.numerics.point import PrecisePoint
from bayeskit.registry import FACTORIES, build

# Their effects are integrated out numerically.
INTEGRATED = "hierarchical_binomial", "hierarchical_poisson", "meta_analysis of tables"


def log_likelihood(model, values):
    return model.log_likelihood({name: PrecisePoint.at(value) for name, value in values.items()})


def rebuilt(model, **data):
    return build(model.factory, data, model.slots)


def test_every_factory_has_an_example():
    models = [AB_TEST, TABLE, *(model for model, _ in EXAMPLES.values())]
    assert {model.factory for model in models} == set(FACTORIES)


@every_example
def test_the_log_likelihood_is_scipys(example):
    model, terms = EXAMPLES[example]
    tolerance = 1e-4 if example in INTEGRATED else 0
    for values in prior_draws(model, 8):
        assert_allclose(log_likelihood(model, values), np.sum(terms(**values)), atol=tolerance)


@every_example
def test_a_model_is_rebuilt_from_its_arguments(example):
    model, _ = EXAMPLES[example]
    assert repr(rebuilt(model, **model.likelihood.arguments)) == repr(model)


@every_example
def test_simulated_data_have_a_score_of_zero_on_average(example):
    model, _ = EXAMPLES[example]
    truth = {name: prior.median() for name, prior in model.priors.items()}
    rng, steps = np.random.default_rng(0), np.array([-1e-4, 1e-4])
    fresh = [type(model)(model.likelihood.simulate(rng, truth), model.slots) for _ in range(300)]
    for name in truth:
        nearby = truth | {name: truth[name] + steps}
        scores = np.ravel([np.diff(log_likelihood(each, nearby)) for each in fresh])
        assert abs(scores.mean()) < 4 * stats.sem(scores)


def summarised(y):
    return {"mean": np.mean(y), "n": len(y), "sd": np.std(y, ddof=1)}


def counts(successes, trials):
    return {"successes": successes, "trials": trials}


@pytest.mark.parametrize(
    ("example", "first", "more"),
    [
        ("coin_bias", {"heads": 4, "tails": 1}, {"heads": 5, "tails": 2}),
        ("coin_bias until tails", {"heads": 4, "tails": 1}, {"heads": 5, "tails": 2}),
        ("patty_tasting", {"correct": 0, "tasters": 0}, {"correct": 13, "tasters": 16}),
        ("drug_testing", {"positives": 5, "tested": 70}, {"positives": 10, "tested": 30}),
        ("normal_normal", {"y": Y[:1]}, {"y": Y[1:]}),
        ("normal_normal", {"y": Y[:2]}, summarised(Y[2:])),
        ("normal_normal", summarised(Y[:3]), {"y": Y[3]}),
        ("normal_normal", {"y": []}, summarised(Y)),
        ("cauchy_location", {"y": Y[:3]}, {"y": Y[3]}),
        ("hierarchical_normal", {"y": Y[:1], "se": SE[:1]}, {"y": Y[1:], "se": SE[1:]}),
        ("hierarchical_binomial", counts(3, 20), counts(SUCCESSES[1:], TRIALS[1:])),
        ("hierarchical_beta_binomial", counts([], []), counts(SUCCESSES, TRIALS)),
        (
            "hierarchical_poisson",
            {"events": SUCCESSES[:1], "exposure": TRIALS[:1]},
            {"events": SUCCESSES[1:], "exposure": TRIALS[1:]},
        ),
        ("poisson_rate", {"events": 3, "exposure": 5}, {"events": [4, 0], "exposure": [10, 5]}),
        ("two_proportions", counts((1, 8), (20, 10)), counts((9, 10), (30, 30))),
        ("meta_analysis", {"y": Y[:1], "se": SE[:1], "measure": "OR"}, {"y": Y[1:], "se": SE[1:]}),
        ("proportion", counts(6, 10), counts(10, 13)),
        (
            "two_rates",
            {"events": (7, 0), "exposure": (5, 5)},
            {"events": (0, 3), "exposure": (15, 10)},
        ),
        ("two_means", {"y": (Y[:1], SE[:3])}, {"y": (Y[1:], SE[3:])}),
        ("t_test", {"x": SE[:2], "y": Y[:2], "paired": True}, {"x": SE[2:], "y": Y[2:]}),
    ],
)
def test_updating_equals_the_batch(example, first, more):
    batch, _ = EXAMPLES[example]
    rule = {"stop": "tails"} if example.endswith("until tails") else {}
    updated = rebuilt(batch, **first, **rule).update(**more)
    assert updated.priors == batch.priors
    assert updated.likelihood.describe() == batch.likelihood.describe()
    for values in prior_draws(batch, 3):
        assert_allclose(log_likelihood(updated, values), log_likelihood(batch, values))


def test_an_update_adds_to_groups_with_the_same_label():
    rates = bk.hierarchical_binomial([1, 2], [10, 20], groups=["A", "B"])
    merged = rates.update(successes=[3, 4], trials=[30, 40], groups=["C", "A"]).likelihood
    assert merged.labels == ("A", "B", "C")
    assert_allclose([merged.successes, merged.trials], [[5, 2, 3], [50, 20, 30]])

    effects = bk.hierarchical_normal([1, 2], [1, 1], groups=["A", "B"])
    merged = effects.update(y=[6], se=[2], groups=["A"]).likelihood
    assert_allclose([merged.y, merged.se], [[2, 2], [1.25**-0.5, 1]])


@pytest.mark.parametrize(
    ("model", "outcomes"),
    [
        (bk.coin_bias(3, 4, "jeffreys"), lambda t: stats.binom(7, t)),
        (bk.coin_bias(3, 4, "jeffreys", stop="tails"), lambda t: stats.nbinom(4, 1 - t)),
        (bk.drug_testing(3, 7, "jeffreys", 0.9, 0.8), lambda t: stats.binom(7, 0.2 + 0.7 * t)),
        (bk.poisson_rate(3, 7), lambda t: stats.poisson(7 * t)),
    ],
)
def test_jeffreys_priors_follow_the_root_of_the_fisher_information(model, outcomes):
    thetas, counts = np.array([0.05, 0.3, 0.6, 0.8]), np.arange(400)[:, None]
    below, above = (np.sqrt(outcomes(thetas + step).pmf(counts)) for step in (-1e-6, 1e-6))
    ratios = model.priors["theta"].pdf(thetas) / np.linalg.norm(above - below, axis=0)
    assert_allclose(ratios, ratios[0], rtol=1e-6)


def test_jeffreys_priors_on_a_mean_and_a_scale_give_students_t():
    fit = bk.fit(bk.normal_normal(Y, "jeffreys", "jeffreys"), seed=1)
    bound = stats.t(3, np.mean(Y), stats.sem(Y)).ppf(0.9)
    assert abs(fit["theta"].prob(below=bound) - 0.9) < 4 * fit["theta"].prob_mcse(below=bound)


@pytest.mark.parametrize("concentration", [1e-12, 9_000, 11_000, 1e9, 1e200])
def test_the_beta_binomial_holds_at_any_concentration(concentration):
    def log_rising(start, steps):
        return np.log(start + np.arange(steps)).sum()

    model, _ = EXAMPLES["hierarchical_beta_binomial"]
    expected = model.likelihood.log_orderings + sum(
        log_rising(0.3 * concentration, s)
        + log_rising(0.7 * concentration, n - s)
        - log_rising(concentration, n)
        for s, n in zip(SUCCESSES, TRIALS, strict=True)
    )
    assert_allclose(log_likelihood(model, {"mean": 0.3, "concentration": concentration}), expected)


@pytest.mark.parametrize(("hits", "misses"), [(0, 10), (3, 17), (1, 0), (0, 1e6), (2e4, 8e4)])
@pytest.mark.parametrize(("mu", "tau"), [(-1, 0.01), (-1, 0.5), (3, 2), (-8, 30)])
def test_a_logit_normal_group_against_a_fine_grid(hits, misses, mu, tau):
    centre = logit((hits + 0.5) / (hits + misses + 1))
    ends = min(mu - 10 * tau, centre - 1), max(mu + 10 * tau, centre + 1)
    odds, step = np.linspace(*ends, 200_001, retstep=True)
    scores = (odds - mu) / tau
    terms = hits * log_expit(odds) + misses * log_expit(-odds) - scores**2 / 2
    weights = np.exp(terms - logsumexp(terms))
    value = logsumexp(terms) + np.log(step / tau / np.sqrt(2 * np.pi))
    slopes = weights @ scores / tau, weights @ (scores**2 - 1) / tau

    groups = binomial_groups(np.array([hits], float), np.array([misses], float))
    found = log_marginal(float(mu), float(tau), groups)
    assert_allclose(found[0], value, atol=1e-4)
    assert_allclose(found[1:], slopes, rtol=0.01, atol=0.01)

    rng, given = np.random.default_rng(0), (np.full(2000, float(value)) for value in (mu, tau))
    (draws,) = draw_log_odds(rng, *given, groups)
    shares = np.interp(draws, odds + step / 2, np.cumsum(weights))
    assert stats.kstest(shares, "uniform").pvalue > 1e-4


def test_far_from_the_data_a_group_has_the_tail_of_its_population():
    """Rounding swamps the quadrature there, but must not make it overflow."""
    groups, tau = poisson_groups(np.array([12.0, 30]), np.array([60.0, 90])), 3.3e22
    means = np.geomspace(1e32, 1e37, 200)
    found = [log_marginal(mu, tau, groups)[0] for mu in means]
    assert_allclose(found, -((means / tau) ** 2), rtol=1e-3)
