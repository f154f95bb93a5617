"""Evaluating a model at arrays of draws: in NumPy if it has formulas, else by its PyMC graph."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bayeskit.description import PRIOR
from bayeskit.errors import NotApplicableError
from bayeskit.model.beliefs import Factor, belief_name
from bayeskit.model.likelihood import Points, Rng
from bayeskit.model.specification import Specification
from bayeskit.numerics import Array, PrecisePoint, quietly
from bayeskit.variable import element_labels

if TYPE_CHECKING:
    from bayeskit.graph import ModelGraph

# Draws of each parameter, known ones too, and of the variables that keep their PyMC priors.
# All share their leading axes. An array's elements are flattened along one more, last, axis.
type Draws = Mapping[str, Array]


def leading_shape(model: Specification, draws: Draws) -> tuple[int, ...]:
    """Return the shape of the axes that index the draws, such as (chain, draw)."""
    name = next((name for name in draws if name not in model.known), None)
    values = draws[name or next(iter(draws))]
    return values.shape[:-1] if name and model.shape(name) else values.shape


def numbers_per_draw(model: Specification) -> int:
    """Return about how many numbers a fit holds for each draw."""
    derived = () if model.groups else model.derived
    return max(model.size, sum(model.variable(name).size for name in derived))


def free_values(model: Specification, graph: ModelGraph, draws: Draws) -> dict[str, Array]:
    """Return the graph's free variables that ``draws`` holds, with one row for each draw."""
    found = {}
    for name in graph.free_names:
        variable = model.variable(name)
        if name in draws:
            # An empty array, such as the effects of no studies, cannot tell its number of rows.
            rows = -1 if draws[name].size else math.prod(leading_shape(model, draws))
            found[name] = draws[name].reshape(rows, *variable.shape)
        elif (
            variable.axes and (labels := element_labels(name, variable.axes)) and labels[0] in draws
        ):
            elements = np.stack([draws[label] for label in labels], -1)
            found[name] = elements.reshape(-1, *variable.shape)
    return found


def derive(model: Specification, rng: Rng, points: Points, latent: Draws) -> dict[str, Array]:
    """Return draws of the derived quantities, except group effects that are integrated out."""
    if model.tractable:
        whole = model.with_whole_arrays(points)
        arrays = {
            name: whole[name].x for name in model.derived if name in model.likelihood.parameters
        }
        return arrays | model.tractable.derive(rng, whole)
    if not (names := [name for name in model.derived if name not in latent]):
        return dict(latent)
    draws = {name: point.x for name, point in points.items()} | dict(latent)
    return dict(latent) | _deterministics(model, names, draws)


def _deterministics(model: Specification, names: list[str], draws: Draws) -> dict[str, Array]:
    graph, leading = model.graph, leading_shape(model, draws)
    results = graph.deterministics(names, free_values(model, graph, draws), model.blueprint.numbers)
    return {
        name: np.asarray(values, float).reshape(*leading, *[-1] * bool(model.shape(name)))
        for name, values in zip(names, results, strict=True)
    }


def log_terms(
    model: Specification, names: list[str], draws: Draws, summed: bool = False
) -> list[Array]:
    """Return the log density of each named random variable or belief, or a Potential's value."""
    beliefs = dict(zip(belief_names(model), model.factors, strict=True))
    wanted = {name: beliefs[name] for name in names if name in beliefs}
    found = dict(zip(wanted, log_beliefs(model, list(wanted.values()), draws), strict=True))
    if others := [name for name in names if name not in beliefs]:
        found |= zip(others, _graph_terms(model, others, draws, summed), strict=True)
    return [found[name] for name in names]


def belief_names(model: Specification) -> list[str]:
    """Return the beliefs' names in the PyMC model and in a trace's ``log_prior``."""
    return list(map(belief_name, range(len(model.beliefs))))


@quietly
def log_beliefs(model: Specification, factors: Sequence[Factor], draws: Draws) -> list[Array]:
    """Return each belief's unnormalised log density. A prebuilt model loads no PyMC for this."""
    if not factors:
        return []
    values = values_of(model, {name for f in factors for name in f.expression.variables}, draws)
    return [f.log_density(values) + np.zeros(leading_shape(model, draws)) for f in factors]


