"""Walls: the places where a belief's density drops to zero, and NUTS would diverge.

A wall that concerns one unknown becomes a bound of that unknown, which PyMC's transform enforces.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bayeskit.errors import InputError
from bayeskit.expressions import Node, Span, propagate
from bayeskit.model import Draws, Factor, Model, Tractable, span_before_data, values_of
from bayeskit.numerics import Interval
from bayeskit.priors import Increasing, Prior, Truncated, log_mass_kept
from bayeskit.variable import element_labels

_MOST_SPLIT = 50  # elements of an array, for each to be declared with separate bounds
_NEAR = 0.5  # standard deviations from a wall to the nearest draw


class Bounded(NamedTuple):
    priors: dict[str, Prior]  # an array whose elements differ has an entry for each
    log_mass: float  # the total log mass that the truncated priors were normalised by


def bounded_priors(model: Model) -> Bounded:
    """Return `Model.scalar_priors`, each truncated to the values that the beliefs allow."""
    cuts: dict[str, Interval] = {}
    for factor in model.factors:
        for name, support in _supports(model, factor).items():
            if (limits := _allowed(model, factor, cuts.get(name, support))) != support:
                cuts[name] = limits
    priors, log_mass = {}, 0.0
    for name, prior in model.scalar_priors.items():
        split = any(label.startswith(f"{name}[") for label in cuts)
        for entry in element_labels(name, model.variable(name).axes) if split else [name]:
            priors[entry] = prior
            if split or name in cuts:
                whole = cuts.get(name, model.support(name))
                lower, upper = np.clip(cuts.get(entry, whole), *whole)
                with suppress(InputError):  # the mass that is kept underflows
                    priors[entry] = cut = Truncated(prior, lower, upper)
                    log_mass += model.variable(entry).size * log_mass_kept(cut)
    return Bounded(priors, log_mass)


def wall_advice(model: Model, draws: Draws) -> str:
    """Return advice on a belief whose wall these draws come close to; "" if there is none."""
    for factor in model.factors:
        for tree, wall in _walls(model, factor):
            values = values_of(model, factor.expression.variables, draws)
            x = replace(factor.expression, tree=tree).at(values)
            if np.abs(x - wall).min() <= _NEAR * x.std():
                return (
                    f"The {factor.title}, {factor.prior}, drops to zero where "
                    f"{tree.text or tree.name} passes {wall:g}. NUTS can only follow bounds on a "
                    "single parameter, so state one without that bound, such as a Normal."
                )
    return ""


def _walls(model: Model, factor: Factor) -> Iterator[tuple[Node, float]]:
    """Yield each wall that `bounded_priors` cannot remove, as a subexpression and its value."""
    supports = list(_supports(model, factor).values())
    limits = _allowed(model, factor, supports[0]) if supports else None
    for tree, allowed in factor.conditions:
        ends = propagate(tree, partial(_span, model, limits)).range
        for wall in allowed:
            if ends[0] < wall < ends[1] and not np.isclose(ends, wall, 1e-9, 1e-15).any():
                yield tree, wall


def _supports(model: Model, factor: Factor) -> dict[str, Interval]:
    """Return the support of each unknown that a belief constrains separately from all others."""
    if not (read := factor.sole_reference(model.known)):
        return {}
    (name, place), priors = read, model.scalar_priors
    name = _transforms(model).get(name, [name])[0]
    if name in priors and place is None:
        return {name: model.support(name)}
    labels = element_labels(name, model.variable(name).axes)
    chosen = labels if place is None else [labels[place]]
    if name in priors and len(labels) <= _MOST_SPLIT and not priors[name].hyperpriors:
        return dict.fromkeys(chosen, model.support(name))
    return {label: model.support(label) for label in chosen if label in priors}


def _transforms(model: Model) -> Mapping[str, tuple[str, Increasing]]:
    likelihood = model.likelihood
    return likelihood.transforms if isinstance(likelihood, Tractable) else {}


def _allowed(model: Model, factor: Factor, limits: Interval) -> Interval:
    """Narrow the limits of the belief's one unknown, cutting off ends with zero density."""
    return factor.allowed(limits, partial(_span, model))


def _span(model: Model, limits: Interval | None, name: str) -> Span:
    """Return the span of a variable in a belief, whose only unknown, if any, is in ``limits``."""
    if name in model.known or not limits:
        return span_before_data(model, name)
    if name in (transforms := _transforms(model)):
        return Span.between(*transforms[name][1].forward(np.array(limits)).tolist())
    return Span.between(*limits)
