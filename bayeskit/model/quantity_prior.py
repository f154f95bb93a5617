"""The prior of any quantity, which follows from the model's joint prior.

`exact_prior` gives it where a formula or an integral does, and `simulated` gives draws of it.
`induced_prior` turns either into a density on the quantity's unbounded scale, to divide by.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bayeskit.errors import NotApplicableError
from bayeskit.expressions import Expression, Reference
from bayeskit.formatting import listed
from bayeskit.model.draws import derive, values_of
from bayeskit.model.joint_prior import (
    believed_prior,
    believed_quantity,
    folded_prior,
    prior_draws,
    unfolded,
    with_proper_priors,
)
from bayeskit.model.likelihood import Rng
from bayeskit.model.lookup import variables_read
from bayeskit.model.parts import SeparableArray
from bayeskit.model.requirements import require_normalised_prior, require_proper_priors
from bayeskit.model.scales import SD_LEVELS, Scale
from bayeskit.model.specification import Specification
from bayeskit.numerics import POSITIVE, REAL, Array, Interval, PrecisePoint, quietly, within
from bayeskit.priors import SOUND_DEPTH, Gamma, Normal, Prior
from bayeskit.variable import element_labels

_MOST_DRAWS, _FEWEST_DRAWS = 200_000, 10_000
_MOST_NUMBERS = 2e7  # computed in a simulation, which takes about half a second
_KNOTS = 200  # an even number, so that none lies on a spike at the centre
_BINS, _TAIL_DRAWS = 48, 25
_MOST_TERMS = 300  # in a sum of normal parameters
_NORMAL_REACH = 6  # sds, past which the error in a fitted normal's sd would matter


def exact_prior(model: Specification, quantity: str) -> Prior | None:
    """Return the prior of a variable or of an element, or None if it would need draws."""
    if model.folded.rest:
        return believed_prior(model)[0] if quantity == believed_quantity(model) else None
    if model.names.formula(quantity):
        return None
    if stated := _stated_prior(model, quantity):
        return stated
    [(name, place)], likelihood = model.names.expression(quantity).references, model.likelihood
    if place is None:
        return folded_prior(model, name)
    if isinstance(likelihood, SeparableArray) and not (model.beliefs or model.point_masses):
        [(array, variable)] = likelihood.parameters.items()
        priors = [_stated_prior(model, label) for label in element_labels(array, variable.axes)]
        if all(prior and not prior.hyperpriors for prior in priors):
            return likelihood.element_exactly(name, place, priors)  # type: ignore[arg-type]
    return None


def _stated_prior(model: Specification, quantity: str) -> Prior | None:
    """Return the prior stated for an unknown or its element, unless a belief alters it."""
    if model.folded.rest or model.names.formula(quantity):
        return None
    priors, [(name, _)] = model.normalised_priors, model.names.expression(quantity).references
    return priors.get(quantity) or priors.get(name) or model.unknowns.get(quantity)


def simulated(
    model: Specification, variables: Collection[str], count: int, rng: Rng
) -> Callable[[Reference], Array]:
    """Draw from the joint prior, and return a function that reads these variables or a parameter.

    It suits `Expression.evaluate`. Under a narrow belief there may be fewer than ``count`` draws.
    """
    parameters = prior_draws(model, variables, count, rng)
    # A mixture or a truncation keeps no draws of its hyperparameters, for an array to share.
    is_derived = not set(variables) <= {*model.unknowns, *model.known}
    for name in model.unknowns.keys() - parameters.keys():
        holder = model.holder(name)
        if name in variables or (model.shape(holder) and (is_derived or holder in variables)):
            raise NotApplicableError(
                f"The prior of {listed(variables)} is not known, as it rests on hyperparameters "
                "inside a mixture or a truncation. Give those as numbers."
            )
    draws = values_of(model, variables, parameters)

    def new_group(name: str) -> Array:
        points = {parameter: PrecisePoint.at(values) for parameter, values in parameters.items()}
        return derive(model, rng, points, {})[f"{name}_new"]

    @cache
    def read(reference: Reference) -> Array:
        name, place = reference
        if name in draws:
            return draws[name] if place is None else draws[name][..., place]
        # Groups that are integrated out have no draws. Before the data, each is like a new one.
        if place is not None:
            return new_group(name)
        return np.stack([new_group(name) for _ in range(model.variable(name).size)], -1)

    return read


def has_proper_prior(model: Specification, quantity: str) -> bool:
    """Whether every improper prior is on a parameter that the quantity does not depend on."""
    if model.proper or quantity in model.known:
        return True
    expression = model.names.expression(quantity)
    is_derived = not {*variables_read(model, expression).values()} <= model.unknowns.keys()
    if model.folded.rest or (is_derived and model.latent):  # these may tie it to any parameter
        return False
    return not any(_improper_sources(model, expression))


def require_proper_prior(model: Specification, quantity: str, what: str) -> None:
    if not has_proper_prior(model, quantity):
        require_proper_priors(model, what)


def _improper_sources(model: Specification, expression: Expression) -> Iterator[str]:
    """Find the parameters with improper priors that an expression depends on.

    A derived variable depends on those whose width changes its draws.
    """
    read = variables_read(model, expression)
    derived = [reference for reference, name in read.items() if name not in model.unknowns]
    plain = replace(model, beliefs=())

    @cache
    @quietly
    def drawn(widened: str) -> Array:
        variables = {reference.variable for reference in derived}
        proper = with_proper_priors(plain, widened)
        values = map(simulated(proper, variables, 100, np.random.default_rng(0)), derived)
        return np.concatenate(list(values), axis=None)

    def moves_derived(name: str) -> bool:
        return bool(derived) and not np.array_equal(drawn(""), drawn(name), equal_nan=True)

    improper = (name for name, prior in model.normalised_priors.items() if not prior.proper)
    return (name for name in improper if name in read.values() or moves_derived(name))


class Induced(NamedTuple):
    """A quantity's prior on its unbounded scale."""

    log_density: Callable[[Array], Array]
    centre: float = np.nan  # this and the spread are NaN if it is improper
    spread: float = np.nan
    known: Interval = REAL  # the range that the draws cover; beyond it, it is extrapolated
    is_cut: bool = False  # whether it rules out part of the scale


