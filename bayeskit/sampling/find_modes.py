"""Set up the search for a target's modes from its priors and data, and explain any failure."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import ndtr

from bayeskit.errors import InferenceError, InputError
from bayeskit.model import has_hints
from bayeskit.numerics import POSITIVE, Array, Density, Indices, Mode, find_peak, finite
from bayeskit.priors import Prior
from bayeskit.sampling.modes.boxes import Part, marginal_peak, spike_share
from bayeskit.sampling.modes.search import (
    MAX_MISSED_MASS,
    SCORES,
    Modes,
    Space,
    TooRugged,
    TooSymmetric,
    find_modes,
)
from bayeskit.sampling.modes.symmetry import MOST_IMAGES
from bayeskit.sampling.target import Target

SYMMETRY_ADVICE = (
    "If labels can be exchanged, as in a mixture, order them with "
    "transform=pm.distributions.transforms.ordered. If a sign is free, give it a positive prior."
)
_MOST_STARTS = 4000
_DATA_LEVELS = np.linspace(0, 1, 33)
_FUNNEL_DEPTH = 12.0  # a scale whose log has fallen this far is sliding down a funnel
_VAGUE_QUARTILE_RATIO = 1000.0  # a prior whose quartiles differ by this factor is vague
_SOFTNESS = 0.5  # the sd of the penalty above a ceiling, in the log of a scale
_POOLED_DIP = 10.0  # nats; enough to cross the flat stretch where groups are pooled
_LATENT_SPREAD = 2.0  # widens the search along a coordinate whose prior has no quantiles


def find_target_modes(target: Target, peaks: Mapping[str, Array]) -> Modes:
    """Return the target's modes. ``peaks`` are those of the exact posterior, if there is one."""
    if has_hints(target.model):
        return find_modes(finite(target.density()), _hinted_starts(target, peaks))
    return _search(target)


def _hinted_starts(target: Target, peaks: Mapping[str, Array]) -> Array:
    """Return a start for each combination of the unknowns' prior medians and the data's hints."""
    options = {}
    for name, prior in target.unknowns.items():
        hints = target.model.hints(name)
        middle = prior.median() if prior.proper and not prior.hyperpriors else np.nan
        values = np.array([*peaks.get(name, [middle]), *hints])
        lower, upper = prior.support
        options[name] = np.unique(np.where((lower < values) & (values < upper), values, middle))
    rows = list(itertools.islice(itertools.product(*options.values()), _MOST_STARTS))
    return target.coordinates(
        dict(zip(options, np.array(rows).T, strict=True)), np.zeros((len(rows), target.size))
    )


