"""The figures of fits and of comparisons between priors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeskit.decisions.predictive_checks import Replicated
from bayeskit.inference import Fit
from bayeskit.inference.quantities import unknown_behind
from bayeskit.model import Model
from bayeskit.posterior import Posterior
from bayeskit.priors import Prior
from bayeskit.reporting import canvas, densities, tables
from bayeskit.reporting.canvas import BLUE, GREY, INK, ORANGE, label, legend, stacked, styled
from bayeskit.robustness.compare.result import Sensitivity
from bayeskit.robustness.compare.verdict import Verdict, outcome

MOST_PANELS = 6
MOST_CURVES = 7
MOST_ROWS = 40
_PANEL = 2.3
_MARKS = {
    Verdict.HOLDS: (BLUE, "o"),
    Verdict.FAILS: (canvas.VERMILION, "X"),
    Verdict.TOO_CLOSE: (GREY, "D"),
}


@styled
def distribution(shown: Posterior) -> Figure:
    figure, (axes,) = stacked([3.0])
    densities.distribution(axes, shown)
    return figure


@styled
def distributions(shown: Mapping[str, Posterior], name: str) -> Figure:
    figure, (axes,) = stacked([3.2])
    densities.overlay(axes, shown, name)
    legend(axes)
    return figure


@styled
def prior(shown: Prior) -> Figure:
    figure, (axes,) = stacked([3.0])
    densities.prior_alone(axes, shown)
    return figure


@styled
def updating(model: Model, names: Sequence[str], fit: Fit | None = None) -> Figure:
    """Prior, likelihood and posterior; for a derived quantity, the posterior alone."""
    figure, panels = stacked([_PANEL if len(names) > 1 else 3.0] * len(names))
    for axes, name in zip(panels, names, strict=True):
        if fit and not unknown_behind(model, name):
            densities.distribution(axes, fit.best(name), prob=0)
        else:
            densities.updating(axes, model, name, fit)
    return figure


@styled
def comparison(result: Sensitivity, name: str, curves: bool = True, forest: bool = True) -> Figure:
    """One quantity under each prior: as curves, as intervals, or both."""
    table = result.rows_of(name).set_index("prior")
    parts: list[tuple[Any, Any, float]] = []
    if curves:
        shown = _most_different(table, MOST_CURVES)
        parts.append((_overlay, shown, 2.7 + 0.2 * -(-len(shown) // 3)))
    if forest:
        shown = _most_different(table, MOST_ROWS)
        parts.append((_forest, shown, canvas.rows_height(shown.index)))
    figure, panels = stacked([inches for *_, inches in parts])
    for axes, (draw, shown, _) in zip(panels, parts, strict=True):
        draw(axes, result, name, shown)
    limits = [axes.get_xlim() for axes in panels]
    for axes in panels:
        axes.set_xlim(np.min(limits), np.max(limits))
    return figure


def _most_different(table: Any, most: int) -> Any:
    """The first row, and those that differ most from it, in their own order."""
    distance = table["shift"].abs() + np.log(table["width_ratio"]).abs()
    kept = [table.index[0], *distance.iloc[1:].fillna(0).nlargest(most - 1).index]
    return table[table.index.isin(kept)]


def _thresholds(axes: Axes, result: Sensitivity, name: str) -> None:
    model, ends = result.baseline.model, set()
    for part in result.parts:
        for event in (own for own in part.comparisons(model) if own.quantity == name):
            ends.update(event.ends or [part.threshold])  # that of a mean has no ends
    for index, end in enumerate(sorted(ends)):
        axes.axvline(end, color=INK, lw=1, ls=":", gid=None if index else "the claim's threshold")


def _overlay(axes: Axes, result: Sensitivity, name: str, table: Any) -> None:
    densities.overlay(axes, {key: result.fits[key].best(name) for key in table.index}, name)
    _thresholds(axes, result, name)
    legend(axes)


def _forest(axes: Axes, result: Sensitivity, name: str, table: Any) -> None:
    claim, rows = result.claim, np.arange(len(table))
    outcomes = np.array([outcome(claim, result.estimates[p]) if claim else "" for p in table.index])
    for kind in dict.fromkeys(outcomes):
        (colour, marker), own = _MARKS.get(kind, (BLUE, "o")), outcomes == kind
        axes.hlines(rows[own], table["lower"][own], table["upper"][own], color=colour)
        axes.plot(
            table["median"][own], rows[own], marker, color=colour, gid=kind and f"claim {kind}"
        )
    _thresholds(axes, result, name)
    canvas.rows(axes, table.index)
    axes.set_xlabel(f"{label(name, 40, 1)}: median and 95% interval")
    if claim:
        legend(axes, columns=2)


@styled
def shrinkage(fit: Fit) -> Figure:
    """Each group's own estimate beside its partly pooled one."""
    groups = tables.groups(fit)
    figure, (axes,) = stacked([canvas.rows_height(groups.index) + 0.2])
    rows = np.arange(len(groups))
    axes.hlines(rows, groups["lower"], groups["upper"], color=BLUE)
    axes.plot(groups["median"], rows, "o", color=BLUE, gid="pooled, with 95% interval")
    axes.plot(groups["estimate"], rows, "D", color=ORANGE, ms=5, gid="its own data alone")
    canvas.rows(axes, groups.index)
    axes.set_xlabel("theta")
    legend(axes, columns=2)
    return figure


@styled
def predictive(checks: Sequence[Replicated]) -> Figure:
    """What the model expects of each summary, before and after the data, and what was seen."""
    before = all(check.prior is not None for check in checks)
    figure, panels = stacked([1.9] * len(checks), columns=1 + before)
    for row, check in zip(panels.reshape(len(checks), -1), checks, strict=True):
        sets = [("prior", check.prior, GREY)] * before + [("posterior", check.posterior, BLUE)]
        for axes, (kind, values, colour) in zip(row, sets, strict=True):
            axes.hist(values, _bins(values, check.observed), color=colour, alpha=0.7)
            axes.axvline(check.observed, color=INK)
            axes.set(
                title=f"{kind} predictive",
                xlabel=label(check.label, 35 if before else 70, 1),
                yticks=[],
            )
            axes.locator_params(axis="x", nbins=4)
            axes.spines["left"].set_visible(False)
    return figure


def _bins(values: Any, observed: float) -> Any:
    """Over the bulk of the values; whole numbers get bins of equal counts of them."""
    values = np.append(values[np.isfinite(values)], observed)
    low, first, third, high = np.quantile(values, [0, 0.1, 0.9, 1])
    if third > first:
        low, high = (
            max(low, first - 1.5 * (third - first)),
            min(high, third + 1.5 * (third - first)),
        )
    if np.all(values % 1 == 0) and high < 1e15:
        step = max(np.ceil((high - low) / 25), 1)
        return np.arange(np.floor(low) - 0.5, high + step, step)
    return np.linspace(low, high, 26) if high > low else 1
