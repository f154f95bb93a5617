"""Models that NUTS alone cannot sample: discrete unknowns, imputed counts, and no gradient."""

import warnings

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.compile.ops import wrap_py
from scipy import special, stats

import bayeskit as bk

COUNTS = np.array([4, 5, np.nan, 3, 6, 4, 2, 1, 0, 2, 1, 1])
OPTIONS = {"chains": 2, "cores": 1, "random_seed": 1, "progressbar": False}


def switch_point():
    with pm.Model() as model, warnings.catch_warnings(action="ignore"):  # of the imputation
        switch = pm.DiscreteUniform("switch", 1, len(COUNTS) - 1)
        early, late = pm.Exponential("early", 1), pm.Exponential("late", 1)
        before = np.arange(len(COUNTS)) < switch
        pm.Poisson("counts", pm.math.switch(before, early, late), observed=COUNTS)
    return model


def exact_switch_point(shape=1.0, rate=1.0):
    """Each switch's probability and the late rate's mean, if that has this Gamma prior."""
    logs, means = [], []
    for switch in range(1, len(COUNTS)):
        early, late = (part[~np.isnan(part)] for part in np.split(COUNTS, [switch]))
        shapes, rates = [1 + early.sum(), shape + late.sum()], [1 + len(early), rate + len(late)]
        logs.append(np.sum(special.gammaln(shapes) - shapes * np.log(rates)))
        means.append(shapes[1] / rates[1])
    chances = special.softmax(logs)
    return chances, chances @ means


@pytest.fixture(scope="module")
def continued():
    model = switch_point()
    return bk.from_trace(model, pm.sample(600, model=model, **OPTIONS), seed=1)


def test_a_switch_point_with_a_missing_count_has_its_exact_posterior(continued):
    chances, mean = exact_switch_point()
    assert continued.diagnostics.ok
    assert continued.shape[1] > 600
    notes = " ".join(continued.diagnostics.notes)
    assert "sampled on" in notes
    assert "two checks could not run" in notes
    assert abs(continued["late"].mean() - mean) < 4 * continued["late"].mcse()
    result = bk.sensitivity(continued, {"Low": {"late": "Gamma(2, 3)"}}, "P(switch <= 6) >= 0.2")
    assert result.fits["Low"].method == "reweighted"
    for name, exact in {"baseline": chances, "Low": exact_switch_point(2, 3)[0]}.items():
        value, error = result.claims.loc[name, ["value", "mcse"]]
        assert abs(value - exact[:6].sum()) < 4 * error


def test_it_gets_an_automatic_verdict_a_report_and_a_file(continued, tmp_path):
    result = bk.sensitivity(continued, claim="P(early > 1.5) >= 0.9")
    assert result.verdict == "holds"
    assert result.fits["all weakened"].method == "nuts"
    assert "could not run" in bk.report(result, tmp_path / "report.md").read_text("utf-8")
    bk.save(result, tmp_path / "result.bk")
    assert bk.load(tmp_path / "result.bk").sentence == result.sentence
    with pytest.raises(bk.InputError, match="no discrete unknowns"):
        _ = continued.log_evidence


def test_a_discrete_prior_that_decides_the_claim_is_weakened():
    seen = [5, 7, 6, 4]
    with pm.Model() as model:
        pm.Binomial("seen", pm.Poisson("size", 40), 0.3, observed=seen)
    result = bk.sensitivity(model, claim="P(size > 20) >= 0.9", seed=1)
    assert result.verdict == "depends on the prior"
    sizes = np.arange(200)
    likelihood = stats.binom.pmf(np.c_[seen], sizes, 0.3).prod(0)
    for name, prior in {"baseline": stats.poisson.pmf(sizes, 40), "size: vague": 1}.items():
        posterior = likelihood * prior
        value, error = result.claims.loc[name, ["value", "mcse"]]
        assert abs(value - posterior[21:].sum() / posterior.sum()) < 4 * error
    for prior in ("Normal(20, 5)", "MvNormal([0], [[1]])"):
        with pytest.raises(bk.InputError, match=r"discrete|single number"):
            bk.from_pymc(model).with_priors(size=prior)


def test_an_operation_without_a_gradient():
    @wrap_py([pt.dscalar], [pt.dscalar])
    def doubled(x):
        return np.asarray(2 * x)

    with pm.Model() as model:
        pm.Normal("y", doubled(pm.Normal("x", 0, 1)), 1, observed=[1.0, 2.0])
    x = bk.fit(model, seed=1)["x"]
    assert abs(x.mean() - 6 / 9) < 4 * x.mcse()  # the precision is 1 + 2 * 4
