"""A quantity's distribution before the data, as a `Posterior`."""

from __future__ import annotations

import numpy as np

from bayeskit.errors import NotApplicableError
from bayeskit.exact import expression_prior
from bayeskit.expressions import Expression
from bayeskit.formatting import listed
from bayeskit.model import (
    Model,
    defined,
    exact_prior,
    locate,
    may_tie,
    require_normalised_prior,
    require_proper_prior,
    simulated,
    with_proper_priors,
)
from bayeskit.numerics import REAL, Array, quietly
from bayeskit.posterior import Draws, Posterior
from bayeskit.priors import tilts_hyperpriors
from bayeskit.sampling import PRIOR, stream

_CHAINS = 4  # independent draws are split into chains, as `Draws` expects
_NUMBERS = 100_000  # drawn in each chain, so a model with many unknowns gets fewer draws
_DRAWS_PER_CHAIN = 1000, 10_000  # the fewest and the most
_MOST_ROWS = 2e7  # over all the draws of a quantity that averages over the data
_DRAWS_UNDER_BELIEFS = 10_000  # in all; rejection sampling makes each one costly


@quietly
def prior_of(model: Model, quantity: str) -> Posterior:
    """Return a quantity's prior, beliefs included: exact where possible, else simulated."""
    what, (variable, _) = f"The prior of {quantity}", locate(model, quantity)
    expression = model.names.expression(quantity)
    require_normalised_prior(model, what, quantity)
    require_proper_prior(model, quantity, what)
    hyperparameters = expression.variables.keys() & (model.unknowns.keys() - model.slots.keys())
    if hyperparameters and any(map(tilts_hyperpriors, model.scalar_priors.values())):
        raise NotApplicableError(
            f"Truncating a prior changes that of {listed(hyperparameters)} in an unknown way."
        )

    if model.names.formula(variable) or variable in model.names.computed:
        if pushforward := expression_prior(model, quantity):
            return Posterior(pushforward, quantity)
    elif prior := exact_prior(model, quantity):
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
    per_chain = int(np.clip(_NUMBERS // max(model.size, 1), *_DRAWS_PER_CHAIN))
    count = _DRAWS_UNDER_BELIEFS if model.beliefs else _CHAINS * per_chain
    if model.names.computed.keys() & expression.variables:  # each draw is a pass over the data
        affordable = _MOST_ROWS // max(model.likelihood.sample_size, 1)
        count = int(np.clip(affordable, _DRAWS_PER_CHAIN[0], count))
    read = simulated(model, expression.variables, count, stream(0, PRIOR))
    values = expression.evaluate(read)
    # A Cauchy prior behind a log link takes two mean responses to infinity, leaving no contrast.
    overflowing = {r.variable: r for r in expression.references if not np.isfinite(read(r)).all()}
    if overflowing and np.isnan(values).any():
        raise NotApplicableError(
            f"{what} is not known, as the priors' tails make {listed(overflowing)} overflow. "
            "Use priors with lighter tails."
        )
    return defined(expression, values, np.shape(values))
