"""Values on a bound, and probabilities that the draws cannot measure."""

import re

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeskit as bk

B_IS_BEST = 0.94189  # by quadrature, under flat priors
OTHER = {"other": {"th": "Beta(2, 2)"}}


@pytest.fixture(scope="module")
def model():
    with pm.Model() as two_arms:
        th = pm.Beta("th", 1, 1, shape=2)
        pm.Binomial("y", 1000, th, observed=[40, 55])
        pm.Deterministic("loss", th.max() - th[1])
        pm.Deterministic("better", th[1] > th[0])
        pm.Deterministic("percent", pm.math.floor(100 * th[1]).astype("int64"))
        pm.Deterministic("gap", th[1] - th.mean())
    return bk.from_pymc(two_arms)


@pytest.fixture(scope="module")
def fit(model):
    return bk.fit(model, seed=1)


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ("loss <= 0", B_IS_BEST),
        ("0 >= loss", B_IS_BEST),
        ("loss = 0", B_IS_BEST),
        ("loss > 0", 1 - B_IS_BEST),
        ("loss >= 0", 1),
        ("loss < 0", 0),
        ("better = 1", B_IS_BEST),
        ("5 <= percent < 6", np.diff(stats.beta(56, 946).cdf([0.05, 0.06]))[0]),
    ],
)
def test_a_tie_counts_only_where_the_sign_says_so(model, event, expected):
    row = bk.sensitivity(model, OTHER, f"P({event}) >= 0.3", seed=1).claims.loc["baseline"]
    assert row["value"] == pytest.approx(expected, abs=4 * row["mcse"])


@pytest.mark.parametrize("event", ["gap = 0", "th[0] = 0.5"])
def test_a_point_of_a_continuous_quantity_is_refused(model, event):
    with pytest.raises(bk.InputError, match="0 under any continuous prior"):
        bk.sensitivity(model, OTHER, f"P({event}) >= 0.5")


def test_bayes_factors_tell_a_closed_bound_from_an_open_one(fit):
    for null in ("loss <= 0", "loss = 0"):
        test = bk.hypothesis_test(fit, null)
        assert test.bf01 == pytest.approx(B_IS_BEST / (1 - B_IS_BEST), abs=4 * test.bf01_error)
    with pytest.raises(bk.InputError, match="no measurable probability"):
        bk.hypothesis_test(fit, "loss < 0")


def test_a_sweep_counts_ties(model):
    claim = "P(loss <= 0) >= 0.8"
    result = bk.sweep(model, "Beta(a, a)", {"a": [1, 1.2]}, on="th", claim=claim, seed=1)
    row = result.table.iloc[0]
    assert row["value"] == pytest.approx(B_IS_BEST, abs=4 * row["mcse"])


def test_summaries_of_quantities_with_atoms(fit):
    loss = fit["loss"]
    assert (loss.mode(), loss.hpd(0.5)) == (0, [(0, 0)])
    assert loss.atoms == pytest.approx({0: B_IS_BEST}, abs=4 * loss.prob_mcse(above=0))
    low, high = loss.hpd(0.99)[0]
    assert (low, high) == pytest.approx((0, loss.quantile(0.99)), abs=0.002)
    assert fit["better"].hpd(0.9) == [(1, 1)]
    assert fit["percent"].mode() == 5


@pytest.mark.parametrize("event", ["loss <= 0", "better = 1"])
def test_a_claim_about_an_atom_is_reported_and_saved(model, event, tmp_path):
    result = bk.sensitivity(model, OTHER, f"P({event}) >= 0.8", seed=1)
    assert result.verdict == "holds"
    bk.report(result, tmp_path / "report.html")
    assert bk.load(bk.save(result, tmp_path / "result.nc")).claims.equals(result.claims)


@pytest.mark.parametrize(("event", "expected"), [("tau <= 0", 1), ("tau > 0", 0), ("tau < 5", 1)])
def test_a_parameter_that_an_alternative_fixes(event, expected, tmp_path):
    model = bk.hierarchical_normal([1, 2, 0], [1, 1, 1], mu="Normal(0, 5)", tau="HalfNormal(1)")
    result = bk.sensitivity(model, {"pooled": {"tau": 0}}, f"P({event}) >= 0.9", seed=1)
    assert result.claims.loc["pooled", ["value", "mcse"]].tolist() == [expected, 0]
    assert "pooled" in bk.report(result, tmp_path / "report.html").read_text("utf-8")


def test_draws_that_round_onto_the_end_of_their_range_are_no_atom():
    model, other = bk.coin_bias(5, 0, "Beta(1, 0.01)"), {"other": "Beta(2, 0.01)"}
    for event, expected in {"theta >= 1": 0, "theta < 1": 1}.items():
        claims = bk.sensitivity(model, other, f"P({event}) >= 0.5", seed=1).claims
        assert claims["value"].tolist() == [expected] * 2
        assert not claims["value_bound"].any()


def test_an_event_that_no_draw_reaches_prints_as_a_bound(model):
    result = bk.sensitivity(model, OTHER, "P(gap > 1) < 0.05", seed=1)
    assert result.verdict == "holds"
    bound = result.claims.loc["baseline", "value_bound"]
    assert bound in result.sentence
    assert bound == str(result.baseline["gap"].prob(above=1))
    assert 3 / np.prod(result.baseline.shape) < float(bound.removeprefix("at most ")) < 0.02
    assert re.fullmatch(r"at least 0\.9\d+", str(result.baseline["gap"].prob(below=1)))


def test_a_bound_settles_no_threshold_beyond_it(model):
    claim = "P(gap < 0.1) >= 0.99999999"
    result = bk.sweep(model, "Beta(a, a)", {"a": [1, 1.2]}, on="th", claim=claim, seed=1)
    assert result.sentence.endswith("is too close to call throughout.")
    assert "at least 0.99" in repr(result)


@pytest.mark.parametrize(
    ("event", "text"), [("theta > 0.5", "at least 0.999999"), ("theta < 0.5", "at most 1e-300")]
)
def test_an_exact_probability_is_not_rounded_to_a_certainty(event, text):
    model, claim = bk.coin_bias(9000, 1000), f"P({event}) >= 0.9"
    assert text in bk.sensitivity(model, {"other": "Beta(2, 2)"}, claim, method="exact").sentence
