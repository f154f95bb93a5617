"""Peaks that hold no mass get no runs of their own, while real modes keep theirs."""

import arviz as az
import numpy as np
import pymc as pm

import bayeskit as bk


def test_an_item_response_model_takes_one_run_and_agrees_with_pymc():
    rng = np.random.default_rng(12)
    logits = rng.lognormal(0, 0.3, 8) * (rng.normal(size=(120, 1)) - np.linspace(-1.5, 1.5, 8))
    correct = rng.logistic(size=logits.shape) < logits
    with pm.Model() as model:
        gap = pm.Normal("ability", shape=120)[:, None] - pm.Normal("difficulty", 0, 2, shape=8)
        pm.Bernoulli("y", logit_p=pm.LogNormal("slope", 0, 0.5, shape=8) * gap, observed=correct)
        plain = az.summary(pm.sample(random_seed=1, progressbar=False), ["slope"], round_to="none")
    fit = bk.fit(model, seed=1)
    ours = az.summary(fit.trace, ["slope"], round_to="none")
    assert fit.diagnostics.runs == 1
    errors = np.hypot(ours["mcse_mean"], plain["mcse_mean"])
    assert (abs(ours["mean"] - plain["mean"]) < 4 * errors).all()


def test_two_real_modes_among_many_unknowns_keep_their_weights():
    with pm.Model() as model:
        root = pm.Normal("root", 1, 3)
        pm.Normal("square", root**2, 0.2, observed=9.0)
        pm.Normal("y", pm.Normal("others", shape=60), 1, observed=np.zeros(60))
    fit = bk.fit(model, seed=1)
    right = 1 / (1 + np.exp(-(4**2 - 2**2) / 18))  # from the prior's density at 3 and at -3
    assert abs((fit.trace["posterior"]["root"] > 0).mean() - right) < 4 * (0.25 / 1000) ** 0.5


def test_coefficients_that_are_shifted_by_data_keep_a_prior_to_vary():
    """The known shift pins the scale, so the sd of 1 is an assumption and no mere unit."""
    shifts = np.linspace(1, 3, 40)
    with pm.Model() as model:
        scale = pm.HalfNormal("scale")
        mean = scale * (pm.Normal("b", shape=40) + shifts)
        pm.Normal("y", mean, 0.5, observed=shifts)
    result = bk.sensitivity(
        bk.from_pymc(model), {"Wider": {"scale": "HalfNormal(3)"}}, "P(scale > 0.5) >= 0.9", seed=1
    )
    assert not result.baseline.model.variable("b").group_level
    assert "b" in result.findings.untested
