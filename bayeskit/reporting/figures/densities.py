"""Priors, likelihoods and posteriors as curves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeskit.exact import Exact
from bayeskit.exact.independent import Independent
from bayeskit.fitting import Fit
from bayeskit.model import Model
from bayeskit.model.lookup import unknown_behind
from bayeskit.numerics import Array, Interval, inside, quietly
from bayeskit.posterior import Posterior
from bayeskit.priors import Point, Prior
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
from bayeskit.reporting.labels import NO_LABELS, Labels
from bayeskit.structure import LIKELIHOOD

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
    overlay(axes, shown, name)
    canvas.name_axis(axes.xaxis, labels[name])
    legend(axes)
    return figure


@styled
def prior(shown: Prior) -> Figure:
    figure, (axes,) = stacked([3.0])
    prior_alone(axes, shown)
    return figure


@styled
def updating(
    model: Model, names: Sequence[str], fit: Fit | None = None, labels: Labels = NO_LABELS
) -> Figure:
    """Draw prior, likelihood and posterior; or the last alone, for a quantity with no prior."""
    figure, panels = stacked([_PANEL if len(names) > 1 else 3.0] * len(names))
    for axes, name in zip(panels, names, strict=True):
        if fit and not (unknown_behind(model, name) or name in derived_priors(model)):
            _distribution(axes, fit.best(name), prob=0)
        else:
            _updating(axes, model, name, fit)
        canvas.name_axis(axes.xaxis, labels[name])
    return figure


def window(distribution: Posterior) -> Interval:
    """Return the range worth drawing: nearly all of the mass, but not the whole of a heavy tail."""
    first, low, high, last = distribution.quantile([0.0005, 0.025, 0.975, 0.9995])
    if distribution.atoms:  # they can hold the whole central interval
        low, high = first, last
    margin = (high - low) / 3
    return max(first - margin / 4, low - margin), min(last + margin / 4, high + margin)


def plotting_grid(distributions: Sequence[Posterior], support: Interval, also: Any = ()) -> Array:
    """Return where to evaluate the densities: evenly, with more points under any narrow peak."""
    ends = np.clip([end for each in distributions for end in window(each)] + list(also), *support)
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


def height(x: Array, density: Array, support: Interval) -> float:
    """Return how tall the axes must be for a curve, leaving out a spike at a bound."""
    margin, finite = _BOUND_MARGIN * np.ptp(x), np.nan_to_num(density, posinf=0)
    away = finite[(x > support[0] + margin) & (x < support[1] - margin)].max(initial=0)
    return min(finite.max(), 1.3 * away) or finite.max() or 1.0


def frame(axes: Axes, name: str, x: Array, top: float) -> None:
    axes.set(xlabel=label(name, 70, 1), ylim=(0, 1.08 * top), yticks=[])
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
    x = plotting_grid([shown], shown.support)
    x = np.union1d(x, np.clip(sets, x[0], x[-1]))
    top = height(x, density := shown.pdf(x), shown.support)
    _curve(axes, x, density, top, color=BLUE)
    for place, mass in shown.atoms.items():
        _atom(axes, place, mass, BLUE, f"probability {mass:.2g} at {place:g}")
    frame(axes, shown.name, x, top)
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
    axes.set(xlabel=label(shown.name, 70, 1), ylabel="probability", ylim=(0, None))


def overlay(axes: Axes, shown: Mapping[str, Posterior], name: str) -> None:
    lowers, uppers = zip(*(each.support for each in shown.values()), strict=True)
    support = min(lowers), max(uppers)
    x = plotting_grid(list(shown.values()), support)
    curves = {key: _density(each, x) for key, each in shown.items()}
    tops = np.array([height(x, values, support) for values in curves.values()])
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
    frame(axes, name, x, top)


def prior_alone(axes: Axes, prior: Prior) -> None:
    if prior.has_point_mass:
        _distribution(axes, Posterior.from_prior(prior, str(prior)), prob=0)
        return
    x = _range(prior, None, None, "", prior.support)
    top = height(x, density := prior.pdf(x) + 0 * x, prior.support)
    _curve(axes, x, density, top, color=BLUE)
    frame(axes, str(prior), x, top)


def derived_priors(model: Model) -> dict[str, Prior]:
    """Return the prior that a derived quantity was given last, which no later one has altered."""
    last = [belief for belief in model.beliefs[-1:] if belief.correction]
    return {b.quantity: b.prior for b in last if not model.names.expression(b.quantity).axes}


@quietly
def _updating(axes: Axes, model: Model, name: str, fit: Fit | None = None) -> None:
    """Draw a quantity's prior, its likelihood and, given a fit, its posterior."""
    if unknown := unknown_behind(model, name):
        prior = model.normalised_priors.get(unknown, model.unknowns[unknown])
        support, undrawn = model.support(unknown), _rest_of_prior(model, unknown)
    else:
        prior = derived_priors(model)[name]
        support, undrawn = prior.support, ""
    exact = fit.exact if fit else Exact.of(model)
    posterior = fit.best(name) if fit else None
    independent = exact.unknowns if exact and unknown else None
    one_parameter = (
        independent.marginals[name].model if isinstance(independent, Independent) else None
    )
    if list(model.priors) == [name] and model.tractable:
        one_parameter = replace(model, beliefs=())  # hyperpriors do not touch the likelihood
    x = _range(prior, posterior, one_parameter, name, support)

    before = Posterior.from_prior(prior) if prior.has_point_mass else None
    curves = {"prior": _density(before, x) if before else prior.pdf(x) + 0 * x}
    if one_parameter:
        logs = one_parameter.log_likelihood({name: Point.at(x)}) + 0 * x
        curves["likelihood (scaled)"] = np.exp(logs - logs.max())
    elif posterior and not undrawn:  # other unknowns integrated out, where there are draws enough
        low, high = posterior.interval(0.98)
        ratio = posterior.pdf(x) / curves["prior"]
        curves["likelihood (scaled)"] = np.where((low <= x) & (x <= high), ratio, np.nan)
    if posterior:
        curves["posterior"] = _density(posterior, x)

    tops = {key: height(x, values, support) for key, values in curves.items()}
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
    stems = [
        (p, at, key) for key, shown in pairs if shown for at, p in _point_masses(shown).items()
    ]
    for mass, place, key in sorted(stems, reverse=True):  # so that a tall one hides no short one
        _atom(axes, place, mass, styles[key][0], f"{key}: probability {mass:.2g} at {place:g}")
    frame(axes, name, x, top)
    legend(axes, columns=2 if undrawn or before else 3)


