"""Expressions in a PyMC model, where only draws can answer."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeskit as bk

LABELS = ["a - b", "(0, 5]", "c"]
MEANS, SD = np.array([0.0, 0.5, 4.0]), 0.5**0.5


@pytest.fixture(scope="module")
def result():
    with pm.Model(coords={"arm": LABELS}) as arms:
        b = pm.Normal("b", 0, 1, dims="arm")
        pm.Normal("y", b, 1, observed=2 * MEANS)
        pm.Deterministic("1|g", b[0] + 1)
        pm.Deterministic("not sold", b[1])
        pm.Deterministic("rate", pm.math.sigmoid(b[1]))
    model = bk.from_pymc(arms).with_quantities(loss="max(b) - b", total="sum(exp(b))")
    return bk.sensitivity(model, {"wide": {"b": "Normal(0, 1.1)"}}, seed=1)


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        ("P(b[(0, 5]] > b[a - b])", stats.norm.cdf(0.5)),
        ("P(`1|g` > 1 and b[(0, 5]] < 0.5)", 0.25),
        ("P(1|g > 1)", 0.5),
        ("P(not sold > 0)", stats.norm.cdf(0.5 / SD)),
        ("E(mean(b))", 1.5),
        ("E(total)", np.exp(MEANS + 0.25).sum()),
        ("E(1 / rate)", 1 + np.exp(-0.25)),
        ("E(loss[a - b])", 4),
    ],
)
def test_claims_agree_with_closed_forms(result, subject, expected):
    row = result.with_claim(f"{subject} > 0.1").claims.loc["baseline"]
    assert row["value"] == pytest.approx(expected, abs=4 * row["mcse"])
    assert 0 < row["mcse"] < 0.03 * max(expected, 1)


def test_a_loss_that_the_draws_hardly_show_is_not_taken_for_zero(result):
    assert result.with_claim("E(max(b[a - b] - b[c] - 1, 0)) < 1e-9").verdict == "too close to call"
    assert result.with_claim("E(loss[c]) < 0.1").verdict == "holds"


def test_what_does_not_exist_is_refused(result):
    assert np.isnan(result.baseline["b[a - b] / b[c]"].mean())
    with pytest.raises(bk.InputError, match=r"undefined in \d+% of the draws"):
        result.baseline["sqrt(b[a - b])"]
    with pytest.raises(bk.InputError, match="is an array"):
        result.baseline["exp(b)"]


def test_a_bayes_factor_simulates_the_prior_of_an_expression(result):
    test, chance = bk.hypothesis_test(result.baseline, "b[(0, 5]] < b[a - b]"), stats.norm.cdf(0.5)
    assert test.bf10 == pytest.approx(chance / (1 - chance), abs=4 * test.bf10_error)


def test_a_sweep_reweights_for_a_mean_and_for_joined_claims(result):
    claim = "E(b[c] - b[a - b]) > 3 and P(b[c] > b[a - b]) > 0.5"
    model = result.baseline.model
    sweep = bk.sweep(model, "Normal(0, s)", {"s": [0.7, 0.9]}, on="b", claim=claim, seed=1)
    # The mean is 8 s² / (1 + s²).
    assert sweep.tipping_points == pytest.approx([0.6**0.5], abs=4 * sweep.tipping_errors[0])


def test_a_potential_behind_an_expression_is_not_overlooked():
    with pm.Model() as pulled:
        a, b = pm.Normal("a"), pm.Normal("b")
        pm.Normal("y", pm.math.stack([a, b]), 1, observed=[0.0, 0.0])
        pm.Potential("pull", -((a - 3) ** 2) * 5)
    model, other = bk.from_pymc(pulled, {"pull": "prior"}), {"wide": {"b": "Normal(0, 2)"}}
    claim = "P(exp(a) > 1) > 0.9"
    assert bk.sensitivity(model, other, claim, seed=1).verdict == "depends on the prior"
    with pytest.raises(bk.InputError, match="pull"):
        bk.sensitivity(model, other, "P(b < 5) > 0.9", seed=1).with_claim(claim)


def test_joined_claims_are_reported_and_saved(result, tmp_path):
    joined = result.with_claim("P(b[c] > 2 * b[a - b] or `1|g` < 0) > 0.9 and E(1/rate) > 1")
    assert joined.verdict == "holds"
    assert "total stands for sum(exp(b))" in bk.report(joined, tmp_path / "a.html").read_text(
        "utf-8"
    )
    loaded = bk.load(bk.save(joined, tmp_path / "result.nc"))
    assert loaded.claims.equals(joined.claims)
    assert loaded.baseline["loss[a - b]"].mean() == joined.baseline["loss[a - b]"].mean()
