"""Priors, likelihoods and posteriors as curves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeskit.compare import NO_LABELS, Labels
from bayeskit.fitting import Fit, Updating
from bayeskit.model import Model
from bayeskit.numerics import Array, Interval, inside, quietly
from bayeskit.posterior import Posterior
from bayeskit.priors import Prior
from bayeskit.reporting.figures import canvas
from bayeskit.reporting.figures.canvas import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    ORANGE,
    label,
    legend,
    stacked,
    styled,
)
from bayeskit.robustness import Label

MOST_PANELS = 6
_PANEL = 2.3
_LEVELS = np.linspace(0.005, 0.995, 34)
_SMALL_MASS = 0.03
_BOUND_MARGIN = 0.02  # a spike within this share of the width from a bound may leave the figure


@styled
def distribution(shown: Posterior, labels: Labels = NO_LABELS) -> Figure:
    figure, (axes,) = stacked([3.0])
    _distribution(axes, shown)
    canvas.name_axis(axes.xaxis, labels[shown.name])
    return figure


@styled
def distributions(shown: Mapping[str, Posterior], name: str, labels: Labels = NO_LABELS) -> Figure:
    figure, (axes,) = stacked([3.2])
    overlay(axes, shown, labels[name])
    legend(axes)
    return figure


@styled
def prior(shown: Prior) -> Figure:
    figure, (axes,) = stacked([3.0])
    if shown.has_point_mass:
        _distribution(axes, Posterior.from_prior(shown), prob=0)
    else:
        x = _range(shown, [], shown.support)
        top = _height(x, density := shown.pdf(x) + 0 * x, shown.support)
        _curve(axes, x, density, top, color=BLUE)
        _frame(axes, x, top)
    axes.set_xlabel(label(shown, 70, 1))
    return figure


@styled
def updating(
    model: Model, names: Sequence[str], fit: Fit | None = None, labels: Labels = NO_LABELS
) -> Figure:
    """Draw prior, likelihood and posterior; or the last alone, for a quantity with no prior."""
    figure, panels = stacked([_PANEL if len(names) > 1 else 3.0] * len(names))
    for axes, name in zip(panels, names, strict=True):
        if found := Updating.of(model, name, fit):
            _updating(axes, found)
        elif fit:
            _distribution(axes, fit.best(name), prob=0)
        canvas.name_axis(axes.xaxis, labels[name])
    return figure


def _window(distribution: Posterior) -> Interval:
    """Return the range worth drawing: nearly all of the mass, but not the whole of a heavy tail."""
    first, low, high, last = distribution.quantile([0.0005, 0.025, 0.975, 0.9995])
    if distribution.atoms:  # they can hold the whole central interval
        low, high = first, last
    margin = (high - low) / 3
    return max(first - margin / 4, low - margin), min(last + margin / 4, high + margin)


def _plotting_grid(distributions: Sequence[Posterior], support: Interval, also: Any = ()) -> Array:
    """Return where to evaluate the densities: evenly, with more points under any narrow peak."""
    ends = np.clip([end for each in distributions for end in _window(each)] + list(also), *support)
    ends = ends[np.abs(ends) < 1e300]
    grid = np.linspace(ends.min(), ends.max(), 240)
    # A quantile can cost a root search over an integral, so only narrow peaks get them.
    peaked = [each for each in distributions if not _is_resolved(each, grid)]
    marks = [mark for each in peaked for mark in each.quantile(_LEVELS)]
    grid = np.r_[grid, np.clip(marks, ends.min(), ends.max())]
    return np.unique(inside(grid, support))


@quietly
def _is_resolved(distribution: Posterior, grid: Array) -> bool:
    """Return whether an even grid covers nearly all of the mass, with little at any one point."""
    masses = distribution.pdf(grid) * (grid[1] - grid[0])
    return bool(masses.max() < _SMALL_MASS and masses.sum() > 1 - _SMALL_MASS)


def _height(x: Array, density: Array, support: Interval) -> float:
    """Return how tall the axes must be for a curve, leaving out a spike at a bound."""
    margin, finite = _BOUND_MARGIN * np.ptp(x), np.nan_to_num(density, posinf=0)
    away = finite[(x > support[0] + margin) & (x < support[1] - margin)].max(initial=0)
    return min(finite.max(), 1.3 * away) or finite.max() or 1.0


def _frame(axes: Axes, x: Array, top: float) -> None:
    axes.set(ylim=(0, 1.08 * top), yticks=[])
    if x[0] < x[-1]:
        axes.set_xlim(x[0], x[-1])
    axes.spines["left"].set_visible(False)


def _curve(axes: Axes, x: Array, density: Array, top: float, **style: Any) -> None:
    axes.plot(x, np.minimum(density, 100 * top), **style)


def _atom(axes: Axes, place: float, mass: float, colour: str, name: str | None = None) -> None:
    """Draw a point mass as a stem, whose share of the axes' height is its probability."""
    style = {"color": colour, "marker": "o", "markevery": [1], "clip_on": False}
    axes.axvline(place, 0, mass, gid=name, **style)


