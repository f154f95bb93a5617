"""How many observations a prior is worth."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import cast

import numpy as np

from bayeskit import arguments
from bayeskit.decisions import model_of_one_arm, require_experiment
from bayeskit.errors import InputError
from bayeskit.factories import normal_normal, poisson_rate, proportion
from bayeskit.model import Model
from bayeskit.numerics import (
    POSITIVE,
    UNIT,
    Array,
    Interval,
    PrecisePoint,
    constrain,
    inside,
    quietly,
    unconstrain,
    within,
)
from bayeskit.planning.historical import Historical
from bayeskit.priors import Beta, Flat, Prior, Uniform, mix
from bayeskit.priors import prior as as_prior

_STEPS, _MARGINAL_STEPS = 128, 8  # across each panel; a marginal density is costly
_AGREEMENT = 0.02  # share of the sum that may rest on the grid's fineness, or on where it ends
_MOST_DISAGREEMENT = 0.25  # how far the two measures of a historical prior may differ
_LEAST_SHAPE = 1.2
_HEAVIEST = np.log(1e5)  # weight, beside the bulk's, that would magnify rounding error too much

type _Information = Callable[[PrecisePoint], Array]


@quietly
def prior_sample_size(model: object, on: str | None = None, *, sigma: float | None = None) -> float:
    """How many observations (for a rate of events, units of exposure) theta's prior is worth.

    This is the expected local information ratio (ELIR): the prior mean of -(log p)''(theta)
    over one observation's Fisher information. A single Beta(a, b) gives a + b whatever its
    shapes, and an improper flat prior 0. The result is never negative. It is NaN where the mean
    does not exist: for a mixture with a shape below 1, or a density that jumps. A historical
    prior's is always finite: where its far tails would decide, each is averaged before dividing.

    Parameters
    ----------
    model
        One in which theta is the only unknown parameter, or one of two arms; or just a prior.
        Alone, a prior within [0, 1] is taken to be for a proportion, and any other positive one
        for a rate of events.
    on
        For two arms: ``"control"`` or ``"treatment"``.
    sigma
        For a prior alone on a mean: the standard deviation of one observation.

    Examples
    --------
    >>> bk.prior_sample_size(bk.coin_bias(20, 9, "Beta(5, 15)"))
    20.0
    >>> round(bk.prior_sample_size(bk.coin_bias(20, 9, "0.2*Beta(1, 1) + 0.8*Beta(10, 2)")), 5)
    7.65152
    >>> bk.prior_sample_size("Normal(0, 22)", sigma=88)
    16.0
    """
    if not isinstance(model, Model):
        model = _usual_model(as_prior(model), sigma)
    elif sigma is not None:
        raise InputError(f"sigma={sigma} is only for a prior alone: a model has its own.")
    model = model_of_one_arm(model, on)
    experiment = require_experiment(model, "A prior sample size", size=1)
    prior = _merged(model.priors["theta"])
    if isinstance(prior, Flat):
        return 0.0
    if (worth := experiment.worth(prior)) is not None:
        return float(worth)
    if not (prior.proper and experiment.information):
        return np.nan
    if isinstance(stated := model.priors["theta"], Historical) and prior.support == UNIT:
        # Heavy tails on the log odds make the ratio's mean diverge, or rest on next to no mass.
        found = _elir(_without_spikes(stated), experiment.information)
        averaged = _ratio_of_means(prior)
        return found if abs(found - averaged) < _MOST_DISAGREEMENT * averaged else averaged
    if _has_spike_or_jump(prior, model.variable("theta").range):
        return np.nan
    return _elir(prior, experiment.information)


def _without_spikes(prior: Historical) -> Prior:
    """Return the prior with its smallest Beta shapes raised until its ELIR exists."""
    *borrowed, vague = cast(list[Beta], prior.components)
    raised = [
        Beta(max(beta.alpha, _LEAST_SHAPE), max(beta.beta, _LEAST_SHAPE)) for beta in borrowed
    ]
    return _merged(mix(prior.weights, [*raised, vague]))


def _ratio_of_means(prior: Prior) -> float:
    """Return a rate's mean curvature on the log odds over one trial's, which is a Beta's a + b."""
    at, log_weights = prior.panels.log_nodes()
    z, step = at.log_odds, 1e-4
    below, above = (
        prior.log_density(point) + log_slope
        for point, log_slope in (constrain(z + offset, *UNIT) for offset in (-step, step))
    )
    weights = np.exp(log_weights)
    return float(
        weights @ np.square((above - below) / 2 / step) / (weights @ np.exp(at.log + at.log1m))
    )