_FLAT = Induced(np.zeros_like)


def induced_prior(model: Specification, quantity: str) -> Induced:
    """Return a quantity's prior: by formula or quadrature, or else from a seeded simulation.

    If the quantity depends on a location with an improper prior, its prior is taken to be flat.
    """
    key = f"induced prior of {quantity}"
    if key not in model.memo:
        model.memo[key] = _induced_prior(model, quantity, Scale.of(model, quantity))
    return model.memo[key]  # type: ignore[return-value]


@quietly
def _induced_prior(model: Specification, quantity: str, scale: Scale) -> Induced:
    for belief in (belief for belief in model.beliefs[-1:] if belief.correction):
        about = model.names.expression(belief.quantity)
        name = (
            quantity.partition("[")[0]
            if about.axes and not model.names.formula(quantity)
            else quantity
        )
        if about.tree == model.names.expression(name).tree:
            return _of_distribution(belief.prior, scale)
        if about.tree == model.names.expression(scale.linked(model, name)).tree:
            return _of_distribution(belief.prior, Scale())
    if (stated := _stated_prior(model, quantity)) and not stated.hyperpriors:
        return _of_distribution(stated, scale)
    require_normalised_prior(model, f"A prior on {quantity}", quantity)
    if stated:  # its density would cost an integral over its hyperpriors
        return _of_draws(scale.unbounded(stated.sample(_MOST_DRAWS, np.random.default_rng(0))))
    scope = model.structure.scope(*model.names.sources(quantity))
    if any(model.variable(name).improper for name in scope.intersection(model.latent)):
        return _FLAT
    expression = model.names.expression(quantity)
    if improper := list(_improper_sources(model, expression)):
        if not (proper := _proper_limit(model, improper, scale)):
            _require_left_improper(model, quantity, improper)
            return _FLAT
        model = proper
    model = with_proper_priors(model)
    if exact := exact_prior(model, quantity):
        return _interpolated(_of_distribution(exact, scale), scale)
    if scale.range == REAL and (normal := _sum_of_normals(model, expression)):
        return _of_distribution(normal, scale)
    count = _draw_count(model, expression)
    read = simulated(model, expression.variables, count, np.random.default_rng(0))
    return _of_draws(scale.unbounded(np.ravel(expression.evaluate(read))))


def _of_distribution(prior: Prior, scale: Scale) -> Induced:
    where = scale.centre_and_spread(prior) if prior.proper else ()
    found = Induced(partial(scale.log_density, prior), *where)
    return found._replace(is_cut=not within(scale.range, prior.support))


def knots_about(centre: float, spread: float, scale: Scale) -> Array:
    """Return spline knots that reach far, and are dense at the centre in case of a cusp there."""
    finest, reach = 1e-3 * spread, 200 * spread if scale.range == REAL else max(20, 8 * spread)
    return centre + finest * np.sinh(np.linspace(-1, 1, _KNOTS) * np.arcsinh(reach / finest))


def _interpolated(exact: Induced, scale: Scale) -> Induced:
    """Return a spline through a density that costs an integral, as far out as it is accurate."""
    from scipy.interpolate import CubicSpline

    knots = knots_about(exact.centre, exact.spread, scale)
    heights = exact.log_density(knots)
    accurate = np.isfinite(heights) & (heights > heights[np.isfinite(heights)].max() - SOUND_DEPTH)
    spline = CubicSpline(knots[accurate], heights[accurate], extrapolate=False)
    return exact._replace(log_density=lambda z: np.fmax(spline(z), -np.inf))


