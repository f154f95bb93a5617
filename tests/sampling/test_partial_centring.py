"""Hierarchies in partly centred coordinates, against quadrature over their two scales."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.interpolate import CubicSpline
from scipy.optimize import approx_fprime

import bayeskit as bk
from bayeskit.robustness.reweight.refitting import refit, reweighted
from bayeskit.sampling.centring import PartialCentring
from bayeskit.sampling.parameterisation import assess_levels, whole_target

LOG_SCALES, LOG_NOISES = np.linspace(-11, 8, 150), np.linspace(-9, 2.5, 200)
LEVELS = [0.02, 0.5, 0.98]


def one_way(groups, each, spread, centre=0):
    rng = np.random.default_rng(0)
    y = rng.normal(centre, spread, (groups, 1)) + rng.normal(size=(groups, each))
    with pm.Model() as model:
        means = pm.Normal("means", pm.Normal("mu", 0, 3), pm.HalfCauchy("scale", 5), shape=groups)
        pm.Normal("y", means[:, None], pm.HalfNormal("noise", 2), observed=y)
    return bk.from_pymc(model), y


def log_grid(y, mu_sd=3, scale_prior=None):
    """The joint density of the data and the two log scales."""
    (groups, each), means = y.shape, y.mean(1)
    scale, noise = np.exp(LOG_SCALES)[:, None], np.exp(LOG_NOISES)
    between = scale**2 + noise**2 / each
    logs = stats.norm.logpdf(means.mean() * groups**0.5, 0, np.sqrt(between + groups * mu_sd**2))
    logs -= ((groups - 1) * np.log(2 * np.pi * between) + groups * means.var() / between) / 2
    logs -= groups * (each - 1) / 2 * np.log(2 * np.pi * noise**2) + groups / 2 * np.log(each)
    logs -= y.var(1).sum() * each / 2 / noise**2
    logs += (scale_prior or stats.halfcauchy(scale=5)).logpdf(scale) + np.log(scale)
    return logs + stats.halfnorm.logpdf(noise, scale=2) + np.log(noise)


def assert_scale_matches(fit, logs):
    cdf = CubicSpline(LOG_SCALES, np.exp(logs - logs.max()).sum(1)).antiderivative()
    fine = np.linspace(LOG_SCALES[0], LOG_SCALES[-1], 20_000)
    marks = np.exp(np.interp(LEVELS, np.maximum.accumulate(cdf(fine) / cdf(fine[-1])), fine))
    for level, mark in zip(LEVELS, marks, strict=True):
        assert abs(fit["scale"].prob(below=mark) - level) < 4 * fit["scale"].prob_mcse(below=mark)


@pytest.mark.parametrize("design", [(2, 20, 2), (5, 30, 1), (10, 10, 0), (40, 20, 3)])
def test_both_tails_of_the_scale_and_the_evidence_are_right(design):
    model, y = one_way(*design)
    fit, logs = bk.fit(model, seed=1), log_grid(y)
    assert_scale_matches(fit, logs)
    cell = np.diff(LOG_SCALES)[0] * np.diff(LOG_NOISES)[0]
    evidence = np.logaddexp.reduce(logs, axis=None) + np.log(cell)
    assert abs(fit.log_evidence - evidence) < 4 * fit.log_evidence_error + 0.01  # for the grid


def test_groups_with_plenty_of_data_need_no_second_attempt():
    fit = bk.fit(one_way(18, 50, 3)[0], seed=1)
    assert (fit.shape, fit.diagnostics.target_accept) == ((4, 1000), 0.8)
    assert not fit.sample.runs[0].region.target.kept_centred
    assert fit.diagnostics.ess_bulk > 2500


def test_every_prior_of_a_hierarchy_is_weakened_at_once_by_reweighting():
    model, y = one_way(18, 10, 2)
    weak = model.with_priors(mu="Normal(0, 100)", scale="HalfNormal(50)")
    fit = refit(bk.fit(model, seed=1), weak)
    assert fit.method == "reweighted"
    assert_scale_matches(fit, log_grid(y, 100, stats.halfnorm(scale=50)))


def test_a_mean_that_the_groups_scale_stood_in_for_is_found():
    """Under the baseline, a huge scale explains how far the groups lie from the mean."""
    model, _ = one_way(6, 10, 1, centre=200)
    baseline = bk.fit(model, seed=1)
    assert baseline["mu"].prob(above=100) == 0
    robust = model.with_priors(mu="0.999*Normal(0, 3) + 0.001*Cauchy(0, 3)")
    assert refit(baseline, robust)["mu"].prob(above=100) > 0.99


def test_a_slab_and_a_product_of_scales_are_read_off_the_density():
    errors, slab = np.array([0.1, 0.5, 0.02]), 2
    with pm.Model() as model:
        scales = pm.HalfCauchy("tau", 1) * pm.HalfCauchy("local", 1, shape=3)
        b = pm.Normal("z", shape=3) * scales / pm.math.sqrt(1 + (scales / slab) ** 2)
        pm.Normal("y", b, errors, observed=[1, 0, -2])
    target = whole_target(bk.from_pymc(model))
    w = np.random.default_rng(0).normal(size=target.size)
    centring, groups = PartialCentring.of(target, w), target.slices["z"]
    assert_allclose(centring.log_ratios[groups], -2 * np.log(errors), atol=0.01)
    assert_allclose(centring.levellings[groups], (errors / slab) ** 2, rtol=0.01)

    density, z = target.density(centring.preconditioner), centring.preconditioner.place(w)
    height, slope = density(w)
    assert_allclose(z * centring.factors(z), w)
    assert_allclose(height, target.density()(z)[0] - np.log(centring.factors(z)).sum())
    assert_allclose(slope, approx_fprime(w, lambda w: density(w)[0]), rtol=1e-4, atol=1e-4)


def test_rows_whose_cells_can_stand_in_for_them_are_never_centred():
    """Given the cells, each row is pinned down. Yet the rows' scale may be near zero."""
    rows, rng = np.repeat(np.arange(6), 3), np.random.default_rng(1)
    with pm.Model() as model:
        by_row = pm.Normal("rows", 0, pm.HalfNormal("row_sd", 3), shape=6)
        by_cell = pm.Normal("cells", 0, pm.HalfNormal("cell_sd", 3), shape=18)
        y = rng.normal(0, 1, 6)[rows] + rng.normal(0, 1, 18)
        pm.Normal("y", by_row[rows] + by_cell, 0.15, observed=y)
    [run] = bk.fit(model, seed=1).sample.runs
    target = run.region.target
    assert PartialCentring.of(whole_target(target.model), np.zeros(target.size)).confounded
    assert "rows" in assess_levels(target, run.coordinates).has_funnel
    assert not target.centred
    assert "rows" not in target.kept_centred


def test_a_latent_value_for_each_datum_is_fitted_though_the_density_has_no_peak():
    rng = np.random.default_rng(0)
    y = np.cumsum(rng.normal(0, 0.3, 40)) + rng.normal(0, 1, 40)
    with pm.Model() as model:
        level = pm.math.cumsum(pm.Normal("steps", shape=40) * pm.HalfNormal("scale", 1))
        pm.Normal("y", level, pm.HalfNormal("noise", 2), observed=y)
    values, vectors = np.linalg.eigh(np.minimum.outer(*[np.arange(1, 41)] * 2))
    scale, noise = np.exp(LOG_SCALES)[:, None], np.exp(LOG_NOISES)
    sds = np.sqrt(scale[..., None] ** 2 * values + noise[:, None] ** 2)
    logs = stats.norm.logpdf(y @ vectors, 0, sds).sum(-1) + np.log(scale * noise)
    logs += stats.halfnorm.logpdf(scale) + stats.halfnorm.logpdf(noise, scale=2)
    fit = bk.fit(model, seed=1)
    assert_scale_matches(fit, logs)
    assert reweighted(fit, fit.model.with_priors(scale="HalfNormal(2)")) is None
