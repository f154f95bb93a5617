"""Prior-data conflict, against enumeration and brute-force quadrature."""

import numpy as np
import pytest
from scipy import optimize, stats

import bayeskit as bk


def no_likelier(masses, seen):
    return masses[masses <= masses[seen] * (1 + 1e-9)].sum() / masses.sum()


def midpoints(distribution, size=20_000):
    return distribution.ppf((np.arange(size) + 0.5) / size)


def normal(prior, mean, sigma=1.0):
    return bk.normal_normal(mean=mean, n=1, sigma=sigma, prior=prior)


@pytest.mark.parametrize(
    ("model", "value", "digits"),
    [
        (bk.drug_testing(15, 100, "Beta(3.4, 23)"), 0.50365, 5),
        (bk.drug_testing(50, 100, "Beta(3.4, 23)"), 0.000111, 6),
        (normal("Normal(0, 1)", 4), 0.00468, 5),
        (normal("Normal(0, 1e-9)", 4e-9, 1e-9), 0.00468, 5),
        (normal("Normal(1e9, 1)", 1e9 - 4), 0.00468, 5),
        (normal("Laplace(0, 1e9)", 2e9, 1e-9), 0.13534, 5),
        (normal("Normal(Normal(0, 0.6), 0.8)", 4), 0.00468, 5),
    ],
)
def test_known_values(model, value, digits):
    assert round(bk.prior_conflict(model), digits) == value


@pytest.mark.parametrize("seen", [0, 37, 200, 203, 500, 640, 790, 1000])
def test_two_peaks_are_a_level_set(seen):
    counts = np.arange(1001)
    masses = 0.3 * stats.betabinom.pmf(counts, 1000, 20, 80)
    masses += 0.7 * stats.betabinom.pmf(counts, 1000, 160, 40)
    model = bk.coin_bias(seen, 1000 - seen, "0.3*Beta(20, 80) + 0.7*Beta(160, 40)")
    assert bk.prior_conflict(model) == pytest.approx(no_likelier(masses, seen), rel=1e-6)


@pytest.mark.parametrize("seen", [0, 8, 30])
def test_an_imperfect_test(seen):
    chances = 0.05 + 0.85 * midpoints(stats.beta(3.4, 23))
    masses = stats.binom.pmf(np.arange(61)[:, None], 60, chances).mean(1)
    model = bk.drug_testing(seen, 60, "Beta(3.4, 23)", 0.9, 0.95)
    assert bk.prior_conflict(model) == pytest.approx(no_likelier(masses, seen), abs=5e-5)


def test_other_counts():
    counts = np.arange(200_000)
    events = no_likelier(stats.nbinom.pmf(counts, 5, 2 / 22), 4)
    assert bk.prior_conflict(bk.poisson_rate(4, 20, "Gamma(5, 2)")) == pytest.approx(events)
    heads = no_likelier(stats.betanbinom.pmf(counts, 3, 4, 6), 40)
    assert bk.prior_conflict(bk.coin_bias(40, 3, "Beta(6, 4)", "tails")) == pytest.approx(heads)


