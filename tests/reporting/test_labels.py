"""Every sentence of a report is in the reader's words, and the terminal's in the model's."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import bayeskit as bk

SHARE = {"theta": {"name": "share of users", "percent": True}}


def written(result, folder, labels=None):
    return bk.report(result, folder / "report.md", labels=labels).read_text("utf-8")


def section(text, heading):
    """Its lead, and the rest."""
    _, lead, rest = re.search(f"## \\d+. {heading}.*?(?=\n## )", text, re.DOTALL)[0].split(
        "\n\n", 2
    )
    return lead, rest


@pytest.fixture(scope="module")
def drugs():
    model, claim = bk.drug_testing(15, 100, "Beta(3.4, 23)"), "P(theta < 0.25) >= 0.95"
    result = bk.sensitivity(model, {"Worried": "Beta(12, 18)"}, claim, method="exact")
    for swept_claim in (claim, "E(theta) < 0.2", None):
        over = {"n": [1, 10, 100]}
        sweep = bk.sweep(model, "Beta(0.4*n, 0.6*n)", over, claim=swept_claim, method="exact")
        result = result.with_sweep(sweep)
    return result


def test_the_verdict_sweeps_and_bounds(drugs, tmp_path):
    text = written(drugs, tmp_path, SHARE)
    leads = re.findall(r"## \d+\. (?:Results|How far|What if).*\n\n(.*)", text)
    assert "theta" not in " ".join(leads)
    verdict, stated, other, medians, bounds = leads
    assert f"but not under Worried ({stats.beta.cdf(0.25, 27, 103):.1%})." in verdict
    assert "on the share of users and n from 1 to 100, the claim holds below n = " in stated
    assert "the claim “the expected value of the share of users is below 20%” holds" in other
    low, high = map(float, re.search(r"users runs from (\S+)% to (\S+)%", medians).groups())
    assert [low, high] == pytest.approx(100 * stats.beta.median([15.4, 55], [85.6, 145]), abs=0.01)
    assert f"below 25% can move from {stats.beta.cdf(0.25, 18.4, 108):.2%} to" in bounds
    assert "the claim P(theta < 0.25) >= 0.95 holds below" in drugs.sweeps[0].sentence


def test_a_bayes_factors_scan_and_a_gap(tmp_path):
    model = bk.normal_normal(mean=0.6, n=20, sigma=1, prior="Normal(0, 100)")
    result = bk.sensitivity(model, claim="BF01(theta = 0) >= 3", method="exact")
    result = replace(result, findings=replace(result.findings, gaps={"theta": "it is fixed"}))
    text = written(result, tmp_path, {"theta": {"name": "gain", "unit": "kg"}})
    first = text.partition("\n## ")[0]
    assert "The prior on the gain could not be varied" in first
    assert "As the prior on the gain widens" in first
    assert "theta" not in first + section(text, "Results")[0]


def test_a_meta_analysis_of_risk_differences_in_points(tmp_path):
    model = bk.meta_analysis(([20, 30, 25], [10, 22, 12]), ([100] * 3, [100] * 3), "RD", tau=0.05)
    fit = bk.fit(model, method="exact")
    labels = {"mu": {"name": "change in risk", "unit": "points", "percent": True}}
    lead, _ = section(written(fit, tmp_path, labels), "The studies")
    median = re.search(r"pooled change in risk \(points\) is (\S+) ", lead)[1]
    assert float(median) == pytest.approx(100 * fit["mu"].median(), abs=0.5)


def test_an_incomplete_report_says_so_first(drugs, tmp_path):
    kept = {key: {"baseline": getattr(drugs, key)["baseline"]} for key in ("fits", "estimates")}
    result = replace(drugs, **kept, failures={"Worried": "It diverged."}, sweeps=(), memo={})
    first = written(result, tmp_path).partition("\n## ")[0]
    assert "so there is no verdict" in first
    assert "No fit could be made under Worried. See section" in first


def test_the_referee_sees_what_each_prior_expects(drugs, tmp_path):
    _, rest = section(written(drugs, tmp_path), "What does the prior expect")
    for name, shapes in [("baseline", (3.4, 23)), ("Worried", (12, 18))]:
        right = stats.betabinom(100, *shapes)
        median = float(re.search(rf"positives \| {name} \| 15 \| (\d+) ", rest)[1])
        assert median == pytest.approx(right.median(), abs=1 + 4 * 1.25 * right.std() / 500**0.5)


def test_the_chance_of_being_best_is_a_percentage(tmp_path):
    model = bk.ab_test(arm=["A", "B", "C"], outcome=[40, 55, 49], trials=[1000] * 3, control="A")
    lead, _ = section(written(bk.fit(model, method="exact", seed=1), tmp_path), "Which arm")
    chance = float(re.search(r"choosing B .* being best is (\S+)%", lead)[1]) / 100
    assert chance == pytest.approx(0.70626, abs=4 * (0.7 * 0.3 / 4000) ** 0.5)


def test_a_design_gives_its_power_and_its_program(tmp_path):
    plan = bk.design(
        bk.proportion(0, 40), "P(theta > 0.5) >= 0.95", effect=np.linspace(0.5, 0.9, 9)
    )
    text = written(plan, tmp_path, SHARE)
    least = next(k for k in range(41) if stats.beta.sf(0.5, k + 1, 41 - k) >= 0.95)
    assert (
        f"truly 70%, the chance of making the claim is {stats.binom.sf(least - 1, 40, 0.7):.1%}"
        in text
    )
    exec(re.search("```python\n(.*?)\n```", text, re.DOTALL)[1], again := {})
    assert again["design"].power.equals(plan.power)


DEATHS = {"arm": ["Obs", "Lev", "Both"], "outcome": [168, 161, 123], "trials": [315, 310, 304]}


def test_the_best_arm_can_be_the_one_with_the_fewest_deaths(tmp_path):
    model = bk.ab_test(**DEATHS, control="Obs", best="lowest")
    fit = bk.load(bk.save(bk.fit(model, seed=1), tmp_path / "fit.nc"))
    assert fit.model == model != bk.ab_test(**DEATHS, control="Obs")
    lead, _ = section(written(fit, tmp_path), "Which arm")
    assert "The lowest rate is taken to be the best" in lead
    assert "choosing Both" in lead
    # The last arm is all but surely the lowest, so the control loses the gap between their means.
    assert fit["loss[Obs]"].mean() == pytest.approx(169 / 317 - 124 / 306, abs=0.005)
    by_pymc = model.to_pymc()
    loss = by_pymc["loss"].eval({by_pymc["theta"]: [0.5, 0.2, 0.3]}, mode="FAST_COMPILE")
    assert loss == pytest.approx([0.3, 0, 0.1])
    assert model.update(arm=["Obs"], outcome=[1]).data["best"] == "lowest"
    with pytest.raises(bk.InputError, match="Did you mean 'lowest'"):
        bk.ab_test(**DEATHS, best="lower")


def test_the_first_screen_has_the_rate_of_the_arm_in_the_claim(tmp_path):
    model = bk.ab_test(**DEATHS, control="Obs")
    claim = "P(lift[Lev] < 0) >= 0.9"
    result = bk.sensitivity(model, {"Other": "Beta(5, 5)"}, claim, method="exact", seed=1)
    text = written(result, tmp_path, {"lift": "change", "theta": "death rate"})
    assert "death rate for Lev" in text.partition("\n## ")[0]
