"""A model's joint prior, beliefs included: draws from it, and its normalising constant."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from bayeskit.errors import NotApplicableError
from bayeskit.formatting import listed
from bayeskit.model.beliefs import Factor, tilted
from bayeskit.model.draws import Draws, free_values, log_beliefs
from bayeskit.model.likelihood import Points, Rng
from bayeskit.model.requirements import require_proper_priors
from bayeskit.model.scales import Scale
from bayeskit.model.specification import Specification
from bayeskit.numerics import Array, PrecisePoint, inside, log_sum_exp, quietly
from bayeskit.priors import Cauchy, Family, Prior, Truncated

_BATCH, _MOST_BATCHES = 20_000, 50  # of proposals, from which beliefs accept some
_MOST_NUMBERS = 5_000_000  # in one batch
_FEWEST = 200  # accepted, or effective, draws
_MASS_ERROR = 0.005  # relative


def with_proper_priors[M: Specification](model: M, widened: str = "") -> M:
    """Return the model with a Cauchy prior for each improper one, so that it can be drawn from.

    The draws are valid only for quantities that do not depend on the improper priors. The
    parameter ``widened`` gets a far wider prior than the others.
    """
    improper = (name for name, prior in model.normalised_priors.items() if not prior.proper)
    swaps = {
        name: Truncated(Cauchy(0, 1e4 if name == widened else 1), *model.support(name))
        for name in improper
    }
    return replace(model, slots={**model.slots, **swaps}) if swaps else model


def with_beliefs_folded[M: Specification](model: M) -> M:
    """Return a copy with the `folded` priors, dropping the beliefs that do not fold."""
    return replace(model, slots={**model.slots, **model.normalised_priors}, beliefs=())


def prior_points(model: Specification, count: int | tuple[int, ...], rng: Rng) -> Points:
    """Draw every parameter from its prior, times any beliefs about that parameter alone."""
    size = (count,) if isinstance(count, int) else count
    values = {name: np.full(size, value) for name, value in model.known.items()}

    def draw(name: str, prior: Prior, elements: tuple[int, ...]) -> Array:
        if isinstance(prior, Family) and prior.hyperpriors:  # an array's elements share them
            column = (..., None) if elements else ...
            hyperparameters = {
                k: draw(f"{name}_{k}", hyperprior, ())[column]
                for k, hyperprior in prior.hyperpriors.items()
            }
            x = prior.quantile_of(
                rng.random(size + elements), False, *prior.values(hyperparameters)
            )
        else:
            x = prior.sample(size + elements, rng)
        values[name] = x if prior.has_point_mass else inside(x, prior.support)
        return values[name]

    for name, prior in model.folded.priors.items():
        draw(name, prior, (model.variable(name).size,) if model.shape(name) else ())
    return {name: PrecisePoint.at(x) for name, x in values.items()}


def _proposals(model: Specification, wanted: Collection[str], count: int, rng: Rng) -> Draws:
    """Draw the parameters, and the latent variables that ``wanted`` and the beliefs depend on."""
    draws = {name: point.x for name, point in prior_points(model, count, rng).items()}
    read = [name for factor in unfolded(model) for name in factor.expression.variables]
    if missing := [name for name in read if name in model.unknowns and name not in draws]:
        raise NotApplicableError(f"{listed(missing)} cannot be drawn from a prior that is cut.")
    if model.names.computed.keys() & {*wanted, *read}:
        wanted, read = model.latent, []
    if model.latent and (needed := [name for name in (*wanted, *read) if name not in draws]):
        values, numbers = free_values(model, model.graph, draws), model.blueprint.numbers
        for name, rows in model.graph.draw_latent(needed, values, numbers, count, rng).items():
            draws[name] = rows.reshape(count, *[-1] * bool(model.shape(name)))
    return draws


def unfolded(model: Specification) -> list[Factor]:
    """Return the beliefs that cannot be multiplied into the prior of a single unknown."""
    return [model.factors[place] for place in model.folded.rest]


def _weighted_batches(
    model: Specification, propose: Callable[[int], Draws]
) -> Iterator[tuple[Draws, Array]]:
    count = max(min(_BATCH, _MOST_NUMBERS // max(model.size, 1)), _FEWEST)
    while True:
        draws = propose(count)
        yield draws, sum(log_beliefs(model, unfolded(model), draws), np.zeros(count))


@quietly
def accepted(
    model: Specification,
    propose: Callable[[int], Draws],
    count: int,
    rng: Rng,
    patient: bool = False,
) -> Draws:
    """Return up to ``count`` independent draws from the proposal times the `unfolded` beliefs.

    This is rejection sampling, with the largest weight seen so far as the bound. If ``patient``, it
    goes on until it has all ``count`` draws.
    """
    kept: Draws = {}
    levels, top = np.empty(0), -np.inf  # a draw is accepted if its level passes the bound
    for draws, weights in islice(
        _weighted_batches(model, propose), None if patient else _MOST_BATCHES
    ):
        levels = np.r_[levels, weights + rng.exponential(size=len(weights))]
        passed = levels > (top := max(top, weights.max()))
        joined = {n: np.concatenate([kept[n], x]) if kept else x for n, x in draws.items()}
        kept, levels = {name: x[passed] for name, x in joined.items()}, levels[passed]
        if len(levels) >= count:
            break
    if len(levels) < min(count, _FEWEST):
        raise _too_narrow(model)
    return {name: x[:count] for name, x in kept.items()}


def prior_draws(model: Specification, wanted: Collection[str], count: int, rng: Rng) -> Draws:
    """Draw the parameters, and the latent variables that ``wanted`` depends on, from the prior.

    Under a belief that is much narrower than the rest of the prior, fewer than ``count`` draws may
    be returned.
    """
    if not model.folded.rest:
        return _proposals(model, wanted, count, rng)
    return accepted(model, lambda size: _proposals(model, wanted, size, rng), count, rng)


def believed_quantity(model: Specification) -> str:
    """Return the one quantity that all the `unfolded` beliefs are about; "" if there is none."""
    targets = {factor.only_quantity(model.known) for factor in unfolded(model)}
    return targets.pop() if len(targets) == 1 else ""


def folded_prior(model: Specification, variable: str) -> Prior | None:
    """Return a variable's exact prior, if it has one, leaving out the `unfolded` beliefs."""
    priors = model.folded.priors
    if prior := priors.get(variable) or model.unknowns.get(variable):
        return prior
    return model.derived_exactly({**model.known, **priors}).get(variable)