def _sum_of_normals(model: Specification, expression: Expression) -> Normal | None:
    """Return the exact prior of a quantity that is linear in independent normal parameters."""
    priors = {
        name: prior
        for name, prior in model.folded.priors.items()
        if isinstance(prior, Normal) and not prior.hyperpriors
    }
    size = sum(model.variable(name).size for name in priors)
    if model.folded.rest or not 0 < size <= _MOST_TERMS:
        return None
    count = 2 * size + 1000
    read = simulated(model, expression.variables, count, np.random.default_rng(0))
    values = np.ravel(expression.evaluate(read))
    scores = ((read(Reference(name)) - prior.mean()) / prior.sd() for name, prior in priors.items())
    design = np.column_stack([np.ones(count), *scores])
    if not np.isfinite(values).all():
        return None
    weights = np.linalg.lstsq(design, values)[0]
    sd = float(np.linalg.norm(weights[1:]))
    is_linear = np.abs(design @ weights - values).max() < 1e-7 * sd
    return Normal(float(weights[0]), sd) if is_linear and np.ptp(values) else None


def _require_left_improper(model: Specification, quantity: str, improper: Collection[str]) -> None:
    """Refuse if priors on other derived quantities may have made this one's prior proper."""
    others = [factor.expression for factor in unfolded(model) if factor.correction]
    improper = [name for name in improper if model.support(name) != POSITIVE] or improper
    if {name for other in others for name in _improper_sources(model, other)} >= {*improper}:
        raise NotApplicableError(
            f"{quantity} and {listed(map(str, others))} rest on the same improper priors, so what "
            "the prior on one says of the other cannot be worked out. Keep one of them, or give "
            f"{listed(improper)} proper priors."
        )


def _proper_limit(
    model: Specification, improper: Collection[str], scale: Scale
) -> Specification | None:
    """Return a model whose proper priors induce the same prior, or None if that prior is flat.

    A ratio of rates has the same prior under all very wide Gamma priors. An improper prior on the
    noise says nothing of an effect's size, so the noise is fixed at its estimate from the data.
    """
    slots = dict(model.slots)
    for name in improper:
        prior, hints = model.unknowns[name], model.hints(name)
        if model.support(name) != POSITIVE or not len(hints):
            return None
        if name not in getattr(model.likelihood, "forecasts", ()):
            slots[name] = float(hints[0])
        elif scale.range == POSITIVE and prior.order(0.0) > 0:
            largest = max(model.hints(other).max() for other in improper)
            slots[name] = Gamma(prior.order(0.0), 1e-4 / (largest or 1.0))
        else:
            return None
    return replace(model, slots=slots)


def _draw_count(model: Specification, expression: Expression) -> int:
    is_over_rows = model.names.computed.keys() & expression.variables
    cost = model.size + (model.likelihood.sample_size if is_over_rows else 0)
    if model.groups:
        whole = (name for name, place in expression.references if place is None)
        cost += sum(model.variable(name).size for name in whole)
    return int(np.clip(_MOST_NUMBERS / max(cost, 1), _FEWEST_DRAWS, _MOST_DRAWS))


def _of_draws(draws: Array) -> Induced:
    """Estimate a log density from a histogram: as a normal if that fits, and else as a spline."""
    from scipy.interpolate import make_splrep

    count, draws = len(draws), np.sort(draws[~np.isnan(draws)])
    farthest = -ndtri(_TAIL_DRAWS / max(len(draws), 4 * _TAIL_DRAWS))
    places = len(draws) * ndtr(np.linspace(-farthest, farthest, _BINS + 1))
    edges = np.unique(draws[places.astype(int)] if len(draws) else draws)
    edges = edges[np.abs(edges) < 1e100]
    if len(edges) < _BINS / 2:
        raise NotApplicableError(
            "The other priors pile it up on a few values, or make it overflow, so the prior that "
            "they give it cannot be worked out. Make those priors less vague."
        )
    counts = np.diff(np.searchsorted(draws, edges))
    normal = Normal(draws.mean(), draws.std()) if np.abs(draws).max() < 1e100 else None
    if normal:
        expected = count * np.diff(normal.cdf(edges))
        if np.sum((counts - expected) ** 2 / expected) < _BINS + 4 * np.sqrt(2 * _BINS):
            centre, reach = normal.mean(), _NORMAL_REACH * normal.sd()
            found = _of_distribution(normal, Scale())
            return found._replace(known=(centre - reach, centre + reach))

    low, centre, high = np.quantile(draws, SD_LEVELS)
    # On this axis a spike in the middle is spread out, and a power tail is a straight line.
    width = np.ptp(np.quantile(draws, [0.4, 0.6])) / 2 or (high - low) / 2
    cuts = np.arcsinh((edges - centre) / width)
    middles, heights = (cuts[1:] + cuts[:-1]) / 2, np.log(counts / count / np.diff(cuts))
    spline = make_splrep(middles, heights, w=np.sqrt(counts), s=len(counts))
    left, right = np.maximum(spline(middles[[0, -1]], nu=1) * [1, -1], 0.1)

    def log_density(z: Array) -> Array:
        place = np.arcsinh((z - centre) / width)
        nearest = np.clip(place, middles[0], middles[-1])
        fall = np.where(place < nearest, left, right) * np.abs(place - nearest)
        return spline(nearest) - fall - np.log(np.hypot(z - centre, width))

    return Induced(log_density, centre, (high - low) / 2, (float(edges[0]), float(edges[-1])))
