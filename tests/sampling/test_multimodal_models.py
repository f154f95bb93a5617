"""Models with several modes are fitted right, or refused with advice."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from oracles import assert_evidence, assert_mean, sampled
from scipy import stats

import bayeskit as bk
from bayeskit.sampling.diagnostics import diagnose
from calibration import lost_modes, multimodal


@pytest.mark.parametrize("name", lost_modes.CASES)
def test_no_mode_is_lost(name):
    model, is_right = lost_modes.CASES[name]()
    assert is_right(sampled(model, seed=12))


@pytest.mark.parametrize(
    ("kind", "nuisance"),
    [
        (multimodal.polynomial_roots, multimodal.with_groups),
        (multimodal.narrow_far_mode, multimodal.alone),
        (multimodal.prior_against_data, multimodal.with_regression),
    ],
)
def test_a_random_model_is_right(kind, nuisance):
    assert multimodal.outcome(kind, nuisance, np.random.default_rng(1)) == "right"


def clusters(sizes):
    rng = np.random.default_rng(0)
    return [rng.normal(8 * index - 16, 0.5, size) for index, size in enumerate(sizes)]


def test_five_labels_with_weights_have_the_evidence_of_all_their_arrangements():
    sizes = np.array([10, 20, 20, 30, 15])
    data = clusters(sizes)
    with pm.Model() as model:
        weights, mu = pm.Dirichlet("w", np.ones(5)), pm.Normal("mu", 0, 15, shape=5)
        pm.NormalMixture("y", weights, mu, 0.5, observed=np.concatenate(data))
    fit = sampled(bk.from_pymc(model))
    [note] = fit.diagnostics.notes
    assert "all 120 arrangements" in note
    assert_mean(fit, "w[4]", 1 / 5)
    # Each weight stays with its own cluster.
    mu, w = (np.asarray(fit.trace.posterior[name]) for name in ("mu", "w"))
    assert w[np.abs(mu - 8) < 4].mean() == pytest.approx(31 / 100, abs=0.005)
    labels = stats.dirichlet_multinomial.logpmf(sizes, np.ones(5), 95)
    labels -= stats.multinomial.logpmf(sizes, 95, np.full(5, 0.2)) + 95 * np.log(5)
    values = sum(stats.multivariate_normal.logpdf(y, cov=np.eye(len(y)) / 4 + 225) for y in data)
    assert_evidence(fit, np.log(120) + labels + values)


def test_a_free_sign_is_noted():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", 0, 1) * pm.Normal("b", 0, 2), 0.3, observed=4)
    fit = sampled(bk.from_pymc(model))
    assert_mean(fit, "a", 0.5, lambda a: a > 0)
    assert (fit.trace.posterior["a"] * fit.trace.posterior["b"] > 0).all()
    assert fit.diagnostics.notes[0].startswith("Signs in a and b can be flipped")


def test_too_many_labels_are_refused_with_the_advice_to_order_them():
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 30, shape=8)
        pm.NormalMixture("y", np.ones(8) / 8, mu, 0.5, observed=np.concatenate(clusters([5] * 8)))
    with pytest.raises(bk.InferenceError, match="order them"):
        bk.fit(bk.from_pymc(model), seed=1)


@pytest.mark.parametrize(
    ("highest", "message"),
    [(500, "over 100 separate modes|kept finding more"), (1e6, "Narrow the prior of angle")],
)
def test_countless_modes_are_refused(highest, message):
    with pm.Model() as model:
        pm.Normal("y", pm.math.sin(pm.Uniform("angle", 0, highest)), 0.05, observed=0.5)
    with pytest.raises(bk.InferenceError, match=message):
        bk.fit(bk.from_pymc(model), seed=1)


@pytest.mark.parametrize(("weight", "passes"), [(0.002, True), (0.2, False)])
def test_a_run_whose_chains_disagree_counts_by_its_mass(weight, passes):
    model = bk.coin_bias(5, 5, f"{1 - weight}*Beta(200, 800) + {weight}*Beta(800, 200)")
    drawn = sampled(model).sample
    heavy, light = drawn.runs
    apart = replace(light, draws=light.draws + np.array([0, 0, 0, 1.5])[:, None, None])
    vars(apart)["evidence"] = light.evidence
    assert diagnose(model, None, replace(drawn, runs=(heavy, apart))).ok == passes


def test_retries_of_many_runs_are_bounded(monkeypatch):
    monkeypatch.setattr("bayeskit.sampling.retries._MOST_MULTIMODAL_STEPS", 1000)
    with pm.Model() as model:
        pm.Normal("y", pm.math.sin(pm.Uniform("angle", 0, 20)), 0.05, observed=0.5)
    with pytest.raises(bk.InferenceError, match="7 separate modes") as refusal:
        bk.fit(bk.from_pymc(model), seed=1, draws=50)
    assert refusal.value.fit.diagnostics.draws == 200


@pytest.mark.parametrize(("far", "count"), [(10, 7), (43, 100), (170, 1500)])
def test_data_that_pass_for_outliers_far_beyond_the_prior_hold_the_mode(far, count):
    with pm.Model() as model:
        means = [pm.Normal("a", 0, 1.2), 0]
        pm.NormalMixture("y", [0.9, 0.1], means, [0.3, 2 * far], observed=np.full(count, far))
    a = bk.fit(model, seed=1)["a"]
    precision = count / 0.3**2
    assert a.median() == pytest.approx(far * precision / (precision + 1.2**-2), abs=0.02)


@pytest.mark.parametrize("unit", [1e-3, 1, 100])
def test_a_joint_prior_is_searched_over_its_own_range(unit):
    y = np.array([0, 0.2, -0.2, 30, 30.1, 29.9])
    with pm.Model() as model:
        first = pm.ZeroSumNormal("b", 20 * unit, shape=2)[0] + pm.Normal("a", 0, 1e-4 * unit)
        sds = np.array([0.3, 20]) * unit
        pm.NormalMixture("y", [0.5, 0.5], pm.math.stack([first, 0]), sds, observed=y * unit)
    grid = np.arange(-80, 80, 0.01)
    each = stats.norm.pdf(y[:, None], grid, 0.3) + stats.norm.pdf(y[:, None], 0, 20)
    chance = np.average(grid < 7, weights=each.prod(0) * stats.norm.pdf(grid, 0, 20 / 2**0.5))
    found = bk.fit(model, seed=1)["b[0]"]
    assert abs(found.prob(below=7 * unit) - chance) < 4 * found.prob_mcse(below=7 * unit)


@pytest.mark.parametrize(("unit", "known"), [(1e-6, True), (100, True), (100, False)])
def test_two_ordered_means_find_each_pair_of_three_clusters_in_any_unit(unit, known):
    y, ordered = (
        np.array([0, 0.2, -0.2, 30, 30.1, 29.9, -40, -40.2, -39.9]),
        pm.distributions.transforms.ordered,
    )
    with pm.Model() as model:
        scale = 30 * unit if known else pm.LogNormal("scale", np.log(30 * unit), 0.001)
        mu = pm.Normal("mu", 0, scale, shape=2, transform=ordered, initval=[-unit, unit])
        means, sds = pm.math.concatenate([mu, [0]]), np.array([0.3, 0.3, 30]) * unit
        pm.NormalMixture("y", [0.4, 0.4, 0.2], means, sds, observed=y * unit)
    grid = np.arange(-120, 120, 0.1)
    weights = np.triu(np.outer(*[stats.norm.pdf(grid, 0, 30)] * 2))
    for value in y:
        near = 0.4 * stats.norm.pdf(value, grid, 0.3)
        weights *= near[:, None] + near + 0.2 * stats.norm.pdf(value, 0, 30)
    chance, found = np.average(grid < -20, weights=weights.sum(1)), bk.fit(model, seed=1)["mu[0]"]
    assert abs(found.prob(below=-20 * unit) - chance) < 4 * found.prob_mcse(below=-20 * unit)