@pytest.mark.parametrize("trials", [10**9, 10**12])
def test_a_huge_count_tests_the_prior_itself(trials):
    prior = stats.beta(3.4, 23)
    twin = optimize.brentq(lambda x: prior.pdf(x) - prior.pdf(0.3), 0, 0.1)
    model = bk.drug_testing(trials * 3 // 10, trials, "Beta(3.4, 23)")
    assert bk.prior_conflict(model) == pytest.approx(prior.cdf(twin) + prior.sf(0.3), rel=1e-5)


def test_a_heavy_tail():
    noise = midpoints(stats.norm())
    expected = 2 * stats.cauchy.sf(4 - noise).mean()
    assert bk.prior_conflict(normal("Cauchy(0, 1)", 4)) == pytest.approx(expected, abs=1e-5)


def test_a_level_top_ties():
    assert bk.prior_conflict(bk.coin_bias(4 * 10**8, 6 * 10**8, "Uniform(0.2, 0.6)")) == 1
    assert bk.prior_conflict(bk.coin_bias(8 * 10**8, 2 * 10**8, "Uniform(0.2, 0.6)")) < 1e-30
    assert bk.prior_conflict(normal("Uniform(-100, 100)", 30)) == 1


@pytest.mark.parametrize(("seen", "trials"), [(30, 100), (3 * 10**8, 10**9)])
def test_unknown_accuracies_are_averaged_over(seen, trials):
    rng = np.random.default_rng(1)
    theta, true, false = rng.beta([3.4, 90, 5], [23, 10, 95], (2_000_000, 3)).T
    outcomes = rng.binomial(trials, false + (true - false) * theta)
    bins = min(trials, 1000)
    masses = np.bincount(np.round(outcomes / trials * bins).astype(int))
    model = bk.drug_testing(seen, trials, "Beta(3.4, 23)", "Beta(90, 10)", "Beta(95, 5)")
    expected = no_likelier(masses, seen * bins // trials)
    assert bk.prior_conflict(model) == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize(
    "prior", ["flat", "jeffreys", "Uniform(0, 1)", "Beta(0.01, 0.01)", "LogitNormal(0, 5)"]
)
def test_no_belief_is_never_accused(prior):
    assert bk.prior_conflict(bk.coin_bias(50, 50, prior)) == 1
    assert bk.prior_conflict(bk.drug_testing(0, 1000, prior, 0.9, 0.95)) == 1


@pytest.mark.parametrize("prior", ["flat", "Beta(0.5, 0.5)"])
@pytest.mark.parametrize("seen", [15, 35])
def test_no_belief_is_not_accused_beside_beliefs(prior, seen):
    model = bk.drug_testing(seen, 3330, prior, "Beta(104, 20)", "Beta(400, 3)")
    assert bk.prior_conflict(model) > 0.5


def test_beliefs_conflict_if_no_prevalence_could_explain_the_data():
    few = bk.drug_testing(20, 300, "flat", "Beta(104, 20)", "Beta(170, 30)")
    many = bk.drug_testing(290, 300, "flat", "Beta(104, 20)", "Beta(170, 30)")
    for model, seen, shapes in ((few, 20, (30, 170)), (many, 290, (104, 20))):
        masses = stats.betabinom.pmf(np.arange(301), 300, *shapes)
        assert bk.prior_conflict(model) == pytest.approx(no_likelier(masses, seen), rel=0.05)


def test_a_vague_gamma_states_no_belief_until_its_cutoff():
    assert bk.prior_conflict(bk.poisson_rate(7, 2, "Gamma(0.001, 0.001)")) == 1
    assert bk.prior_conflict(bk.poisson_rate(70_000, 2, "Gamma(0.001, 0.001)")) < 1e-9


def test_two_beliefs_are_not_a_u_shape():
    assert bk.prior_conflict(bk.coin_bias(50, 50, "0.5*Beta(1, 50) + 0.5*Beta(50, 1)")) < 1e-6


def test_each_arm_is_checked_alone():
    model = bk.two_proportions((15, 50), (100, 100), "Beta(3.4, 23)", "Beta(3.4, 23)")
    assert round(bk.prior_conflict(model, on="control"), 5) == 0.50365
    assert round(bk.prior_conflict(model, on="treatment"), 6) == 0.000111
    with pytest.raises(bk.InputError, match="Did you mean 'control'"):
        bk.prior_conflict(model, on="controls")


def test_no_data_cannot_conflict():
    assert bk.prior_conflict(bk.coin_bias(0, 0, "Beta(20, 3)")) == 1


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (normal("flat", 4), "improper"),
        (bk.normal_normal([1, 2], "HalfNormal(1)", "Normal(0, 1)"), "theta and sigma"),
        (bk.cauchy_location([1, 2], "Normal(0, 1)"), "one number"),
        (bk.two_proportions((1, 2), (3, 4)), "on='control' or on='treatment'"),
        (bk.hierarchical_binomial([1, 2], [3, 4]), "mu and tau"),
        ("Beta(1, 1)", "Expected a model"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(bk.InputError, match=message):
        bk.prior_conflict(model)


def test_a_spike_at_one_bound_does_not_hide_a_belief():
    alphas = stats.gamma.ppf((np.arange(2000) + 0.5) / 2000, 2, scale=1 / 0.3)
    chances = stats.betabinom.pmf(np.arange(51)[:, None], 50, alphas, 20).mean(1)
    model = bk.proportion(40, 50, bk.Beta(bk.Gamma(2, 0.3), 20))
    assert bk.prior_conflict(model) == pytest.approx(chances[40:].sum(), rel=0.05)