def _distribution(axes: Axes, shown: Posterior, prob: float = 0.95) -> None:
    """Draw one distribution, and shade the highest-density set that holds ``prob``."""
    if shown.discrete:
        _bars(axes, shown)
        return
    sets = shown.hpd(prob) if prob else []
    x = _plotting_grid([shown], shown.support)
    x = np.union1d(x, np.clip(sets, x[0], x[-1]))
    top = _height(x, density := shown.pdf(x), shown.support)
    _curve(axes, x, density, top, color=BLUE)
    for place, mass in shown.atoms.items():
        _atom(axes, place, mass, BLUE, f"probability {mass:.2g} at {place:g}")
    _frame(axes, x, top)
    if not sets:
        if shown.atoms:
            legend(axes)
        return
    held = np.any([(low <= x) & (x <= high) for low, high in sets], 0)
    shade = np.minimum(density, 100 * top)
    axes.fill_between(
        x, shade, where=held, color=BLUE, alpha=0.2, lw=0, gid=f"likeliest {prob:.0%}"
    )
    legend(axes)


def _bars(axes: Axes, shown: Posterior) -> None:
    x = np.unique(shown.quantile(np.linspace(0.0005, 0.9995, 400)))
    if shown.source.whole:
        x = np.union1d(x, np.linspace(x[0], x[-1], 2000).round())
        axes.locator_params(axis="x", integer=True)
    chances = shown.pdf(x)
    x, chances = x[chances > 0], chances[chances > 0]
    if len(x) > 100 and np.diff(x).max() < np.ptp(x) / 50:
        axes.fill_between(x, chances, step="mid", color=BLUE, lw=0)
    else:
        axes.vlines(x, 0, chances, color=BLUE, linewidth=min(200 / len(x), 6))
    axes.set(ylabel="probability", ylim=(0, None))


def overlay(axes: Axes, shown: Mapping[str, Posterior], quantity: Label) -> None:
    """Draw several distributions of one quantity, each under its name."""
    lowers, uppers = zip(*(each.support for each in shown.values()), strict=True)
    support = min(lowers), max(uppers)
    x = _plotting_grid(list(shown.values()), support)
    curves = {key: _density(each, x) for key, each in shown.items()}
    tops = np.array([_height(x, values, support) for values in curves.values()])
    spiked = np.array(
        [values.max() > top for values, top in zip(curves.values(), tops, strict=True)]
    )
    tops = np.where(spiked, np.minimum(tops, 1.5 * np.median(tops)), tops)
    top = tops[[values.any() for values in curves.values()]].max(initial=0) or 1.0
    styles = zip(cycle([INK, *COLOURS]), cycle(["-", "--", "-."]))
    for (key, values), (colour, dashes) in zip(curves.items(), styles, strict=False):
        _curve(axes, x, values, top, color=colour, linestyle=dashes, gid=str(key))
        for place, mass in _point_masses(shown[key]).items():
            _atom(axes, place, mass, colour)
    _frame(axes, x, top)
    canvas.name_axis(axes.xaxis, quantity)


@quietly
def _updating(axes: Axes, found: Updating) -> None:
    """Draw a quantity's prior, its likelihood and, given a fit, its posterior."""
    prior, posterior, support = found.prior, found.posterior, found.support
    undrawn, normalised = found.rest_of_prior, found.normalised_likelihood()
    shown = [each for each in (posterior, normalised) if each]
    x = _range(prior, shown, normalised.support if normalised else support)

    before = Posterior.from_prior(prior) if prior.has_point_mass else None
    curves = {"prior": found.prior_density(x)}
    if (likelihood := found.likelihood(x)) is not None:
        curves["likelihood (scaled)"] = likelihood
    if posterior:
        curves["posterior"] = _density(posterior, x)

    tops = {key: _height(x, values, support) for key, values in curves.items()}
    main = tops["posterior" if posterior else "prior"]
    if "likelihood (scaled)" in curves:
        curves["likelihood (scaled)"] *= 0.8 * main / tops["likelihood (scaled)"]
    if posterior and not prior.proper:
        curves["prior"] *= 0.2 * main / tops["prior"]
    top = max(main, min(tops["prior"], 2.5 * main) * prior.proper)
    styles = {"prior": (GREY, "--"), "posterior": (BLUE, "-")}
    caveat = f" (before {undrawn})" if undrawn else "" if prior.proper else " (improper)"
    for key, values in curves.items():
        colour, dashes = styles.get(key, (ORANGE, "-."))
        listed = key + caveat * (key == "prior")
        _curve(axes, x, values, top, color=colour, linestyle=dashes, gid=listed)
    pairs = (("prior", before), ("posterior", posterior))
    stems = [(p, at, key) for key, each in pairs if each for at, p in _point_masses(each).items()]
    for mass, place, key in sorted(stems, reverse=True):  # so that a tall one hides no short one
        _atom(axes, place, mass, styles[key][0], f"{key}: probability {mass:.2g} at {place:g}")
    _frame(axes, x, top)
    legend(axes, columns=2 if undrawn or before else 3)


def _density(shown: Posterior, x: Array) -> Array:
    return 0 * x if shown.discrete else shown.pdf(x)


def _point_masses(shown: Posterior) -> dict[float, float]:
    if not shown.discrete:
        return shown.atoms
    values = np.unique(shown.quantile(_LEVELS))
    return dict(zip(values.tolist(), shown.pdf(values).tolist(), strict=True))


def _range(prior: Prior, shown: Sequence[Posterior], support: Interval) -> Array:
    """Return a grid over the distributions, and over the prior unless it dwarfs them."""
    if prior.proper:
        before = Posterior.from_prior(prior)
        if not shown or np.ptp(_window(before)) < 6 * np.ptp([_window(each) for each in shown]):
            shown = [*shown, before]
    return _plotting_grid(shown, support, () if shown else (-3, 3))