def _usual_model(prior: Prior, sigma: float | None) -> Model:
    if sigma is None and isinstance(prior, Historical):
        sigma = prior.sigma or prior.noise
    if sigma is not None:
        return normal_normal(mean=0, n=1, sigma=arguments.positive("sigma", sigma), prior=prior)
    if within(prior.support, UNIT):
        return proportion(0, 1, prior)
    if within(prior.support, POSITIVE):
        return poisson_rate(0, 1, prior)
    raise InputError(
        f"What {prior!s:.80} is worth depends on the standard deviation of one observation. "
        "Give that as sigma=."
    )


def _merged(prior: Prior) -> Prior:
    """Return the mixture without components of weight 0, and with equal ones merged."""
    weights: dict[Prior, float] = defaultdict(float)
    for weight, part, _ in prior.pieces:
        weights[Beta(1, 1) if part == Uniform(0, 1) else part] += weight
    return mix(list(weights.values()), list(weights))


def _has_spike_or_jump(prior: Prior, whole_range: Interval) -> bool:
    """Whether the density has a spike at a bound, or jumps within the parameter's range."""
    for _, part, _ in prior.pieces:
        width = np.ptp(part.quantile([0.25, 0.75]))
        for end in filter(np.isfinite, part.support):
            drops = part.pdf(inside(end, part.support)) * width > 1e-9
            if part.order(end) < 1 or (part.order(end) == 1 and drops and end not in whole_range):
                return True
    return False


def _elir(prior: Prior, information: _Information) -> float:
    """Return the expected local information ratio, or NaN if its sum does not converge."""
    edges, steps = prior.panels.edges, _MARGINAL_STEPS if prior.hyperpriors else _STEPS
    # A shape just over 1 puts its curvature far beyond the last of its mass.
    ladder = np.ptp(edges) * 2.0 ** np.arange(-2, 22)
    edges = np.concatenate([edges[0] - ladder[::-1], edges, edges[-1] + ladder])
    z = np.unique(np.linspace(edges[:-1], edges[1:], steps + 1))
    curves = _curves(prior, information, z)
    bulk = [piece.prior.quantile(np.linspace(0.01, 0.99, 25)) for piece in prior.pieces]
    usual = _curves(prior, information, unconstrain(np.ravel(bulk), *prior.support))[3]
    heavy = z[curves[3] > usual[np.isfinite(usual)].max() + _HEAVIEST]
    stops = np.array([-np.inf, *heavy, np.inf])
    stop = np.searchsorted(stops, prior.panels.edges[np.argmax(prior.panels.masses)])
    curves = curves[:, np.isfinite(curves).all(0) & (stops[stop - 1] < z) & (z < stops[stop])]
    # The coarse grid must keep the panels' edges: any kink lies on one.
    first = np.argmax(np.isin(curves[0], edges)) % 2
    fine, coarse = _terms(*curves), _terms(*curves[:, first::2])
    error = abs(fine.sum() - coarse.sum()) + abs(fine[:steps].sum()) + abs(fine[-steps:].sum())
    if prior.hyperpriors:
        error += _in_spikes(fine, *curves[:3])
    if not error <= _AGREEMENT * np.abs(fine).sum():
        return np.nan
    return max(float(4 * fine.sum() - coarse.sum()) / 3, 0.0)  # Richardson's extrapolation


def _curves(prior: Prior, information: _Information, z: Array) -> Array:
    """Return rows of z, the log density, log(dtheta/dz), and the curvature's log weight."""
    at, log_slope = constrain(z, *prior.support)
    log_density = prior.log_density(at)
    log_weight = log_density - information(at) - log_slope
    return np.array(np.broadcast_arrays(z, log_density, log_slope, log_weight))


def _terms(z: Array, log_density: Array, log_slope: Array, log_weight: Array) -> Array:
    """Return the terms of a Stieltjes sum over the score's increments, which counts kinks too."""
    score = np.diff(log_density) / np.diff(z)
    bend = score * np.diff(log_slope)  # the part of the curvature that is due to the change to z
    weight = np.exp(log_weight[1:-1])
    return np.where(weight > 0, weight * ((bend[:-1] + bend[1:]) / 2 - np.diff(score)), 0)


def _in_spikes(terms: Array, z: Array, log_density: Array, log_slope: Array) -> float:
    """Return the sum over the sharpest 0.01% of the mass, where a marginal may hide a pole."""
    masses = (np.exp(log_density + log_slope) * np.gradient(z))[1:-1]
    order = np.argsort(-np.nan_to_num(np.abs(terms) / masses))
    return float(np.abs(terms[order][np.cumsum(masses[order]) < 1e-4]).sum())
