"""A claim along one number: a prior's parameter, a share of the prior, or a true effect."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeskit.compare import NO_LABELS, Labels, role_of_axis
from bayeskit.planning import Design
from bayeskit.reporting.figures import canvas, maps
from bayeskit.reporting.figures.canvas import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    VERMILION,
    in_percent,
    label,
    legend,
    name_axis,
    stacked,
    styled,
)
from bayeskit.robustness import BASELINE, Bounds, Label, Sweep

if TYPE_CHECKING:
    import pandas as pd

_TOO_CLOSE = "too close to call"
MOST_DESIGNS = 1 + len(COLOURS)
_DASHES = ("--", "-.", ":")


def sweep(result: Sweep, labels: Labels = NO_LABELS) -> Figure:
    """Draw curves for a sweep of one axis, or a map with the claim's boundary for two."""
    if maps.is_map(result):
        return maps.prior_map(result, labels)
    moving = _moving(result)
    if len(moving) == 2:
        return _map(result, labels)
    return _curves(result, (moving or result.axes)[0], labels)


def _moving(result: Sweep) -> list[str]:
    """Return the sweep's axes that take more than one value."""
    return [axis for axis in result.axes if result.table[axis].nunique() > 1]


def shows_evidence(result: Sweep) -> bool:
    """Return whether the figure has a panel for the marginal likelihood.

    A map has no room for it, and the curve of a Bayes factor would say the same.
    """
    wanted = len(_moving(result)) < 2 and not (result.claim and result.claim.is_bayes_factor)
    return wanted and bool(result.table["log_evidence_ratio"].notna().any())


def _geometric(values: Any) -> bool:
    """Return whether the values are spaced more evenly on a log scale."""
    values = np.unique(values)
    if len(values) < 3 or values[0] <= 0 or values[-1] < 10 * values[0]:
        return False
    steps = np.diff([values, np.log(values)])
    return bool(np.argmin(steps.std(1) / steps.mean(1)))


def _axis_label(result: Sweep, axis: str, labels: Labels, width: int) -> str:
    said = role_of_axis(result, axis)
    return label(
        f"{axis}: {said}"
        if said
        else f"{axis}, in {labels.distributed(result.on, result.template)}",
        width,
    )


def _threshold(axes: Axes, level: float) -> None:
    axes.axhline(level, color=INK, lw=1, ls=":", gid="the claim's threshold")


@styled
def _curves(result: Sweep, axis: str, labels: Labels) -> Figure:
    table, claim = result.table.sort_values(axis), result.claim
    x, evidence = table[axis], table["log_evidence_ratio"]
    with_evidence = shows_evidence(result)
    figure, panels = stacked([2.4] * bool(claim) + [2.0] + [1.6] * with_evidence, sharex=True)
    remaining = iter(panels)
    marker = "o" if len(x) < 4 else None
    if claim:
        axes = next(remaining)
        axes.plot(x, table["value"], color=BLUE, marker=marker)
        _threshold(axes, claim.threshold)
        for index, place in enumerate(result.tipping_points if result.flips else ()):
            axes.plot(
                place, claim.threshold, "X", color=VERMILION, gid=None if index else "it flips"
            )
        for index, ends in enumerate(result.too_close):
            axes.axvspan(*ends, color=GREY, alpha=0.25, gid=None if index else _TOO_CLOSE)
        canvas.name_axis(axes.yaxis, labels.scale(claim), width=26, lines=4)
        if claim.is_bayes_factor:
            canvas.log_scale(axes, "y")
        legend(axes)
    axes = next(remaining)
    axes.fill_between(
        x, table["lower"], table["upper"], color=BLUE, alpha=0.2, lw=0, gid="95% interval"
    )
    axes.plot(x, table["median"], color=BLUE, marker=marker, gid="median")
    canvas.name_axis(axes.yaxis, labels[result.target], width=22)
    legend(axes)
    if with_evidence:
        axes = next(remaining)
        axes.plot(x, evidence, color=BLUE, marker=marker)
        axes.set_ylabel("log evidence,\nless the baseline's")
    axes.set_xlabel(_axis_label(result, axis, labels, 65))
    if _geometric(x):
        canvas.log_scale(axes, "x")
    return figure


