"""Figures with a row for each prior, group or study."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeskit.claims import Claim, Estimate
from bayeskit.compare import NO_LABELS, Labels, Sensitivity, outcome
from bayeskit.decisions import (
    fitted_intervals,
    pooled_intervals,
    study_intervals,
    study_weights,
    subgroup_intervals,
)
from bayeskit.fitting import Fit
from bayeskit.formatting import rounded
from bayeskit.model import PoolingStudies
from bayeskit.numerics import Array, Indices, quietly
from bayeskit.reporting.figures import canvas, densities
from bayeskit.reporting.figures.canvas import (
    BLUE,
    GREY,
    INK,
    MARKS,
    ORANGE,
    label,
    legend,
    stacked,
    styled,
)
from bayeskit.reporting.focus import MOST_STUDIES, shown_groups, shown_studies
from bayeskit.robustness import Label

if TYPE_CHECKING:
    import pandas as pd

MOST_CURVES = 7
_MOST_PRIORS = 40
_CHARACTER = 5.2  # its width in points, in a column of text
_FARTHEST = 1e30  # a Bayes factor beyond it, or beyond its reciprocal, is drawn there


@styled
def comparison(
    result: Sensitivity,
    name: str,
    labels: Labels = NO_LABELS,
    curves: int = MOST_CURVES,
    rows: int = _MOST_PRIORS,
) -> Figure:
    """Draw a quantity under each prior, in at most ``curves`` curves and ``rows`` intervals."""
    table = result.rows_of(name).set_index("prior")
    parts: list[tuple[Any, Any, float]] = []
    if curves:
        shown = _most_different(table, curves)
        parts.append((_overlay, shown, 2.7 + 0.25 * -(-len(shown) // 3)))
    if rows:
        shown = _most_different(table, rows)
        parts.append(
            (_intervals, shown, 0.5 + canvas.rows_height(list(map(labels.prior, shown.index))))
        )
    figure, panels = stacked([inches for *_, inches in parts])
    for axes, (draw, shown, _) in zip(panels, parts, strict=True):
        draw(axes, result, name, shown, labels)
    limits = [axes.get_xlim() for axes in panels]
    for axes in panels:
        axes.set_xlim(np.min(limits), np.max(limits))
    return figure


@quietly  # a prior that is a single point leaves a width of 0
def _most_different(table: pd.DataFrame, most: int) -> pd.DataFrame:
    """Return the first row and those that differ most from it, in the table's order."""
    distance = table["shift"].abs() + np.log(table["width_ratio"]).abs()
    kept = [table.index[0], *distance.iloc[1:].fillna(0).nlargest(most - 1).index]
    return table[table.index.isin(kept)]


def _thresholds(axes: Axes, result: Sensitivity, name: str) -> None:
    marks = result.claim.marks(result.baseline.model, name) if result.claim else []
    for index, mark in enumerate(marks):
        axes.axvline(mark, color=INK, lw=1, ls=":", gid=None if index else "the claim's threshold")


def _overlay(
    axes: Axes, result: Sensitivity, name: str, table: pd.DataFrame, labels: Labels
) -> None:
    shown = {labels.prior(key): result.fits[key].best(name) for key in table.index}
    densities.overlay(axes, shown, labels[name])
    _thresholds(axes, result, name)
    legend(axes)


def _intervals(
    axes: Axes, result: Sensitivity, name: str, table: pd.DataFrame, labels: Labels
) -> None:
    claim, rows = result.claim, np.arange(len(table))
    outcomes = np.array([outcome(claim, result.estimates[p]) if claim else "" for p in table.index])
    for kind in dict.fromkeys(outcomes):
        (colour, marker), is_kind = MARKS.get(kind, (BLUE, "o")), outcomes == kind
        axes.hlines(rows[is_kind], table["lower"][is_kind], table["upper"][is_kind], color=colour)
        axes.plot(
            table["median"][is_kind],
            rows[is_kind],
            marker,
            color=colour,
            gid=kind and f"claim {kind}",
        )
    _thresholds(axes, result, name)
    canvas.rows(axes, list(map(labels.prior, table.index)))
    canvas.name_axis(axes.xaxis, labels[name], "\nmedian and 95% interval", width=44)
    if claim:
        legend(axes)


