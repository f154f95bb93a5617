"""Giving a model's parameters their priors or known values, and its beliefs, and checking them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayeskit.errors import InputError, unknown_name
from bayeskit.model.beliefs import Belief, Factor
from bayeskit.model.elements import by_array, with_arrays_split
from bayeskit.model.likelihood import Likelihood, Slots
from bayeskit.model.parts import Predicting
from bayeskit.model.specification import Specification
from bayeskit.numerics import UNIT, within
from bayeskit.priors import (
    Beta,
    Derived,
    Flat,
    Jeffreys,
    Prior,
    Truncated,
    Uniform,
    asks_for_jeffreys,
    number_or_prior,
    spell,
    split,
)
from bayeskit.variable import Variable


def with_parameters[M: Specification](model: M, priors: Mapping[str, object]) -> M:
    """Return a copy with these priors or values for its parameters, hyperparameters or settings."""
    top_level = {name: priors[name] for name in model.likelihood.swappable if name in priors}
    kept = {name: slot for name, slot in model.slots.items() if name not in top_level}
    model = rebuilt(model, model.likelihood, kept | top_level)
    for name, given in priors.items():
        if name not in top_level:
            model = with_parameters(model, _in_holder(model, name, given))
    return model


def _in_holder(model: Specification, name: str, given: object) -> dict[str, object]:
    """Return the top-level prior that results from changing a hyperparameter or setting in it."""
    if name in model.settings:
        holder, key = model.nested[name]
        return {holder: model.slots[holder].with_setting(key, given)}  # type: ignore[union-attr]
    if name not in model.unknowns:
        choices = [*model.swappable, *model.derived, *model.names.named]
        raise unknown_name("parameter", name, dict.fromkeys(choices))
    value = number_or_prior(name, given)
    while name not in model.slots:
        name, key = model.nested[name]
        value = model.unknowns[name].with_parameter(key, value)
    return {name: value}


def believing[M: Specification](model: M, beliefs: tuple[Belief, ...]) -> M:
    """Return a copy with exactly these beliefs, each with the correction that it already has."""
    model = rebuilt(replace(model, beliefs=beliefs), model.likelihood, model.slots)
    _ = model.folded  # it refuses a belief that leaves no prior
    return model


def rebuilt[M: Specification](model: M, likelihood: Likelihood, given: Mapping[str, object]) -> M:
    """Return a copy with this likelihood and these priors, once its beliefs are checked again."""
    read = {name for factor in model.factors for name in factor.expression.variables}
    likelihood, slots = resolve_all(likelihood, given)
    model = replace(model, likelihood=likelihood, slots=slots, samples_groups=False)
    if not read.isdisjoint(model.derived):
        model = _sampling_groups(model)
    for factor in model.factors:
        _check_belief(factor, model)
    return model


def _sampling_groups[M: Specification](model: M) -> M:
    """Return a copy that samples its group effects, if it is a hierarchy."""
    if not model.groups:
        return model
    population = model.groups.population
    if model.known.get(population.spread) == 0:
        raise InputError(
            f"With {population.spread}=0 the groups are alike, so state it about "
            f"{population.centre}."
        )
    return replace(model, samples_groups=True)


def _check_belief(factor: Factor, model: Specification) -> None:
    """Refuse a belief that this model cannot sample."""
    expression, (lower, upper) = factor.expression, factor.prior.support
    about = f"The {factor.title}"
    if not expression.variables:
        raise InputError(f"{about} names none of the model's quantities.")
    if expression.range[1] <= lower or expression.range[0] >= upper:
        raise InputError(f"{about}, {factor.prior}, allows no value that it can take.")
    for name in expression.variables.keys() - model.variables.keys():
        if expression.variables[name].graph:
            continue
        if name not in model.unknowns:
            raise InputError(
                f"{about} reads {name}, which is computed after sampling. Write it in terms of "
                "the model's own variables."
            )
        if len(model.unknowns[model.holder(name)].pieces) > 1:
            raise InputError(f"{about} reads {name}, which lies in a mixture. Change its prior.")


def resolve_all(likelihood: Likelihood, given: Mapping[str, object]) -> tuple[Likelihood, Slots]:
    """Return the form of the likelihood for these priors, and each parameter's slot.

    A slot is a prior or a known value.
    """
    likelihood, named = likelihood.adapted(given)
    parameters = with_arrays_split(likelihood.parameters, named)
    # Jeffreys' prior for one parameter may depend on what is given for the others.
    slots = {
        name: _resolve(likelihood, name, variable, named)
        for name, variable in parameters.items()
        if name in named
    }
    likelihood.check(by_array(likelihood.parameters, slots))
    return likelihood, _scaled_to_noise(likelihood, slots)


def _resolve(
    likelihood: Likelihood, name: str, variable: Variable, given: Mapping[str, object]
) -> Prior | float:
    """Return one parameter's prior or known value, checked against the parameter's range."""
    source, (lower, upper) = given[name], variable.range
    if asks_for_jeffreys(source):
        if (found := likelihood.jeffreys(variable.element_of or name, given)) is None:
            raise InputError(
                f"This model has no Jeffreys prior for {name} that gives a proper posterior. "
                "Name a proper prior instead."
            )
        return found
    slot = number_or_prior(name, source)
    if isinstance(slot, float):
        if not (lower <= slot <= upper if variable.closed else lower < slot < upper):
            raise InputError(f"{name}={source} must lie between {lower:g} and {upper:g}.")
        return slot
    if isinstance(slot, Jeffreys):  # it follows the data of the model that it is in
        return _resolve(likelihood, name, variable, {**given, name: "jeffreys"})
    if isinstance(slot, Flat):
        if np.isfinite([lower, upper]).all():
            return Beta(1, 1) if (lower, upper) == UNIT else Uniform(lower, upper)
        return slot
    if isinstance(slot, Truncated) and isinstance(slot.prior, Flat):
        return Truncated(slot.prior, max(slot.lower, lower), min(slot.upper, upper))
    if isinstance(slot, Derived) and not within(slot.support, (lower, upper)):
        # Truncating it would pass off means or logs as rates.
        hierarchy = "hierarchical_binomial" if upper == 1 else "hierarchical_poisson"
        raise InputError(
            f"{name} lies between {lower:g} and {upper:g}, but {slot} is on another scale. Build "
            f"it from the earlier trials' counts, with bk.{hierarchy}."
        )
    if not within(slot.support, (lower, upper)):
        ends = {"lower": lower, "upper": upper}
        cuts = "".join(f", {key}={spell(end)}" for key, end in ends.items() if np.isfinite(end))
        cut = split(slot).continuous or slot
        raise InputError(
            f"{name} lies between {lower:g} and {upper:g}, but the prior {slot} reaches outside "
            f"that range. Choose a prior within it, or write Truncated({cut}{cuts})"
            + (" beside points within it." if slot.has_point_mass else ".")
        )
    return slot


def _scaled_to_noise(likelihood: Likelihood, slots: Slots) -> Slots:
    """Complete the priors that are defined relative to the noise of one observation."""
    return {
        name: slot.for_noise(_noise(likelihood, slots, name)) if isinstance(slot, Derived) else slot
        for name, slot in slots.items()
    }


def _noise(likelihood: Likelihood, slots: Slots, name: str) -> float | None:
    """Return the sd of one observation of this mean, estimated from the data if it is unknown."""
    if not isinstance(likelihood, Predicting):
        return None
    # A lone estimate, with no scale beside it, does not say how many observations it rests on.
    if name not in likelihood.forecasts or (len(slots) == 1 and likelihood.sample_size == 1):
        return None
    values = {}
    for other, slot in slots.items():
        if other not in likelihood.forecasts:
            if not len(guesses := [slot] if isinstance(slot, float) else likelihood.hints(other)):
                return None
            values[other] = float(guesses[0])
    one = likelihood.arm_experiment(name, values, 1)
    return float(one.sampling(0.0).std()) if one and not one.whole else None
