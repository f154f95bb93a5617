"""A design's error curves, one for each prior."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bayeskit.planning.design import Design
from bayeskit.reporting.canvas import (
    COLOURS,
    GREY,
    INK,
    in_percent,
    legend,
    name_axis,
    stacked,
    styled,
)
from bayeskit.reporting.labels import NO_LABELS, Labels
from bayeskit.robustness.alternatives import BASELINE
from bayeskit.robustness.words import Label

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_CURVES = 1 + len(COLOURS)
_DASHES = ("--", "-.", ":")


def _shown(design: Design) -> list[str]:
    """Return the priors to draw: the baseline, the safest other, and those that err most."""
    others = design.worst["chance"].drop(BASELINE).sort_values(ascending=False).index
    chosen = {BASELINE, *others[: MOST_CURVES - 2], *others[-1:]}
    return [name for name in design.alternatives if name in chosen]


def _curves(axes: Axes, design: Design, table: pd.DataFrame, x: str, y: str, named: bool) -> None:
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
        _curves(panels[0], design, design.errors, "control", "chance", named=True)
        _chances(panels[0], "type I error")
        _drift(panels[0], design, labels)
        panels[0].set_ylim(bottom=0)
    _curves(power := panels[-1], design, design.power, "effect", "chance", named=not drifts)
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
    _curves(bias, design, design.errors, "control", "bias", named=True)
    name_axis(bias.yaxis, labels[design.estimand]._replace(name="bias"))
    bias.axhline(0, color=GREY, linewidth=0.8)
    _curves(coverage, design, design.errors, "control", "coverage", named=False)
    _chances(coverage, "coverage")
    coverage.axhline(0.95, color=GREY, linewidth=0.8)
    _drift(coverage, design, labels)
    return figure
