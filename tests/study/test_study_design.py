"""A design and its earlier trials, from a study file or from Python to the report."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeskit as bk
from bayeskit.cli import main
from bayeskit.reporting.recipe import program

STUDY = """
model = "two_means"
claim = "P(difference < 0) > 0.95"
method = "exact"
seed = 1

[data]
n = [20, 40]
{outcomes}

[priors]
sigma = 88

[priors.control]
model = "hierarchical_normal"
data = {{ file = "private/earlier.csv", y = "mean", se = "se", groups = "study" }}
mu = "Normal(0, 88)"
tau = "HalfNormal(44)"

[[alternatives]]
name = "No borrowing"
control = "flat"

[design]
control = {{ from = -150, to = 50, points = 5 }}
effect = [-70, 0]
"""


def study(folder, outcomes=""):
    (folder / "private").mkdir()
    (folder / "private/earlier.csv").write_text(
        "study,mean,se\nGastr06,-51,10\n<b>,-49,7\nC,-36,5\n"
    )
    (path := folder / "plan.toml").write_text(STUDY.format(outcomes=outcomes))
    return path


def test_the_curves_of_a_normal_prior():
    """The estimate is the treatment's mean less half the control's."""
    model = bk.two_means(mean=(0, 0), n=(4, 16), sigma=2, control="Normal(0, 1)")
    drift, claim = np.array([-1, 0, 2]), "P(difference > 0) > 0.95"
    plan = bk.design(model, claim, control=drift, effect=[1, 3])
    errors, power = (table.set_index("prior") for table in (plan.errors, plan.power))
    estimate, posterior_sd = stats.norm(drift / 2, 0.5**0.5), 0.75**0.5
    edge, half = posterior_sd * stats.norm.ppf([0.95, 0.975])
    expected = [estimate.sf(edge), drift / 2, estimate.cdf(half) - estimate.cdf(-half)]
    assert_allclose(errors.loc["baseline", ["chance", "bias", "coverage"]].T, expected, atol=1e-6)
    assert_allclose(errors.loc["flat priors", "chance"], 0.05, atol=1e-6)
    assert_allclose(
        power.loc["baseline", "chance"], stats.norm.sf(edge, [1, 3], 0.5**0.5), atol=1e-6
    )
    assert "at worst 27.4%, at 2." in plan.sentence


def test_one_arm():
    plan = bk.design(bk.patty_tasting(0, 16), "P(theta > 0.5) >= 0.95", effect=[0.8])
    assert [*plan.errors["chance"].round(5), *plan.power["chance"].round(5)] == [0.03841, 0.79825]


def test_a_study_with_no_outcomes_yet(tmp_path, capsys):
    page = tmp_path / "plan.html"
    assert main(["report", str(study(tmp_path)), "-o", str(page)]) == 0
    assert "type I error" in capsys.readouterr().out
    text = page.read_text("utf-8")
    assert text.count("<img") == 2
    assert "Gastr06" in text
    assert "<td>&lt;b&gt;</td>" in text


def test_a_study_with_outcomes_survives_saving(tmp_path):
    result = bk.run_study(study(tmp_path, "mean = [-30, -80]"))
    loaded = bk.load(bk.save(result, tmp_path / "result.nc"))
    assert loaded.design.errors.equals(result.design.errors)
    text = bk.report(loaded, tmp_path / "report.md").read_text("utf-8")
    assert "the worst is 5% (No borrowing)" in text
    assert "Gastr06" in text
    assert "private" not in text
    content = json.loads(bk.report(loaded, tmp_path / "report.json").read_text("utf-8"))
    assert content["earlier_trials"]["control"]["y"] == [-51, -49, -36]
    assert content["design"]["worst"][1]["chance"] == pytest.approx(0.05)


def test_the_source_is_varied_by_name_and_automatically():
    earlier = bk.hierarchical_normal([-51, -49, -36], [10, 7, 5], "Normal(0, 88)", "HalfNormal(44)")
    model = bk.two_means(
        mean=(-30, -80), n=(20, 40), sigma=88, control=bk.historical_prior(earlier)
    )
    claim = "P(difference < 0) > 0.95"
    named = bk.sensitivity(model, {"Half": {"control_robust": 0.5}}, claim, method="exact")
    assert "robust=0.5" in named.alternatives["Half"].text
    named = named.with_design(bk.design(model, claim, control=[-90], effect=[-50]))
    exec(program(named), again := {})
    assert again["result"].claims.equals(named.claims)
    assert again["result"].design.errors.equals(named.design.errors)
    automatic = bk.sensitivity(model, method="exact")
    varied = {name for other in automatic.alternatives.values() for name in other.changed}
    assert varied >= {"control_mu", "control_tau", "control_robust"}
