"""The figures of fits and of comparisons between priors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeskit.compare.result import Sensitivity
from bayeskit.compare.verdict import Verdict, outcome
from bayeskit.fitting import Fit
from bayeskit.model import Model
from bayeskit.model.lookup import unknown_behind
from bayeskit.numerics import quietly
from bayeskit.posterior import Posterior
from bayeskit.priors import Prior
from bayeskit.reporting import canvas, densities, tables
from bayeskit.reporting.canvas import BLUE, GREY, INK, ORANGE, legend, stacked, styled
from bayeskit.reporting.labels import NO_LABELS, Labels

if TYPE_CHECKING:
    import pandas as pd

MOST_PANELS = 6
MOST_CURVES = 7
MOST_ROWS = 40
_PANEL = 2.3
MARKS = {
    Verdict.HOLDS: (BLUE, "o"),
    Verdict.FAILS: (canvas.VERMILION, "X"),
    Verdict.TOO_CLOSE: (GREY, "D"),
}


@styled
def distribution(shown: Posterior, labels: Labels = NO_LABELS) -> Figure:
    figure, (axes,) = stacked([3.0])
    densities.distribution(axes, shown)
    canvas.name_axis(axes.xaxis, labels[shown.name])
    return figure


@styled
def distributions(shown: Mapping[str, Posterior], name: str, labels: Labels = NO_LABELS) -> Figure:
    figure, (axes,) = stacked([3.2])
    densities.overlay(axes, shown, name)
    canvas.name_axis(axes.xaxis, labels[name])
    legend(axes)
    return figure


@styled
def prior(shown: Prior) -> Figure:
    figure, (axes,) = stacked([3.0])
    densities.prior_alone(axes, shown)
    return figure


@styled
def updating(
    model: Model, names: Sequence[str], fit: Fit | None = None, labels: Labels = NO_LABELS
) -> Figure:
    """Draw prior, likelihood and posterior; or the last alone, for a quantity with no prior."""
    figure, panels = stacked([_PANEL if len(names) > 1 else 3.0] * len(names))
    for axes, name in zip(panels, names, strict=True):
        if fit and not (unknown_behind(model, name) or name in densities.derived_priors(model)):
            densities.distribution(axes, fit.best(name), prob=0)
        else:
            densities.updating(axes, model, name, fit)
        canvas.name_axis(axes.xaxis, labels[name])
    return figure


@styled
def comparison(
    result: Sensitivity,
    name: str,
    labels: Labels = NO_LABELS,
    curves: int = MOST_CURVES,
    rows: int = MOST_ROWS,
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
            (_forest, shown, 0.5 + canvas.rows_height(list(map(labels.prior, shown.index))))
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
    densities.overlay(axes, shown, name)
    canvas.name_axis(axes.xaxis, labels[name])
    _thresholds(axes, result, name)
    legend(axes)


def _forest(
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
    groups = tables.groups(fit)
    figure, (axes,) = stacked([canvas.rows_height(groups.index) + 0.2])
    rows = np.arange(len(groups))
    axes.hlines(rows, groups["lower"], groups["upper"], color=BLUE)
    axes.plot(groups["median"], rows, "o", color=BLUE, gid="pooled, with 95% interval")
    axes.plot(groups["estimate"], rows, "D", color=ORANGE, ms=5, gid="its own data alone")
    canvas.rows(axes, groups.index)
    canvas.name_axis(axes.xaxis, labels["theta"], width=44)
    legend(axes, columns=2)
    return figure
