"""The map of normal priors, and what a report says of the three views."""

import json
import re
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from matplotlib.contour import ContourSet
from matplotlib.text import Annotation, Text
from scipy import stats

import bayeskit as bk
from bayeskit.compare import Labels

SE = 0.16
HAZARD = {"ratio": "hazard ratio"}
GREAT = bk.two_proportions((23, 13), (148, 163))


def trial(ratio):
    ends = ratio * np.exp(SE * stats.norm.ppf([0.025, 0.975]))
    return bk.published_estimate(ratio, interval=tuple(ends), ratio=True)


def chance_of_benefit(ratio, centre, sd):
    """Return P(ratio < 1) under a normal prior on its log."""
    precision = SE**-2 + sd**-2
    mean = (np.log(ratio) / SE**2 + np.log(centre) / sd**2) / precision
    return stats.norm.cdf(-mean * np.sqrt(precision))


def analysed(model, claim="P(ratio < 1) >= 0.95", **options):
    return bk.sensitivity(model, claim=claim, method="exact", seed=1, **options)


def written(result, folder, labels=None):
    return bk.report(result, folder / "report.md", labels=labels).read_text("utf-8")


def first_figure(text, folder):
    return (folder / re.search(r"\]\((.*svg)\)", text)[1]).read_text("utf-8")


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


@pytest.fixture(scope="module")
def borderline():
    return analysed(trial(0.75), plausible=0.6)


def test_the_line_is_where_the_claim_tips(borderline):
    axes = bk.plot(borderline.map).axes[0]
    line = [each for each in axes.collections if isinstance(each, ContourSet)][-1]
    centres, sds = line.get_paths()[0].vertices.T
    assert len(centres) > 20
    assert chance_of_benefit(0.75, centres, sds) == pytest.approx(0.95, abs=0.002)
    assert {"claim holds", "claim fails", "contradicted by data"} < set(legend(axes))


@pytest.mark.parametrize("claim", ["P(ratio < 1) >= 0.95", "P(ratio > 1) < 0.05"])
def test_each_side_is_named_and_tinted_as_its_key(borderline, claim):
    axes = bk.plot(borderline.with_claim(claim).map).axes[0]
    places = {text.get_text(): text.xy for text in axes.texts}
    keys = {patch.get_label(): patch.get_facecolor() for patch in axes.patches}
    tints = axes.collections[0]
    for name, holds in [("claim holds", True), ("claim fails", False)]:
        assert (chance_of_benefit(0.75, *places[name]) > 0.95) == holds
        [side] = np.flatnonzero([path.contains_point(places[name]) for path in tints.get_paths()])
        assert tuple(tints.get_facecolor()[side]) == keys[name]


def test_the_axes_are_in_the_effects_units(borderline):
    axes = bk.plot(borderline.map, labels=HAZARD).axes[0]
    assert (axes.get_xscale(), axes.get_xlabel()) == ("log", "prior centre: hazard ratio")
    assert len(axes.get_yticks()) > 3
    for sd, tick in zip(axes.get_yticks(), axes.get_yticklabels(), strict=True):
        ends = list(map(float, tick.get_text().split(" to ")))
        assert ends == pytest.approx(stats.lognorm(sd).interval(0.95), rel=0.04)
    marks = {line.get_label(): line.get_xydata() for line in axes.lines}
    assert marks["ratio: skeptic"][0] == pytest.approx([1, -np.log(0.6) / 1.645], abs=0.001)


def test_names_hide_neither_each_other_nor_leave_the_axes():
    priors = {f"Expert {k}": {"ratio": bk.LogNormal(0.01 * k, 0.3)} for k in range(4)}
    priors["Far away"] = {"ratio": "LogNormal(9, 0.3)"}
    figure = bk.plot(analysed(trial(0.75), priors=priors, plausible=0.6).map)
    figure.draw_without_rendering()
    axes = figure.axes[0]
    texts = [text for text in axes.texts if isinstance(text, Annotation)]
    assert {*priors, "skeptic", "enthusiast", "pessimist"} < {text.get_text() for text in texts}
    boxes = [Text.get_window_extent(text) for text in texts]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(axes.bbox.count_contains(box.corners()) == 4 for box in boxes)
    [far] = [line for line in axes.lines if line.get_label() == "Far away"]
    assert (far.get_marker(), far.get_xdata()[0]) == (">", axes.get_xlim()[1])


def test_what_the_draws_cannot_answer_is_blank(borderline):
    table = borderline.map.table
    unanswered = table.assign(value=table["value"].mask(table["centre"] > 1.2))
    axes = bk.plot(replace(borderline.map, table=unanswered)).axes[0]
    assert "too few draws to tell" in legend(axes)
    drawn = np.vstack([path.vertices for each in axes.collections for path in each.get_paths()])
    assert 1.1 < drawn[:, 0].max() <= 1.2


