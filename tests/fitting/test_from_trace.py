"""Fits from the traces of PyMC's own sampler and of Bambi."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayeskit as bk
from bayeskit.sampling import PartialCentring, whole_target

Y = np.array([0.3, 1.1, 0.8, 1.6, 0.2])
OPTIONS = {"chains": 2, "cores": 1, "tune": 400, "random_seed": 1, "progressbar": False}


def location(y=Y, sd=1.0):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, sd), pm.HalfNormal("noise", 1), observed=y)
    return model


@pytest.fixture(scope="module")
def trace():
    return pm.sample(1500, model=location(), nuts_sampler="pymc", target_accept=0.9, **OPTIONS)


def bare(trace):
    """With no record of the data or of the log density."""
    return type(trace).from_dict({"posterior": trace["posterior"].to_dataset()})


def test_the_draws_are_the_users_and_serve_other_priors(trace):
    fit, nuts = bk.from_trace(location(), trace, seed=1), bk.fit(bk.from_pymc(location()), seed=1)
    assert np.array_equal(fit.trace["posterior"]["mu"], trace["posterior"]["mu"])
    error = np.hypot(fit.log_evidence_error, nuts.log_evidence_error)
    assert abs(fit.log_evidence - nuts.log_evidence) < 4 * error

    other = bk.sensitivity(fit, {"Shifted": {"mu": "Normal(0.5, 1)"}}).fits["Shifted"]
    again = bk.fit(other.model, seed=1)["mu"]
    assert other.method == "reweighted"
    assert abs(other["mu"].mean() - again.mean()) < 4 * np.hypot(other["mu"].mcse(), again.mcse())
    assert bk.from_trace(location(), bare(trace), seed=1).diagnostics.ok


def test_a_trace_of_another_model_is_refused(trace):
    with pytest.raises(bk.InputError, match="other data: its y"):
        bk.from_trace(location(Y + 0.01), trace)
    with pytest.raises(bk.InputError, match="log density"):
        bk.from_trace(location(sd=1.1), trace)
    for other in (location(sd=0.4), location(Y + 0.5)):
        with pytest.raises(bk.InputError, match="other priors or data"):
            bk.from_trace(other, bare(trace), seed=1)
    partial = type(trace).from_dict({"posterior": trace["posterior"].to_dataset()[["mu"]]})
    with pytest.raises(bk.InputError, match="no draws of noise"):
        bk.from_trace(location(), partial)
    with pytest.raises(bk.InputError, match="model comes first"):
        bk.from_trace(trace, location())


def test_a_trace_that_passes_gets_its_verdict_with_nothing_compiled(trace):
    fit = bk.from_trace(location(), trace, seed=1)
    result = bk.sensitivity(fit, {"Wide": {"mu": "Normal(0, 1.5)"}}, "P(mu > -1) >= 0.9")
    assert result.fits["Wide"].method == "reweighted"
    assert fit.sample.is_interpreted


def test_the_interpreted_density_is_the_compiled_one():
    with pm.Model() as model:
        effects = pm.Normal("effects", 0, pm.HalfNormal("tau"), shape=len(Y))
        pm.Normal("y", pm.StudentT("mu", 3) + effects, 0.3, observed=Y)
    rows = np.random.default_rng(0).normal(size=(20, len(Y) + 2))
    interpreted, compiled = (whole_target(bk.from_pymc(model), flag) for flag in (True, False))
    preconditioner = PartialCentring.of(compiled, rows[0]).preconditioner
    assert not preconditioner.is_identity
    for change in (None, preconditioner):
        for found, expected in zip(
            *(t.density(change)(rows) for t in (interpreted, compiled)), strict=True
        ):
            assert np.allclose(found, expected, rtol=1e-10)
    assert not interpreted.graph.is_compiled


def test_a_hopeless_trace_is_refused_before_any_compiling(trace):
    apart = bare(trace).copy(deep=True)
    apart["posterior"]["mu"].values[0] += 2
    with pytest.raises(bk.InferenceError, match=r"R-hat is 1\.\d+ for mu.*too far") as caught:
        bk.from_trace(location(), apart)
    assert caught.value.fit.sample.is_interpreted


def test_a_short_trace_is_sampled_on(trace):
    short = trace.isel(draw=slice(200))
    fit, whole = (bk.from_trace(location(), draws, seed=1) for draws in (short, trace))
    assert fit.diagnostics.ok
    assert "sampled on" in fit.diagnostics.notes[-1]
    error = np.hypot(fit["mu"].mcse(), whole["mu"].mcse())
    assert abs(fit["mu"].mean() - whole["mu"].mean()) < 4 * error
    with pytest.raises(bk.InputError, match="log density"):
        bk.from_trace(location(sd=1.1), short)
    with pytest.raises(bk.InferenceError, match="cannot be built on"):
        bk.sensitivity(bk.from_trace(location(), short, check=False))


def test_chains_that_agree_on_one_of_two_modes_fail_the_checks():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", 0.5, 3) ** 2, 0.1, observed=[4.0])
    one_side = bk.fit(bk.from_pymc(model).with_priors(a="Normal(2, 0.4)"), seed=1).trace
    with pytest.raises(bk.InferenceError, match="miss a mode"):
        bk.from_trace(model, bare(one_side), seed=1)


def test_bambis_intercept_and_offsets_are_restored():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(10, 1, 60), "g": np.repeat(list("abcdefghij"), 6)})
    rows["y"] = 2 * rows["x"] + np.repeat(rng.normal(0, 1, 10), 6) + rng.normal(0, 1, 60)
    model = bmb.Model("y ~ x + (1|g)", rows)
    trace = model.fit(2000, inference_method="nutpie", target_accept=0.95, **OPTIONS)
    ours, theirs = bk.from_trace(model, trace, seed=1).trace["posterior"], trace["posterior"]
    for name in ("Intercept", "1|g"):
        assert np.allclose(ours[name], theirs[name])
    assert np.allclose(ours["Intercept_centered"], ours["Intercept"] + ours["x"] * rows["x"].mean())
