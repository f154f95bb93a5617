"""A quantity's distribution before the data, and whether it is proper."""

from __future__ import annotations

from functools import cache

import numpy as np

from bayeskit.errors import NotApplicableError
from bayeskit.exact import expressions
from bayeskit.expressions import Expression, Reference
from bayeskit.formatting import listed
from bayeskit.model import Model
from bayeskit.model.draws import derive, leading_shape, values_of
from bayeskit.model.joint_prior import exact_prior, prior_draws, prior_points, with_proper_priors
from bayeskit.model.lookup import defined, locate, may_tie, unknown_behind
from bayeskit.numerics import REAL, Array, quietly
from bayeskit.posterior import Posterior
from bayeskit.posterior.draws import Draws
from bayeskit.priors import Point
from bayeskit.priors.wrappers import tilts_hyperpriors
from bayeskit.sampling.runs import PRIOR, stream

_CHAINS = 4  # independent draws are split into chains, as `Draws` expects
_NUMBERS = 100_000  # drawn in each chain, so a model with many unknowns gets fewer draws
_DRAWS_PER_CHAIN = 1000, 10_000  # the fewest and the most
_DRAWS_UNDER_BELIEFS = 10_000  # in all; rejection sampling makes each one costly


@quietly
def has_proper_prior(model: Model, quantity: str) -> bool:
    """Whether every improper prior is on a parameter that the quantity does not depend on."""
    if model.proper or quantity in model.known:
        return True
    if model.folded.rest:  # a belief may tie it to any of them
        return False
    derived = []
    for source in model.names.sources(quantity):
        if source in model.known:
            continue
        named = source in model.unknowns or source in model.variables
        variable = source if named else locate(model, source)[0]
        if variable not in model.unknowns:
            derived.append(variable)
        elif not model.normalised_priors.get(variable, model.unknowns[variable]).proper:
            return False
    if not derived or model.latent:
        return not derived

    # Replace the improper priors by narrow ones and by wide ones, and see if the draws change.
    def drawn(scale: float) -> list[Array]:
        rng = stream(0, PRIOR)
        found = derive(model, rng, prior_points(with_proper_priors(model, scale), 100, rng), {})
        return [found[name if name in found else f"{name}_new"] for name in derived]

    return all(map(np.array_equal, drawn(1), drawn(1e4)))


def require_proper_prior(model: Model, quantity: str, what: str) -> None:
    if not has_proper_prior(model, quantity):
        model.require_proper_priors(what)


@quietly
def prior_of(model: Model, quantity: str) -> Posterior:
    """Return a quantity's prior, beliefs included: exact where possible, else simulated."""
    what, (variable, _) = f"The prior of {quantity}", locate(model, quantity)
    expression = model.names.expression(quantity)
    model.require_normalised_prior(what, quantity)
    require_proper_prior(model, quantity, what)
    hyperparameters = expression.variables.keys() & (model.unknowns.keys() - model.slots.keys())
    if hyperparameters and any(map(tilts_hyperpriors, model.scalar_priors.values())):
        raise NotApplicableError(
            f"Truncating a prior changes that of {listed(hyperparameters)} in an unknown way."
        )

    if model.names.formula(variable) or variable in model.names.computed:
        if pushforward := expressions.of_prior(model, quantity):
            return Posterior(pushforward, quantity)
    elif prior := exact_prior(model, unknown_behind(model, quantity) or variable):
        return Posterior.from_prior(prior)

    _refuse_costly_simulation(model, expression, what)
    values = _simulate(with_proper_priors(model), expression, what)
    chains = values[: len(values) // _CHAINS * _CHAINS].reshape(_CHAINS, -1)
    # With a bounded support, `Draws` would take a value on its end for a rounding error.
    support = REAL if may_tie(model, variable) else model.support(variable)
    return Posterior(Draws(chains, support), quantity)


def _refuse_costly_simulation(model: Model, expression: Expression, what: str) -> None:
    """Refuse what needs heavy work in PyMC, as a comparison asks this for each of its priors."""
    names = expression.variables.keys() - model.known.keys()
    if model.beliefs:
        if mean_responses := names & model.names.computed.keys():
            beliefs = listed(factor.title for factor in model.factors)
            raise NotApplicableError(
                f"The prior of {listed(mean_responses)} is not known under the {beliefs}."
            )
    elif model.latent and not names <= model.unknowns.keys():
        raise NotApplicableError(
            f"{what} is not known, as it rests on group-level variables or joint priors. Use "
            "variables that have priors of their own."
        )


def _simulate(model: Model, expression: Expression, what: str) -> Array:
    """Return the expression's value at independent draws from the model's joint prior."""
    names, rng = expression.variables.keys(), stream(0, PRIOR)
    per_chain = int(np.clip(_NUMBERS // max(model.size, 1), *_DRAWS_PER_CHAIN))
    count = _DRAWS_UNDER_BELIEFS if model.beliefs else _CHAINS * per_chain
    parameters = prior_draws(model, names, count, rng)
    # A mixture or a truncation keeps no draws of its hyperparameters, for an array to share.
    undrawn = model.unknowns.keys() - parameters.keys()
    if any(name in names or model.shape(model.holder(name)) for name in undrawn):
        raise NotApplicableError(
            f"{what} is not known, as it rests on hyperparameters inside a mixture or a "
            "truncation. Give those as numbers."
        )
    draws = values_of(model, names, parameters)

    def new_group(name: str) -> Array:
        points = {parameter: Point.at(values) for parameter, values in parameters.items()}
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

    values = expression.evaluate(read)
    # A Cauchy prior behind a log link takes two mean responses to infinity, leaving no contrast.
    overflowing = [name for name in names if not np.isfinite(draws.get(name, 0)).all()]
    if overflowing and np.isnan(values).any():
        raise NotApplicableError(
            f"{what} is not known, as the priors' tails make {listed(overflowing)} overflow. "
            "Use priors with lighter tails."
        )
    return defined(expression, values, leading_shape(model, draws))
