"""Survival curves."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure

from bayeskit.factories import Survival
from bayeskit.fitting import Fit
from bayeskit.reporting.figures import canvas
from bayeskit.reporting.figures.canvas import BLUE, ORANGE, legend, stacked, styled

_MOST_STEPS = 400


@styled
def curves(fit: Fit) -> Figure:
    """Draw each arm's Kaplan-Meier curve, and its curve at the median of the hazard ratio."""
    trial, known = fit.model.likelihood, fit.model.known
    assert isinstance(trial, Survival)
    risks, theta = trial.risks, known["theta"] if known else fit.best("theta").median()
    figure, (axes, counts) = stacked([3.4, 0.75], sharex=True)
    times_by_arm = trial.time[~trial.is_treated], trial.time[trial.is_treated]
    both = zip(risks.kaplan_meier(), risks.fitted(theta), strict=True)
    for arm, times, colour, (seen, fitted) in zip(
        trial.arms, times_by_arm, (ORANGE, BLUE), both, strict=True
    ):
        followed = int(np.searchsorted(risks.times, times.max(), "right"))
        steps = np.unique(np.linspace(0, followed - 1, min(followed, _MOST_STEPS)).astype(int))
        places = np.r_[0, risks.times[steps], times.max()]
        for shares, style, name in ((seen, "-", "Kaplan-Meier"), (fitted, "--", "fitted")):
            heights = np.r_[1, shares[steps]]
            line = {"color": colour, "ls": style, "lw": 1.8 if style == "-" else 1.2}
            axes.step(
                places, np.r_[heights, heights[-1]], where="post", gid=f"{arm}: {name}", **line
            )
    lowest = min(line.get_ydata()[-1] for line in axes.lines)
    axes.set_ylim(0 if lowest < 0.5 else None, 1 + (1 - lowest) / 50)
    axes.set_xlim(0, 1.02 * trial.time.max() or 1)
    axes.set(xlabel="time", ylabel="free of the event (%)")
    axes.tick_params(labelbottom=True)
    canvas.in_percent(axes.yaxis)
    legend(axes, columns=2)

    ticks = [tick for tick in axes.get_xticks() if 0 <= tick <= trial.time.max()]
    for row, times in enumerate(times_by_arm):
        for tick in ticks:
            counts.text(
                tick, row, f"{np.sum(times >= tick):,}", ha="center", va="center", fontsize=9
            )
    canvas.rows(counts, [canvas.label(arm, 16, 1) for arm in trial.arms])
    counts.tick_params(axis="y", pad=22)
    counts.set_title("at risk")
    counts.xaxis.set_visible(False)
    counts.spines["bottom"].set_visible(False)
    return figure
