"""From what a user gives for a parameter to its prior or its known value."""

from collections.abc import Mapping

import numpy as np

from bayeskit.errors import InputError
from bayeskit.model import protocols
from bayeskit.model.likelihood import Likelihood
from bayeskit.numerics import UNIT, within
from bayeskit.priors import Beta, Flat, Prior, Truncated, Uniform
from bayeskit.priors.base import spell
from bayeskit.priors.jeffreys import Jeffreys
from bayeskit.priors.text import number_or_prior


def jeffreys(likelihood: Likelihood, name: str, slots: Mapping[str, object]) -> Prior | None:
    if isinstance(likelihood, protocols.HasJeffreys):
        return likelihood.jeffreys(name, slots)
    return None


def resolve(likelihood: Likelihood, name: str, given: Mapping[str, object]) -> Prior | float:
    source, (lower, upper) = given[name], likelihood.parameters[name].range
    if isinstance(source, str) and source.strip().lower() == "jeffreys":
        if (found := jeffreys(likelihood, name, given)) is None:
            raise InputError(
                f"This model has no Jeffreys prior for {name} that gives a proper posterior. "
                "Name a proper prior instead."
            )
        return found
    slot = number_or_prior(name, source)
    if isinstance(slot, float):
        closed = likelihood.parameters[name].closed
        if not (lower <= slot <= upper if closed else lower < slot < upper):
            raise InputError(f"{name}={source} must lie between {lower:g} and {upper:g}.")
        return slot
    if isinstance(slot, Jeffreys):  # it follows the data of the model that it is in
        return resolve(likelihood, name, {**given, name: "jeffreys"})
    if isinstance(slot, Flat):
        if np.isfinite([lower, upper]).all():
            return Beta(1, 1) if (lower, upper) == UNIT else Uniform(lower, upper)
        return slot
    if isinstance(slot, Truncated) and isinstance(slot.prior, Flat):
        return Truncated(slot.prior, max(slot.lower, lower), min(slot.upper, upper))
    if not within(slot.support, (lower, upper)):
        ends = {"lower": lower, "upper": upper}
        cuts = "".join(f", {key}={spell(end)}" for key, end in ends.items() if np.isfinite(end))
        raise InputError(
            f"{name} lies between {lower:g} and {upper:g}, but the prior {slot} reaches outside "
            f"that range. Choose a prior within it, or write Truncated({slot}{cuts})."
        )
    return slot