def _density(shown: Posterior, x: Array) -> Array:
    return 0 * x if shown.discrete else shown.pdf(x)


def _point_masses(shown: Posterior) -> dict[float, float]:
    if not shown.discrete:
        return shown.atoms
    values = np.unique(shown.quantile(_LEVELS))
    return dict(zip(values.tolist(), shown.pdf(values).tolist(), strict=True))


def _rest_of_prior(model: Model, unknown: str) -> str:
    """Name any belief or Potential that also multiplies this unknown's prior; else return "".

    If there is one, the posterior divided by the prior is not the likelihood.
    """
    if model.beliefs and model.folded.rest:
        replaced = [belief.quantity for belief in model.beliefs if belief.correction]
        return f"that on {replaced[-1]}" if replaced else "the belief"
    roles = model.structure.potentials
    touching = model.structure.touching([model.holder(unknown)])
    return "the Potential" if any(roles[name] != LIKELIHOOD for name in touching) else ""


def _range(
    prior: Prior,
    posterior: Posterior | None,
    one_parameter: Model | None,
    name: str,
    support: Interval,
) -> Array:
    """Return a grid over the posterior and the likelihood, and the prior unless it dwarfs them."""
    shown = [posterior] if posterior else []
    if one_parameter and one_parameter.likelihood.sample_size:
        flat = one_parameter.with_priors(**{name: "flat"})
        if min(flat.order(name, end) for end in flat.variable(name).range) > 0:
            support = flat.support(name)
            shown.append(Posterior.from_prior(Exact.of(flat).posterior(name)))  # type: ignore[union-attr]
    if prior.proper:
        before = Posterior.from_prior(prior)
        if not shown or np.ptp(window(before)) < 6 * np.ptp([window(each) for each in shown]):
            shown.append(before)
    return plotting_grid(shown, support, () if shown else (-3, 3))
