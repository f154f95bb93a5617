"""A claim's value under each prior: against its threshold, or on the map of normal priors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeskit.claims.claims import Claim
from bayeskit.claims.estimate import Estimate
from bayeskit.compare.result import Sensitivity
from bayeskit.compare.verdict import outcome
from bayeskit.formatting import capitalised
from bayeskit.reporting import canvas, map_figures
from bayeskit.reporting.blocks import Picture
from bayeskit.reporting.canvas import BLUE, INK, label, stacked, styled
from bayeskit.reporting.figures import MARKS
from bayeskit.reporting.focus import dissenters
from bayeskit.reporting.labels import Labels
from bayeskit.reporting.short_table import shortlist
from bayeskit.robustness.alternatives import BASELINE

_LEAST_ANSWERED = 0.25  # of a map that is worth showing
_FARTHEST = 1e30  # a Bayes factor beyond it, or beyond its reciprocal, is drawn there


def map_picture(result: Sensitivity, labels: Labels) -> Picture | None:
    """Return the result's map with its shortlist marked; None if it has none, or a blank one."""
    sweep = result.map
    if not (sweep and sweep.claim) or sweep.table["value"].notna().mean() < _LEAST_ANSWERED:
        return None
    names, estimates = shortlist(result), result.parts[sweep.claim]
    which = "The claim" if len(result.parts) == 1 else capitalised(labels.claim(sweep.claim))
    caption = (
        f"{which} under every bell-shaped prior on {labels.phrase(sweep.target)}. The lower a "
        "prior lies, the firmer it is."
    )
    marked = {name: estimates[name] for name in names if name in sweep.marks}
    if len(marked) < len(names):
        caption += " Some priors, such as those on something else, have no place on it."
    return Picture(caption, partial(map_figures.prior_map, sweep, labels, marked))


def map_shows_what_decides(result: Sensitivity) -> bool:
    """Return whether the map shows an alternative, and the one that disagrees most if any does."""
    if not ((sweep := result.map) and (part := sweep.claim)):
        return False
    estimates = result.parts[part]
    return bool(sweep.marks.keys() - {BASELINE}) and all(
        outcome(part, estimates[name]) != outcome(part, estimates[BASELINE])
        and map_figures.shows(sweep, name, estimates[name])
        for name in dissenters(result)[:1]
    )


@styled
def against_threshold(result: Sensitivity, priors: Sequence[str], labels: Labels) -> Figure:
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
