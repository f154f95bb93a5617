"""The figures that check a model and its sampler."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import cycle, islice

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeskit.compare import NO_LABELS, Labels
from bayeskit.decisions import Replicated
from bayeskit.fitting import Fit
from bayeskit.model import locate
from bayeskit.numerics import Array
from bayeskit.reporting.figures import canvas
from bayeskit.reporting.figures.canvas import BLUE, COLOURS, INK, label, stacked, styled
from bayeskit.robustness import Expected

MOST_PANELS = 4
_RANK_BINS, _MOST_SUMMARIES = 20, 6
_LEVELS = np.array([0.025, 0.25, 0.5, 0.75, 0.975])


def _grid(count: int, height: float) -> tuple[Figure, list[Axes]]:
    """Return a figure with ``count`` panels, two to a row."""
    figure, panels = stacked([height] * -(-count // 2), columns=min(count, 2))
    for spare in panels.ravel()[count:]:
        spare.remove()
    for axes in (used := list(panels.ravel()[:count])):
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
    return figure, used


@styled
def predictive(checks: Sequence[Replicated]) -> Figure:
    """Draw the first few summaries' posterior predictive histograms."""
    checks = checks[:MOST_PANELS]
    figure, panels = _grid(len(checks), 1.7)
    for axes, check in zip(panels, checks, strict=True):
        counts, edges = np.histogram(check.posterior, _bins(check.posterior, check.observed))
        axes.stairs(counts, edges, fill=True, color=BLUE, alpha=0.7)
        axes.axvline(check.observed, color=INK)
        axes.set_xlabel(label(check.label, 34))
        axes.locator_params(axis="x", nbins=4)
    return figure


def _bins(values: Array, observed: float) -> Array:
    """Return bin edges over the bulk of the values. For counts, the bins' width is whole."""
    values = np.append(values[np.isfinite(values)], observed)
    low, first, third, high = np.quantile(values, [0, 0.1, 0.9, 1])
    if third > first:
        low, high = (
            max(low, first - 1.5 * (third - first)),
            min(high, third + 1.5 * (third - first)),
        )
    if np.all(values % 1 == 0) and max(-low, high) < 1e15:
        step = max(np.ceil((high - low) / 25), 1)
        return np.arange(np.floor(low) - 0.5, high + step, step)
    return np.linspace(low, high, 26) if high > low else np.array([low - 0.5, low + 0.5])


@styled
def ranks(fit: Fit, names: Sequence[str], labels: Labels) -> Figure:
    """Draw rank plots (Vehtari et al., 2021): chains that agree have flat histograms."""
    figure, panels = _grid(len(names), 1.7)
    for axes, name in zip(panels, names, strict=True):
        chains = fit.quantities.chains(*locate(fit.model, name))
        # Draw by draw, so that tied values are dealt out evenly among the chains.
        order = chains.T.argsort(axis=None, kind="stable").argsort().reshape(chains.T.shape).T
        bins, edges = order * _RANK_BINS // chains.size, np.linspace(0, chains.size, _RANK_BINS + 1)
        for level, (chain_bins, colour) in enumerate(zip(bins, cycle(COLOURS), strict=False)):
            heights = (
                np.bincount(chain_bins, minlength=_RANK_BINS) * _RANK_BINS / len(chain_bins) * 0.65
            )
            axes.stairs(level + heights, edges, baseline=level, fill=True, color=colour, alpha=0.7)
        axes.hlines(np.arange(len(chains)) + 0.65, 0, chains.size, color=INK, lw=0.6, ls="--")
        axes.set(xlabel=f"rank of {label(labels[name].name, 26)}", xticks=[0, chains.size])
    return figure


@styled
def expectations(found: Mapping[str, Mapping[str, Expected]], labels: Labels = NO_LABELS) -> Figure:
    """Draw prior predictive intervals, in a panel for each summary and a row for each prior."""
    shown = dict(islice(found.items(), _MOST_SUMMARIES))
    names = [list(map(labels.prior, by_prior)) for by_prior in shown.values()]
    figure, panels = stacked([canvas.rows_height(priors) - 0.1 for priors in names])
    for axes, (summary, by_prior), priors in zip(panels, shown.items(), names, strict=True):
        rows, (one, *_) = range(len(by_prior)), by_prior.values()
        places = np.transpose([expected.quantiles(_LEVELS) for expected in by_prior.values()])
        low, first, median, third, high = places.clip(-1e300, 1e300)
        axes.hlines(rows, low, high, color=BLUE, lw=1.2, gid="95% of simulations")
        axes.hlines(rows, first, third, color=BLUE, lw=5, gid="half of them")
        axes.plot(median, rows, "o", color="white", mec=BLUE)
        axes.axvline(one.observed, color=INK, gid="observed")
        # One vague prior runs off the edge, so that it does not squash the others.
        reach = 3 * np.median(np.maximum(high - one.observed, one.observed - low))
        if reach > 0:
            axes.set_xlim(np.clip(axes.get_xlim(), one.observed - reach, one.observed + reach))
        canvas.rows(axes, priors)
        axes.set_xlabel(label(summary, 50, 1))
    canvas.legend(panels[0])
    return figure