@styled
def shrinkage(fit: Fit, labels: Labels = NO_LABELS) -> Figure:
    """Draw each group's unpooled estimate beside its partially pooled one."""
    groups = shown_groups(fit)
    figure, (axes,) = stacked([canvas.rows_height(groups.index) + 0.2])
    rows = np.arange(len(groups))
    axes.hlines(rows, groups["lower"], groups["upper"], color=BLUE)
    axes.plot(groups["median"], rows, "o", color=BLUE, gid="pooled, with 95% interval")
    axes.plot(groups["estimate"], rows, "D", color=ORANGE, ms=5, gid="its own data alone")
    canvas.rows(axes, groups.index)
    canvas.name_axis(axes.xaxis, labels["theta"], width=44)
    legend(axes, columns=2)
    return figure


@styled
def against_threshold(result: Sensitivity, priors: Sequence[str], labels: Labels) -> Figure:
    """Draw the claim's value under each prior, beside the threshold that it must reach."""
    names = [labels.prior(name) for name in priors]
    figure, panels = stacked([canvas.rows_height(names) + 0.2] * len(result.parts))
    for axes, (part, estimates) in zip(panels, result.parts.items(), strict=True):
        _panel(axes, part, {name: estimates[name] for name in priors}, labels)
        canvas.rows(axes, names)
    return figure


def _panel(axes: Axes, part: Claim, estimates: Mapping[str, Estimate], labels: Labels) -> None:
    places = np.array([estimate.value for estimate in estimates.values()])
    if part.is_bayes_factor:
        places = places.clip(1 / _FARTHEST, _FARTHEST)
        axes.set_xscale("log")
    for row, (place, estimate) in enumerate(zip(places, estimates.values(), strict=True)):
        colour, marker = MARKS[outcome(part, estimate)]
        axes.plot([part.threshold, place], [row, row], color=colour, lw=1.2, alpha=0.6)
        axes.plot(place, row, marker, color=colour, ms=8, clip_on=False, zorder=3)
        text, beside = labels.value(part, estimate), axes.get_yaxis_transform()
        axes.text(1.03, row, label(text, 24, 1), color=colour, va="center", transform=beside)
    axes.axvline(part.threshold, color=INK, lw=1, ls=":")
    axes.margins(x=0.15)
    low, high = axes.get_xlim()
    if part.is_probability:
        low, high = (0.0 if low < 0.1 else low), (1.0 if high > 0.9 else high)
    held = (part.threshold, high) if part.at_least else (low, part.threshold)
    axes.axvspan(*held, color=BLUE, alpha=0.1, lw=0)
    axes.set_xlim(low, high)
    if part.is_bayes_factor:
        canvas.plain_log_ticks(axes.xaxis, most=5)
    else:
        axes.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
        if (scale := labels.scale(part)).percent:
            canvas.in_percent(axes.xaxis, "%" * (scale.unit == "%"))
    axes.set_title(f"needs {label(labels.needed(part), 36, 1)}", loc="right")
    axes.set_xlabel(label(labels.scale(part).name, 44, 3))


def effect_label(fit: Fit, studies: PoolingStudies, labels: Labels) -> Label:
    """Return the label of the pooled effect, which serves each study's effect too."""
    pooled = "ratio" if is_ratio(fit) else "mu"
    return labels[pooled] if labels.covers(pooled) else Label(studies.effect)


def is_ratio(fit: Fit) -> bool:
    return "ratio" in fit.model.variables


def interval_text(row: Array, ratio: bool, effect: Label) -> str:
    """Return "median [lower, upper]". For a ratio, ``row`` holds their logs."""
    values = effect.factor * (np.exp(row.clip(max=700)) if ratio else row)
    step = min(0.01 * effect.factor, np.ptp(values) / 5) if ratio else np.ptp(values) / 20
    middle, lower, upper = (
        f"{value:.2g}" if ratio and not 0.01 <= value < 1000 else rounded(value, step)
        for value in values
    )
    return f"{middle} [{lower}, {upper}]"