def believed_prior(model: Specification) -> tuple[Prior | None, float]:
    """Return the exact prior of the `believed_quantity`, if any, and the beliefs' log mass."""
    if "tilted prior" not in model.memo:
        quantity = believed_quantity(model)
        base = None if quantity in model.unknowns else folded_prior(model, quantity)
        found = base and tilted(base, unfolded(model), model.known, model.support(quantity))
        model.memo["tilted prior"] = found or (None, np.nan)
    return model.memo["tilted prior"]  # type: ignore[return-value]


class Mass(NamedTuple):
    log: float
    error: float = 0.0


@quietly
def belief_mass(model: Specification, rng: Rng) -> Mass:
    """Return the beliefs' normalising constant: their mean density under the rest of the prior."""
    if not model.beliefs:
        return Mass(0.0)
    folded = model.folded
    if not folded.rest:
        return Mass(folded.log_mass)
    [factor, *others] = unfolded(model)
    is_cut = any(
        model.support(name) != model.variable(name).range
        for name in model.slots.keys() - model.known.keys()
    )
    if factor.correction and not (others or is_cut):  # it leaves the prior normalised
        kept = factor.prior.mass(*Scale.of(model, factor.expression.text).range)
        return Mass(folded.log_mass + factor.expression.variable.size * math.log(kept))
    what = f"The evidence under the {factor.title}"
    require_proper_priors(model, what)
    for factor in unfolded(model):
        for name in factor.expression.variables:
            model.structure.require_normalised(what, model.holder(name))
    if math.isfinite(log := believed_prior(model)[1]):
        return Mass(folded.log_mass + log)
    seen = np.empty(0)
    batches = _weighted_batches(model, lambda size: _proposals(model, (), size, rng))
    for _, weights in islice(batches, _MOST_BATCHES):
        seen = np.r_[seen, weights]
        ratios = np.exp(seen - seen.max())
        if (error := ratios.std() / ratios.mean() / len(seen) ** 0.5) <= _MASS_ERROR:
            break
    if not error <= _FEWEST**-0.5:
        raise _too_narrow(model)
    return Mass(folded.log_mass + float(log_sum_exp(seen)) - math.log(len(seen)), float(error))


def _too_narrow(model: Specification) -> NotApplicableError:
    about = listed(factor.title for factor in unfolded(model))
    return NotApplicableError(
        f"The {about} fits almost none of the draws from the other priors, so the "
        "joint prior cannot be simulated. Make those priors less vague, or this one wider."
    )
