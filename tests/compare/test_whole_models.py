"""A whole model as an alternative, and quantities that mostly take one value."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeskit as bk
from bayeskit.compare.movement import movement, severity

Y = np.array([0.3, -0.4, 0.9, 0.1, -0.7, 0.5, 0.2, 1.8])


def test_another_likelihood_gets_its_own_run_and_a_leave_one_out_score(tmp_path):
    model = bk.normal_normal(Y, 1, "Normal(0, 2)")
    with pm.Model() as wide:
        pm.Normal("obs", pm.Normal("theta", 0, 2), 3, observed=Y)
    others = {"Wide": wide, "Tight": model.with_priors(theta="Normal(0, 1)")}
    result = bk.sensitivity(bk.fit(model, seed=1), others, "P(theta > -1) >= 0.95")
    assert [fit.method for fit in result.fits.values()] == ["nuts", "nuts", "exact"]
    assert result.verdict == "depends on the model"
    assert list(result.loo.index) == ["baseline", "Wide"]
    for name, sd in {"baseline": 1, "Wide": 3}.items():
        variance = 1 / (1 / 4 + 7 / sd**2)
        left_out = stats.norm(variance * (Y.sum() - Y) / sd**2, (variance + sd**2) ** 0.5)
        assert result.loo.loc[name, "elpd"] == pytest.approx(left_out.logpdf(Y).sum(), abs=0.15)
    assert ".loo" in str(result)
    assert bk.load(bk.save(result, tmp_path / "both.nc")).loo.equals(result.loo)


def test_a_model_of_other_data_is_refused():
    with pytest.raises(bk.InputError, match=r"'More'.*other data"):
        bk.sensitivity(bk.coin_bias(20, 9), {"More": bk.coin_bias(20, 15)})


@pytest.mark.parametrize(("mean", "verdict"), [(-1.6, "robust"), (-0.3, "sensitive")])
def test_a_quantity_that_is_mostly_zero_still_counts(mean, verdict):
    model = bk.normal_normal([0], 100, "Normal(-1.5, 1)").with_quantities(gain="max(theta, 0)")
    before, after = (
        bk.fit(variant, "exact", 1, 20_000)
        for variant in (model, model.with_priors(theta=bk.Normal(mean, 1)))
    )
    moved = movement(before, after).loc[["gain"]]
    assert np.sign(moved["shift"].item()) == np.sign(mean + 1.5)
    assert (severity(moved).item() > 1) == (verdict == "sensitive")


def test_a_density_is_not_scored_against_a_probability(tmp_path):
    spent = np.array([0, 0, 0, 12.5, 3.1, 0, 44.0, 8.7, 0, 21.3])
    with pm.Model() as normal:
        pm.Normal("y", pm.Normal("theta", 0, 20), 15, observed=spent)
    with pm.Model() as hurdle:
        pm.HurdleLogNormal("y", 0.5, pm.Normal("theta", 0, 20), 1, observed=spent)
    result = bk.sensitivity(normal, {"Hurdle": hurdle}, "P(theta > 4) >= 0.6", seed=1)
    assert result.loo["elpd"].notna().all()
    assert result.loo.loc["Hurdle", ["elpd_diff", "dse"]].isna().all()
    assert "not comparable" in bk.report(result, tmp_path / "x.md").read_text("utf-8")
    assert result.sentence.startswith("The conclusion depends on the model.")
