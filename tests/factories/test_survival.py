"""Proportional hazards in two arms, against Cox's model written out with loops."""

from pathlib import Path

import docx
import numpy as np
import pandas as pd
import pytest
from oracles import assert_mean, sampled
from scipy import optimize, stats

import bayeskit as bk
from bayeskit.numerics import PrecisePoint

GEHAN = pd.read_csv(Path(__file__).parents[2] / "models" / "leukaemia.csv")
COLUMNS = GEHAN["weeks"], GEHAN["relapsed"], GEHAN["treatment"]


def partial_likelihood(theta, time, event, treated):
    """Its log, with Efron's rule for ties."""
    hazards, total = np.exp(theta * treated), 0.0
    for moment in set(time[event]):
        tied = event & (time == moment)
        for gone in np.arange(tied.sum()) / tied.sum():
            total -= np.log(hazards[time >= moment].sum() - gone * hazards[tied].sum())
        total += theta * treated[tied].sum()
    return total


def trial(seed, size, shapes=(1.4, 1.4), ratio=0.7, decimals=3):
    rng = np.random.default_rng(seed)
    treated = rng.random(size) < 0.5
    shape = np.where(treated, shapes[1], shapes[0])
    times = (rng.exponential(size=size) / np.where(treated, ratio, 1)) ** (1 / shape)
    limits = rng.uniform(0.3, 3, size)
    return np.minimum(times, limits).round(decimals), times < limits, treated


def test_gehans_trial_agrees_with_cox():
    model = bk.survival(*COLUMNS)
    assert model.likelihood.risks.contests.estimate() == pytest.approx(-1.572, abs=5e-4)
    theta = bk.fit(model, method="exact")["theta"]
    assert abs(theta.median() + 1.572) < 0.25 * 0.412
    assert theta.sd() == pytest.approx(0.412, rel=0.05)


@pytest.mark.parametrize("decimals", [1, 6])
def test_the_likelihood_is_coxs(decimals):
    data, thetas = trial(0, 300, decimals=decimals), np.array([-6, -1, 0, 0.5, 4])
    ours = bk.survival(*data).log_likelihood({"theta": PrecisePoint.at(thetas)})
    theirs = [partial_likelihood(theta, *data) for theta in thetas]
    assert np.diff(ours) == pytest.approx(np.diff(theirs), abs=1e-7)


def test_nuts_and_the_ratio():
    data, grid = trial(1, 60), np.linspace(-3, 3, 121)
    weights = np.exp([partial_likelihood(theta, *data) for theta in grid]) * stats.norm.pdf(grid)
    fit = sampled(bk.survival(*data, prior="Normal(0, 1)"))
    assert_mean(fit, "ratio", np.average(np.exp(grid), weights=weights))


def test_a_large_trial_recovers_its_hazard_ratio():
    theta = bk.fit(bk.survival(*trial(2, 200_000)), seed=1)["theta"]
    assert abs(theta.mean() - np.log(0.7)) < 4 * theta.sd() < 0.03


def test_the_curves_are_kaplan_and_meiers():
    risks = bk.survival(*COLUMNS).likelihood.risks
    for curve, arm in zip(risks.kaplan_meier(), ["placebo", "6-MP"], strict=True):
        rows = GEHAN[GEHAN["treatment"] == arm]
        data = stats.CensoredData.right_censored(rows["weeks"], rows["relapsed"] == 0)
        assert curve == pytest.approx(stats.ecdf(data).sf.evaluate(risks.times))


def test_the_fitted_curves_follow_the_true_ones():
    risks = bk.survival(*trial(3, 40_000)).likelihood.risks
    true = np.exp(-np.outer([1, 0.7], risks.times**1.4))
    assert np.abs(risks.fitted(np.log(0.7)) - true).max() < 0.015


def test_the_test_for_a_drift_has_its_level():
    p_values = [
        bk.survival(*trial(seed, 200, decimals=2)).likelihood.risks.contests.trend_p_value()
        for seed in range(400)
    ]
    assert stats.kstest(p_values, "uniform").pvalue > 1e-3


def test_the_report_says_when_hazards_cross(tmp_path):
    time, event, treated = trial(4, 500, shapes=(1.6, 0.8), ratio=1)
    result = bk.sensitivity(bk.survival(time, event, treated), claim="P(ratio < 1) >= 0.9", seed=1)
    [note] = result.notes
    assert note.startswith("The hazards are not proportional")
    change, *_ = result.baseline.model.likelihood.risks.contests.likeliest_change()
    early = optimize.minimize_scalar(
        lambda theta: -partial_likelihood(theta, time, event & (time <= change), treated)
    )
    assert f"about {np.exp(early.x):.2g} up to" in note
    assert "changes direction" in note
    page = bk.report(result, tmp_path / "x.html").read_text("utf-8")
    assert note in page
    assert "Kaplan-Meier" in page
    paper = docx.Document(bk.report(result, tmp_path / "x.docx"))
    assert any(note in paragraph.text for paragraph in paper.paragraphs)
    assert bk.survival(*COLUMNS).notes == []