def values_of(model: Specification, variables: Collection[str], draws: Draws) -> Draws:
    """Return ``draws`` together with these known or deterministic variables."""
    leading, found = leading_shape(model, draws), dict(draws)
    for name, value in model.known.items():
        elements = (model.variable(name).size,) if model.shape(name) else ()
        found[name] = np.full(leading + elements, value)
    for name in set(variables) - found.keys():
        if not isinstance(definition := model.definitions.get(name, ""), str):
            found[name] = definition.compute(model, draws)
    if not (names := sorted(name for name in variables if name not in found)):
        return found
    if model.tractable:
        points = {name: PrecisePoint.at(x) for name, x in found.items()}
        return found | derive(model, np.random.default_rng(0), points, {})
    return found | _deterministics(model, names, found)


def computed_quantities(model: Specification, draws: Draws) -> dict[str, Array]:
    """Return draws of the named quantities that code computes, such as mean responses."""
    given = model.definitions.items()
    return {name: code.compute(model, draws) for name, code in given if not isinstance(code, str)}


def _graph_terms(model: Specification, names: list[str], draws: Draws, summed: bool) -> list[Array]:
    graph, leading = model.graph, leading_shape(model, draws)
    terms = graph.log_terms(
        names, free_values(model, graph, draws), model.blueprint.numbers, summed
    )
    return [term.reshape(*leading, *term.shape[1:]) for term in terms]


def other_prior_terms(model: Specification) -> list[str]:
    """Name the prior terms that `log_priors` leaves out: joint priors, Potentials and beliefs."""
    potentials = [name for name, role in model.structure.potentials.items() if role == PRIOR]
    latent = [name for name in model.latent if not model.variable(name).group_level]
    top = [name for name in latent if name in model.priors or model.graph.is_top_level(name)]
    return top + potentials + belief_names(model)


def likelihood_potentials(model: Specification) -> list[str]:
    return [name for name, role in model.structure.potentials.items() if role != PRIOR]


@quietly
def log_priors(model: Specification, points: Points) -> dict[str, Array]:
    """Return the elementwise log density of each prior without hyperpriors or a point mass."""
    return {
        name: prior.log_density(points[name]) + np.zeros_like(points[name].x)
        for name, prior in model.unknowns.items()
        if not (prior.hyperpriors or prior.has_point_mass)
    }


def log_likelihood(model: Specification, points: Points, draws: Draws) -> Array:
    """Return the log likelihood of all the data at each draw."""
    if model.tractable:
        return model.log_likelihood(points)
    names = [*model.likelihood.observed, *likelihood_potentials(model)]
    return sum(log_terms(model, names, draws, summed=True), np.zeros(leading_shape(model, draws)))


def pointwise_log_likelihood(
    model: Specification, name: str, points: Points, draws: Draws
) -> Array:
    """Return the log likelihood of each observation of one variable, at each draw.

    Group effects are integrated out. An effect follows its one observation so closely that, given
    the effect, importance sampling could not leave that observation out.
    """
    if model.groups:
        return model.groups.group_log_likelihoods(points)
    return log_terms(model, [name], draws)[0]


def simulate(model: Specification, rng: Rng, draw: Draws) -> dict[str, Array]:
    """Simulate new data at one draw. Variables missing from the draw come from their priors."""
    likelihood = model.likelihood
    if model.tractable:
        whole = model.with_whole_arrays({name: PrecisePoint.at(x) for name, x in draw.items()})
        fresh = model.tractable.simulate(rng, {name: at.x for name, at in whole.items()}).observed
        return {name: np.asarray(observed.values) for name, observed in fresh.items()}
    if model.structure.potentials or not likelihood.observed:
        reason = "a Potential" if model.structure.potentials else "no observed variable"
        raise NotApplicableError(f"Data cannot be simulated from a model with {reason}.")
    graph = model.graph
    values = {name: rows[0] for name, rows in free_values(model, graph, draw).items()}
    try:
        return graph.simulate(rng, values, model.blueprint.numbers)
    except (NotImplementedError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise NotApplicableError(f"Data cannot be simulated from this model: {reason}") from error