def _search(target: Target) -> Modes:
    """Find the modes, climbing from the priors' medians and PyMC's initial point, then widely."""
    initial = np.nan_to_num(target.initial_point())
    density: Density = target.density()
    if len(scales := _vague_scales(target)):
        initial, density = _with_capped_scales(target, initial, scales)
    space = _search_space(target, initial)
    starts = np.array([space.quantiles[len(SCORES) // 2], initial])
    if target.group_level:
        space = space._replace(floor=funnel_floor(target, starts))
    density = finite(density, space.floor)
    try:
        found = find_modes(density, starts, space)
    except TooRugged as error:
        name = target.name_at(error.args[0])
        raise InferenceError(
            f"The posterior has more modes along {name} than the search can tell apart. "
            f"Narrow the prior of {name} to the values that you think possible."
        ) from None
    except TooSymmetric:
        raise InferenceError(
            f"The posterior has over {MOST_IMAGES:,} modes that mirror each other. "
            f"{SYMMETRY_ADVICE}"
        ) from None
    if found.modes:
        return found
    # Every climb ended at a wall or in a funnel, but NUTS may still manage.
    places = [*starts, *space.quantiles]
    usable = (Mode(z, density(z)[0], np.ones(target.size)) for z in places)
    if first := next((mode for mode in usable if mode.height > -math.inf), None):
        return found._replace(modes=[first])
    raise InputError(
        "The model's density is zero, or has no gradient, wherever its priors point. Are the "
        "data possible under it? pm_model.debug() names the variable at fault."
    )


def _is_vague(prior: Prior) -> bool:
    """Return whether the prior leaves even a scale's order of magnitude open."""
    if prior.hyperpriors:
        return False
    return not (
        prior.proper and prior.quantile(0.75) / _VAGUE_QUARTILE_RATIO < prior.quantile(0.25)
    )


def _vague_scales(target: Target) -> Indices:
    """Return the columns of the group scales that have vague priors."""
    chosen = np.zeros(target.size, bool)
    for name, columns in target.slices.items():
        if name in target.unknowns and target.model.variable(name).group_scale:
            chosen[columns] = _is_vague(target.unknowns[name])
    return np.flatnonzero(chosen)


def _with_capped_scales(target: Target, start: Array, scales: Indices) -> tuple[Array, Density]:
    """Return where these group scales' marginal density peaks, and a density penalised above that.

    Under a vague prior, a non-centred density goes on rising as the scale grows and the groups'
    coordinates shrink. A climb would report a new mode wherever it stopped, far from the mass.
    """
    density = finite(target.density())
    rough = Mode(start, density(start)[0], np.full(target.size, 2.0))
    peak = marginal_peak(density, Part.unbounded(rough), scales, scales, _POOLED_DIP)
    _refuse_hidden_spikes(target, peak, scales)

    def capped(z: Array) -> tuple[Any, Array]:
        height, slope = density(z)
        excess = np.zeros(z.shape)
        excess[..., scales] = np.maximum(z[..., scales] - peak.z[scales], 0) / _SOFTNESS
        return height - np.vecdot(excess, excess) / 2, slope - excess / _SOFTNESS

    return peak.z, capped


def _refuse_hidden_spikes(target: Target, peak: Mode, scales: Indices) -> None:
    """Raise if a prior's spike at zero holds posterior mass too thinly spread for NUTS to find."""
    density = finite(target.density())
    for column in scales:
        prior = target.unknowns[name := target.name_at(column)]
        if not (prior.support[0] == 0 and 0 < (order := prior.order(0)) < 1):
            continue
        if (share := spike_share(density, peak, column, scales, order)) > MAX_MISSED_MASS:
            raise InferenceError(
                f"{name} ~ {prior} has so sharp a spike at zero that about {share:.1%} of the "
                "posterior stays there, against the data and out of the reach of NUTS. "
                f"Give {name} a prior without one, such as a HalfNormal or a HalfCauchy."
            )


def _search_space(target: Target, start: Array) -> Space:
    plain = {n: p for n, p in target.unknowns.items() if p.proper and not p.hyperpriors}
    centre, sds = _latent_spread(target, start)
    quantiles = target.coordinates(
        {name: prior.quantile(ndtr(SCORES)) for name, prior in plain.items()},
        centre + _LATENT_SPREAD * sds * SCORES[:, None],
    )
    shapes, positions = target.graph.coordinates.shapes, np.arange(target.size)
    variables = {
        name: positions[columns].reshape(shapes[name]) for name, columns in target.slices.items()
    }
    hints = at_the_data(target, start)
    return Space(np.sort(quantiles, axis=0), variables, target.group_scales, hints)


def _latent_spread(target: Target, start: Array) -> tuple[Array, Array]:
    """Return a centre and sd for each coordinate, over which to search latent variables.

    They are the prior's peak and sd for a variable that is not standardised, and otherwise
    ``start`` and 1.
    """
    model, centre, sds = target.model, start.copy(), np.ones(target.size)
    for name in model.latent:
        proper = name not in model.joint_priors or model.joint_priors[name].proper
        if proper and target.graph.coordinates.is_unscaled(name):
            density, columns = finite(target.prior_density(name)), target.slices[name]
            others = np.delete(np.arange(target.size), columns)
            peak = find_peak(density, start, np.ones(target.size), others)
            centre[columns], sds[columns] = peak.z[columns], peak.widths[columns]
    return centre, sds


def at_the_data(target: Target, z: Array) -> Array:
    """Return copies of ``z``, each with the unknowns set to one observed value, where possible.

    A location has a mode at data that it otherwise takes for outliers, with no slope to lead there.
    """
    observed = [np.ravel(array.values) for array in target.model.likelihood.observed.values()]
    thinned = (array[:: 1 + array.size // 10_000] for array in observed if array.size)
    quantiles = [np.quantile(array, _DATA_LEVELS, method="inverted_cdf") for array in thinned]
    if not quantiles:
        return z[None]
    values = np.unique(quantiles).astype(float)
    return target.coordinates(dict.fromkeys(target.unknowns, values), np.tile(z, (len(values), 1)))


def funnel_floor(target: Target, starts: Array) -> Array:
    """Return lower bounds, far below ``starts``, past which a positive variable is in a funnel.

    All positive variables get one, since with a latent value for each datum even the noise has a
    funnel.
    """
    floor = np.full(target.size, -np.inf)
    for name, columns in target.slices.items():
        if target.model.variable(name).range == POSITIVE:
            floor[columns] = starts[:, columns].min(0) - _FUNNEL_DEPTH
    return floor