@styled
def _map(result: Sweep, labels: Labels) -> Figure:
    figure, (axes,) = stacked([4.6])
    for which, axis, width in zip("xy", result.axes, (55, 50), strict=True):
        places = result.table[axis]
        name = _axis_label(result, axis, labels, width)
        axes.set(**{f"{which}label": name, f"{which}lim": (places.min(), places.max())})
        if _geometric(places):
            canvas.log_scale(axes, which)
    maps.contours(axes, result, labels)
    return figure


@styled
def bounds(result: Bounds, labels: Labels = NO_LABELS) -> Figure:
    """Draw the range of the claim's value as a growing share of the prior is replaced."""
    figure, (axes,) = stacked([2.8])
    reach = min(2 * max(result.contamination, result.breakdown, 0.05), 1)
    shown = result.shares <= reach
    percent, lowers, uppers = 100 * result.shares[shown], result.lowers[shown], result.uppers[shown]
    axes.fill_between(percent, lowers, uppers, color=BLUE, alpha=0.3, gid="possible values")
    _threshold(axes, result.claim.threshold)
    if result.breakdown < 1:
        axes.plot(
            100 * result.breakdown, result.claim.threshold, "X", color=VERMILION, gid="it can flip"
        )
    axes.set_xlabel(
        f"% of the prior on {label(labels.phrase(result.on), 30, 1)} replaced by anything at all"
    )
    canvas.name_axis(axes.yaxis, labels.scale(result.claim), width=28, lines=4)
    legend(axes)
    return figure


def _shown(design: Design) -> list[str]:
    """Return the priors to draw: the baseline, the safest other, and those that err most."""
    others = design.worst["chance"].drop(BASELINE).sort_values(ascending=False).index
    chosen = {BASELINE, *others[: MOST_DESIGNS - 2], *others[-1:]}
    return [name for name in design.alternatives if name in chosen]


def _by_prior(axes: Axes, design: Design, table: pd.DataFrame, x: str, y: str, named: bool) -> None:
    for index, name in enumerate(_shown(design)):
        rows = table[table["prior"] == name]
        colour, dash = (COLOURS[index - 1], _DASHES[(index - 1) % 3]) if index else (INK, "-")
        # An interval's two ends each have a curve.
        parts = [part for _, part in rows.groupby("effect")] if x != "effect" else [rows]
        for place, part in enumerate(parts):
            gid = name if named and not place else None
            marker = "o" if len(part) < 10 else ""
            axes.plot(
                part[x], part[y], dash, color=colour, marker=marker, gid=gid, zorder=3 - bool(index)
            )
    if named:
        legend(axes)


def _chances(axes: Axes, title: str) -> None:
    axes.set_ylabel(title)
    in_percent(axes.yaxis, "%")


def _drift(axes: Axes, design: Design, labels: Labels) -> None:
    assert design.expected is not None
    axes.axvline(design.expected, color=GREY, linewidth=0.8)
    name_axis(axes.xaxis, _true(labels["control"]))


def _true(label: Label) -> Label:
    return label._replace(name=f"true {label.name}")


@styled
def errors(design: Design, labels: Labels = NO_LABELS) -> Figure:
    """Draw the power, below the type I error as the control drifts if there is a control."""
    drifts = design.expected is not None
    figure, panels = stacked([2.9, 2.3][: 1 + drifts])
    if drifts:
        _by_prior(panels[0], design, design.errors, "control", "chance", named=True)
        _chances(panels[0], "type I error")
        _drift(panels[0], design, labels)
        panels[0].set_ylim(bottom=0)
    _by_prior(power := panels[-1], design, design.power, "effect", "chance", named=not drifts)
    for null in design.errors["effect"].unique():
        power.axvline(null, color=GREY, linewidth=0.8)
    _chances(power, "chance of the claim")
    name_axis(power.xaxis, _true(labels[design.quantity]))
    power.set_ylim(0, 1.02)
    return figure


@styled
def estimates(design: Design, labels: Labels = NO_LABELS) -> Figure:
    """Draw the estimate's bias and its interval's coverage, as the control drifts."""
    figure, (bias, coverage) = stacked([2.6, 2.3], sharex=True)
    _by_prior(bias, design, design.errors, "control", "bias", named=True)
    name_axis(bias.yaxis, labels[design.estimand]._replace(name="bias"))
    bias.axhline(0, color=GREY, linewidth=0.8)
    _by_prior(coverage, design, design.errors, "control", "coverage", named=False)
    _chances(coverage, "coverage")
    coverage.axhline(0.95, color=GREY, linewidth=0.8)
    _drift(coverage, design, labels)
    return figure