@styled
def forest(fit: Fit, labels: Labels) -> Figure:
    """Draw each study's confidence interval, then the pooled effects and that of a new study.

    With moderators, the studies are in order of the first, and each has its fitted effect too.
    """
    studies = fit.model.likelihood
    assert isinstance(studies, PoolingStudies)
    ratio, shown, effect = is_ratio(fit), shown_studies(studies), effect_label(fit, studies, labels)
    groups, weights = fit.model.variable("theta").axes["group"], study_weights(fit, studies)[shown]
    pooled, new = pooled_intervals(fit)
    summaries = subgroup_intervals(fit, studies) | {"Pooled": pooled, "A new study": new}
    rows = np.vstack([study_intervals(studies)[shown], *summaries.values()])
    inestimable, count = studies.left_out[: MOST_STUDIES - len(shown)], len(shown)
    names = [*(str(groups[study]) for study in shown), *inestimable, "", *summaries]
    places = np.r_[:count, len(names) - len(summaries) : len(names)]

    def on_axis(values: Array) -> Array:
        return np.exp(values.clip(-700, 700)) if ratio else values

    figure, (axes,) = stacked([canvas.rows_height(names)])
    middle, lower, upper = on_axis(rows).T
    axes.axvline(1 if ratio else 0, color=GREY, lw=1, zorder=0)
    for place, row in enumerate(
        fitted_intervals(fit, studies)[shown] if studies.moderators else ()
    ):
        _diamond(axes, place, on_axis(row), alpha=0.3)
    axes.hlines(places[:count], lower[:count], upper[:count], color=INK, lw=1)
    sizes = 8 + 60 * weights / weights.max(initial=0)
    axes.scatter(middle[:count], places[:count], sizes, INK, marker="s", linewidths=0, zorder=3)
    for place, row in zip(places[count:-1], rows[count:-1], strict=True):
        _diamond(axes, place, on_axis(row))
    axes.hlines(places[-1], lower[-1], upper[-1], color=ORANGE, lw=5)
    canvas.rows(axes, names)
    for name in axes.get_yticklabels()[-len(summaries) :]:
        name.set_fontweight("bold")
    if ratio:
        canvas.log_scale(axes, "x", most=6)
    some = f"\n{count} of {len(groups):,} studies, from lowest to highest"
    canvas.name_axis(axes.xaxis, effect, some * (count < len(groups)), width=40)

    texts = [interval_text(row, ratio, effect) for row in rows] + ["not estimable"] * len(
        inestimable
    )
    shares = [f"{100 * w:.{1 if weights.max() > 0.01 else 3}f}%" for w in weights]
    edge = 8 + _CHARACTER * max(15, *map(len, texts))
    _column(axes, edge, np.r_[places, count : count + len(inestimable)], "estimate [95%]", texts)
    heading, cells = "weight", shares
    for name, values in list(studies.moderators.items())[:1]:  # weights then pool to no one effect
        heading, cells = name, [x if isinstance(x := values[i], str) else f"{x:.4g}" for i in shown]
    heading, *cells = (label(text, 18, 1) for text in (heading, *cells))
    edge += 11 + _CHARACTER * max(map(len, (heading, *cells)))
    _column(axes, edge, places[:count], heading, cells)
    return figure


def _diamond(axes: Axes, place: int, row: Array, alpha: float = 1.0) -> None:
    middle, lower, upper = row
    heights = place + np.array([0, 0.38, 0, -0.38])
    axes.fill([lower, middle, upper, middle], heights, color=BLUE, alpha=alpha, lw=0)


def _column(axes: Axes, points: float, places: Indices, heading: str, texts: list[str]) -> None:
    """Write a column of text whose right edge lies ``points`` to the right of the axes."""
    for place, text in [(-1, heading), *zip(places.tolist(), texts, strict=True)]:
        axes.annotate(
            text,
            (1, place),
            (points, 0),
            xycoords=("axes fraction", "data"),
            textcoords="offset points",
            annotation_clip=False,
            ha="right",
            va="center",
            fontsize=9,
            color=GREY if place < 0 else INK,
        )