def test_an_arm_without_events_needs_a_proper_prior():
    data = [1, 2, 3, 4, 5, 6], [1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]
    with pytest.raises(bk.InputError, match="improper"):
        bk.fit(bk.survival(*data))
    assert bk.fit(bk.survival(*data, prior="Normal(0, 2)"), method="exact")["ratio"].median() < 1


def test_the_ratios_mean_needs_two_events_among_the_controls():
    times, arm = [1, 2, 3, 4, 5, 6], [1, 0, 1, 0, 1, 0]
    for events, exists in [([1, 1, 1, 0, 0, 0], False), ([1, 1, 1, 1, 0, 0], True)]:
        ratio = bk.fit(bk.survival(times, events, arm), method="exact")["ratio"]
        assert np.isfinite(ratio.mean()) == exists


def test_every_coding_gives_one_likelihood():
    time, event, arm = COLUMNS
    is_drug = arm == "6-MP"
    models = [
        bk.survival(time, event + 1, is_drug.astype(float).to_numpy(), event_value=2),
        bk.survival(time, event.map({1: "dead", 0: "alive"}), arm, event_value="dead"),
        bk.survival(time, (1 - event).rename("censored"), arm, event_value=0),
        bk.survival(time, np.where(event, 9, time % 2), arm, event_value=9, censored_values=[0, 1]),
        bk.survival(time[2:], event[2:] + 1, arm[2:], event_value=2).update(
            time=time[:2], event=event[:2] + 1, arm=arm[:2]
        ),
        bk.survival(time[4:], event[4:] + 1, arm[4:], event_value=2)
        .update(time=time[:3], event=[2] * 3, arm=arm[:3])
        .update(time=time[3:4], event=[1], arm=arm[3:4]),
        bk.survival(time, event == 1, (~is_drug).astype(int).rename("placebo")),
        bk.survival(time, event, is_drug.map({True: "A", False: "B"}), control="B"),
        bk.survival(*(x[::2] for x in COLUMNS)).update(
            time=time[1::2], event=event[1::2], arm=arm[1::2]
        ),
    ]
    for model in models:
        assert model.likelihood.risks.contests.estimate() == pytest.approx(-1.572, abs=5e-4)


@pytest.mark.parametrize("codes", [{}, {"censored_values": [1, 2]}])
def test_a_loaded_model_reads_more_data_by_its_codes(tmp_path, codes):
    time, event, arm = COLUMNS
    model = bk.survival(time[2:], 1 - event[2:], arm[2:], event_value=0, **codes)
    bk.save(bk.fit(model, method="exact"), tmp_path / "fit.nc")
    whole = bk.load(tmp_path / "fit.nc").model.update(time=time[:2], event=[0, 0], arm=arm[:2])
    assert whole.likelihood.risks.contests.estimate() == pytest.approx(-1.572, abs=5e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"time": [1, -2, 3, 4]}, r"time\[1\]=-2"),
        ({"time": [1, 2, np.nan, 4]}, r"time\[2\]"),
        ({"event": [1, 2, 2, 1]}, "event_value = 2"),
        ({"event": [0, 1, 2, 1], "event_value": 1}, "censored_values"),
        ({"event": pd.Series([1, 0, 0, 1], name="Censored")}, "event_value = 0"),
        ({"event": [1, 2, 2, 1], "event_value": 3}, "event_value"),
        ({"event": [0, 0, 0, 0]}, "No event"),
        ({"arm": list("ABAB")}, "Say which is the control"),
        ({"arm": list("ABCB"), "control": "A"}, "needs two values"),
        ({"arm": list("ABAB"), "control": "C"}, "'C'"),
        ({"arm": [0, 1, 0]}, "same length"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(bk.InputError, match=message):
        bk.survival(**{"time": [1, 2, 3, 4], "event": [1, 1, 0, 1], "arm": [0, 1, 0, 1]} | change)


def test_a_ratio_of_one_is_the_same_null_as_a_log_of_zero():
    fit = bk.fit(bk.survival(*COLUMNS, prior="Normal(0, 1)"), method="exact")
    first, second = (bk.hypothesis_test(fit, null).bf10 for null in ("ratio = 1", "theta = 0"))
    assert first == pytest.approx(second)