def test_the_map_of_an_interval_shows_both_its_ends():
    result = analysed(trial(1.02), "P(0.65 < ratio < 1.6) >= 0.95")
    low, high = bk.plot(result.map).axes[0].get_xlim()
    centres = [result.map.marks[name][0] for name in result.fits if "pessimist" in name]
    assert low < min(centres) < 0.65 < 1.6 < max(centres) < high


def test_the_first_page_gives_the_stated_prior_and_then_who_disagrees(borderline, tmp_path):
    text = written(borderline, tmp_path, HAZARD)
    first, sd = text.partition("\n## ")[0], -np.log(0.6) / stats.norm.ppf(0.95)
    stated, doubted = chance_of_benefit(0.75, 1, 1e9), chance_of_benefit(0.75, 1, sd)
    assert f"is {stated:.1%}, so the claim holds. Under “skeptic” it is {doubted:.1%}" in first
    assert "not established, which does not show that it is false" in first
    low, high = stats.lognorm(sd).interval(0.95)
    assert f"centred on 1, with 95% from {low:.2f} to {high:.2f}: LogNormal(0, {sd:.3f})" in first
    assert "prior centre: hazard ratio" in first_figure(text, tmp_path)
    assert "The data set the scale" not in text
    assert "the claim's outcome differs under “skeptic”" in text.partition("Does a nudge")[2]


def test_a_refuted_claim_and_a_scale_from_the_data(tmp_path):
    first = written(analysed(trial(2)), tmp_path).partition("\n## ")[0]
    assert "The opposite is established under every one." in first
    assert "The data set the scale" in first


def test_a_view_is_worded_in_percent(tmp_path):
    result = analysed(bk.proportion(28, 100), "P(theta > 0.2) >= 0.95", null=0.2, plausible=0.3)
    text = written(result, tmp_path, {"theta": {"name": "response rate", "percent": True}})
    assert "Expects 30%, with a 15% chance" in text
    assert "That is the response rate centred on 20%, with 95% from 12% to 32%." in text


def test_priors_that_decide_from_off_the_map_are_drawn_instead(tmp_path):
    alike = {"Alike": {"control": "Beta(24, 176)", "treatment": "Beta(24, 176)"}}
    result = analysed(GREAT, "P(odds_ratio < 1) >= 0.95", priors=alike)
    text = written(result, tmp_path)
    assert result.verdict == "depends on the prior"
    assert "Alike" in first_figure(text, tmp_path)
    assert "every bell-shaped prior" in text.partition("Results under each prior")[2]


def test_the_ranking_names_the_prior_that_decides_when_none_does_alone(tmp_path):
    priors = {
        "Alike": {"control": "Beta(24, 176)", "treatment": "Beta(24, 176)"},
        "Control": {"control": "jeffreys"},
        "Treatment": {"treatment": "jeffreys"},
    }
    text = written(analysed(GREAT, "P(odds_ratio < 1) >= 0.95", priors=priors), tmp_path)
    lead = text.partition("Which prior matters most?\n\n")[2].partition("\n")[0]
    assert lead.endswith("overturns the claim. Its outcome differs under “Alike”.")


@pytest.mark.parametrize(
    ("name", "in_full", "short"),
    [
        ("lift[B]: skeptic", "skeptic about the uplift for B", "skeptic"),
        (
            "lift[B]: pessimist of above -0.02",
            "pessimist about the uplift for B being above -2%",
            "pessimist (above -2%)",
        ),
        ("lift[B]: vague", "uplift for B: vague", "uplift for B: vague"),
        ("skeptic of above all", "skeptic of above all", "skeptic of above all"),
    ],
)
def test_the_name_of_a_view(name, in_full, short):
    labels = Labels.of({"lift": {"name": "uplift", "percent": True}}, None)
    assert (labels.prior(name), labels.about("lift[B]").prior(name)) == (in_full, short)


def test_a_view_is_told_from_a_users_prior_of_the_same_name(tmp_path):
    result = analysed(trial(0.75), priors={"Skeptic": "Normal(0, 0.1)"}, plausible=0.6)
    assert "| skeptic about the hazard ratio |" in written(result, tmp_path, HAZARD)


def test_json_holds_the_views_the_skeptic_and_the_map(borderline, tmp_path):
    content = json.loads(bk.report(borderline, tmp_path / "report.json").read_text("utf-8"))
    assert (content["plausible"], content["null"]) == (0.6, None)
    hopeful, skeptic = content["views"]["ratio: enthusiast"], content["skeptic"]
    assert hopeful["centre"] == pytest.approx(0.6, abs=0.001)
    right = stats.lognorm(hopeful["sd"], scale=hopeful["centre"])
    assert right.sf(1) == pytest.approx(0.15, abs=0.001)
    assert hopeful["interval"] == pytest.approx(right.interval(0.95))
    assert (skeptic["replaces"], skeptic["contradicted"]) == (True, False)
    assert chance_of_benefit(0.75, 1, skeptic["sd"]) == pytest.approx(0.95, abs=1e-4)
    for row in content["map"]["table"][::50]:
        right = chance_of_benefit(0.75, row["centre"], row["prior_sd"])
        assert row["value"] == pytest.approx(right, abs=1e-4)


