"""What the priors alone say about a quantity."""

from __future__ import annotations

import numpy as np

from bayeskit.errors import NotApplicableError
from bayeskit.inference.quantities import locate, unknown_behind
from bayeskit.inference.runs import PRIOR, stream
from bayeskit.model import Model
from bayeskit.model.draws import derive
from bayeskit.model.likelihood import Points, Rng
from bayeskit.numerics import inside, quietly
from bayeskit.posterior import Posterior
from bayeskit.posterior.draws import Draws
from bayeskit.priors import Point
from bayeskit.priors.wrappers import tilts_hyperpriors

_SHAPE = (4, 10_000)


def prior_points(model: Model, count: int | tuple[int, ...], rng: Rng) -> Points:
    """Draws of each parameter, known ones too. Arrays are flat along a last axis."""
    size = tuple(np.atleast_1d(count).tolist())
    points = {name: Point.at(np.full(size, value)) for name, value in model.known.items()}
    for name, prior in model.priors.items():
        elements = (int(np.prod(model.shape(name))),) if model.shape(name) else ()
        points[name] = Point.at(inside(prior.sample(size + elements, rng), prior.support))
    return points


@quietly
def prior_of(model: Model, quantity: str) -> Posterior:
    """A quantity's distribution before the data: exact where possible, else simulated."""
    variable, index = locate(model, quantity)
    model.require_normalised_prior(f"The prior of {quantity}", quantity)
    if unknown := unknown_behind(model, quantity):
        if unknown not in model.slots and any(tilts_hyperpriors(p) for p in model.priors.values()):
            raise NotApplicableError(
                f"Truncating a prior changes that of {unknown} in an unknown way."
            )
        if not (prior := model.unknowns[unknown]).proper:
            raise NotApplicableError(f"{prior} is improper, so it has no summaries.")
        return Posterior.from_prior(prior)
    model.require_proper_priors(f"The prior of {quantity}")
    if exact := model.derived_exactly(model.slots).get(variable):
        return Posterior.from_prior(exact)
    if model.latent:
        raise NotApplicableError(
            f"The prior of {quantity} is not known, as it rests on variables that keep their "
            "PyMC priors. Use a variable that is listed in the model's .priors."
        )
    rng = stream(0, PRIOR)
    derived = derive(model, rng, prior_points(model, _SHAPE, rng), {})
    if variable not in derived:  # before the data, a group is like a new one
        variable, index = f"{variable}_new", 0
    draws = derived[variable].reshape(*_SHAPE, -1)[..., index]
    return Posterior(Draws(draws, model.support(variable)), quantity)
