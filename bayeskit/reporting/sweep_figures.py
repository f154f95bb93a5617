"""How a conclusion moves as its prior does."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeskit.reporting import canvas, map_figures
from bayeskit.reporting.canvas import BLUE, GREY, INK, VERMILION, label, legend, stacked, styled
from bayeskit.reporting.labels import NO_LABELS, Labels
from bayeskit.reporting.sweep_axes import meaning
from bayeskit.robustness.bounds import Bounds
from bayeskit.robustness.sweep.result import Sweep

_TOO_CLOSE = "too close to call"


def sweep(result: Sweep, labels: Labels = NO_LABELS) -> Figure:
    """Draw curves for a sweep of one axis, or a map with the claim's boundary for two."""
    if map_figures.is_map(result):
        return map_figures.prior_map(result, labels)
    moving = _moving(result)
    if len(moving) == 2:
        return _map(result, labels)
    return _curves(result, (moving or result.axes)[0], labels)


def _moving(result: Sweep) -> list[str]:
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
    said = meaning(result, axis)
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
    map_figures.contours(axes, result, labels)
    return figure


@styled
def bounds(result: Bounds, labels: Labels = NO_LABELS) -> Figure:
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