@pytest.mark.parametrize(
    "analyse",
    [
        lambda: analysed(bk.proportion(28, 99), "P(theta > 0.2) > 0.9", null=0.2, plausible=0.3),
        lambda: analysed(trial(0.75), plausible={"ratio": 0.6}).with_claim("P(theta < 0) > 0.9"),
        lambda: analysed(trial(0.75), priors={"Doubt": {"ratio": "Gamma(30, 30)"}}, plausible=0.6),
        lambda: analysed(
            GREAT.with_priors(odds_ratio="LogNormal(0, 0.5)"),
            priors={"Firm": {"odds_ratio": "LogNormal(0, 0.1)"}, "Arm": {"control": "Beta(2, 8)"}},
            claim="P(odds_ratio < 1) >= 0.9",
        ),
    ],
)
def test_the_program_gives_the_same_claims(analyse, tmp_path):
    result = analyse()
    text = written(result, tmp_path)
    exec(re.search("```python\n(.*?)\n```", text, re.DOTALL)[1], again := {})
    assert again["result"].claims["value"].to_dict() == pytest.approx(
        result.claims["value"].to_dict()
    )
    assert "belief" not in text


def test_a_prior_on_a_derived_quantity_is_drawn_as_its_prior():
    fit = bk.fit(GREAT.with_priors(odds_ratio="LogNormal(0, 0.5)"), method="exact", seed=1)
    x, y = bk.plot(fit, "odds_ratio").axes[0].lines[0].get_data()
    assert y == pytest.approx(stats.lognorm(0.5).pdf(x))
    assert legend(bk.plot(fit, "control").axes[0])[0] == "prior (before that on odds_ratio)"


def test_the_prior_that_a_derived_one_gives_a_parameter_is_drawn():
    fit = bk.fit(trial(0.75).with_priors(ratio="Gamma(30, 30)"), method="exact", seed=1)
    x, y = bk.plot(fit, "theta").axes[0].lines[0].get_data()
    assert y == pytest.approx(stats.gamma(30, scale=1 / 30).pdf(np.exp(x)) * np.exp(x), rel=1e-3)


@pytest.mark.parametrize("name", ["format_1_two_proportions", "format_2_meta_or"])
def test_a_result_from_an_earlier_release_is_reported(name, tmp_path):
    result = bk.load(Path(__file__).parents[1] / "storage" / "data" / f"{name}.nc")
    text = written(result, tmp_path)
    assert getattr(result, "headline", "Only one prior") in text
    assert json.loads(bk.report(result, tmp_path / "report.json").read_text("utf-8"))["table"]


def test_a_skeptic_of_a_rate_is_centred_on_the_threshold_as_written(tmp_path):
    result = analysed(bk.proportion(3, 100_000), "P(theta < 0.0001) >= 0.95")
    assert "a skeptic centred on 0.01% would" in written(result, tmp_path)


@pytest.mark.parametrize("claim", [None, "BF10(theta = 0.5) >= 3", "E(theta) > 0"])
def test_a_sweep_of_two_axes_has_labelled_contours(claim):
    over = {"a": np.linspace(1, 5, 9), "b": np.geomspace(1, 20, 9)}
    sweep = bk.sweep(bk.patty_tasting(13, 16), "Beta(a, b)", over, claim=claim, method="exact")
    numbers = [text for text in bk.plot(sweep).axes[0].texts if text.get_text()[0].isdigit()]
    assert len(numbers) > 1
    for text in numbers:
        a, b = text.xy
        right = {
            None: stats.beta.median(a + 13, b + 3),
            "BF10(theta = 0.5) >= 3": stats.betabinom.pmf(13, 16, a, b)
            / stats.binom.pmf(13, 16, 0.5),
            "E(theta) > 0": (a + 13) / (a + b + 16),
        }[claim]
        number, percent, _ = text.get_text().partition("%")
        assert float(number) / (100 if percent else 1) == pytest.approx(right, rel=0.1)


def test_the_short_table_says_where_a_prior_fixes_the_quantity(tmp_path):
    model = bk.hierarchical_normal([28, 8, -3, 7], 10, "Normal(0, 10)", "HalfNormal(5)")
    result = analysed(model, "P(tau < 5) >= 0.5", priors={"Pooled": {"tau": 0}})
    assert result.summary().loc["Pooled", ["median", "lower", "upper"]].tolist() == [0, 0, 0]
    assert "| Pooled | tau = 0 | fixed at 0 |" in written(result, tmp_path)
