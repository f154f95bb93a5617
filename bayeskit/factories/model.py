"""A likelihood with a prior or a known value for each parameter."""

from __future__ import annotations

import inspect
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from bayeskit.errors import InputError, NotApplicableError, unknown_name
from bayeskit.factories.likelihood import Likelihood, Points, Slots
from bayeskit.formatting import Displayed, listed
from bayeskit.numerics import UNIT, Array, Interval, in_chunks, quietly, within
from bayeskit.priors import Beta, Flat, Point, Prior, Truncated, Uniform
from bayeskit.priors.base import spell
from bayeskit.priors.protocols import explain, hyper_decay
from bayeskit.priors.text import number_or_prior


@dataclass(frozen=True, eq=False, repr=False)
class Model(Displayed):
    """A model with its data and priors. Factories such as `coin_bias` make one."""

    likelihood: Likelihood
    slots: Slots

    @staticmethod
    def of(likelihood: Likelihood, /, **given: object) -> Model:
        likelihood, named = likelihood.adapted(given)
        # Jeffreys' prior for one parameter may depend on what is given for the others.
        slots = {
            name: _resolve(likelihood, name, named)
            for name in likelihood.parameters
            if name in named
        }
        likelihood.check(slots)
        return Model(likelihood, slots)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Model) or self.slots != other.slots:
            return False
        ours, theirs = self.likelihood, other.likelihood
        return ours is theirs if ours.opaque else ours.has_data_of(theirs)

    def __hash__(self) -> int:
        return hash(frozenset(self.slots.items()))

    @property
    def priors(self) -> Mapping[str, Prior]:
        """The prior of each unknown parameter."""
        unknown = {name: slot for name, slot in self.slots.items() if not isinstance(slot, float)}
        return MappingProxyType(unknown)

    @property
    def known(self) -> dict[str, float]:
        """The value of each known parameter."""
        return {name: slot for name, slot in self.slots.items() if isinstance(slot, float)}

    @cached_property
    def unknowns(self) -> Mapping[str, Prior]:
        """`priors`, and after each the hyperpriors nested in it."""
        return dict(pair for name, prior in self.priors.items() for pair in prior.nested(name))

    @property
    def swappable(self) -> list[str]:
        """The names that `with_priors` takes."""
        return list(dict.fromkeys([*self.likelihood.swappable, *self.unknowns]))

    def shape(self, name: str) -> tuple[int, ...]:
        return self.likelihood.shape(name)

    @property
    def size(self) -> int:
        """How many numbers are unknown, not counting groups that are integrated out."""
        sizes = (math.prod(self.shape(name)) for name in self.unknowns)
        return sum(sizes) + self.likelihood.latent_size

    @property
    def main(self) -> str:
        """The parameter that a prior is for when none is named."""
        if "theta" in self.likelihood.parameters:
            return "theta"
        if len(self.likelihood.parameters) == 1:
            return next(iter(self.likelihood.parameters))
        example = next(iter(self.likelihood.swappable), "name")
        raise InputError(
            f"Say which parameter is meant: this model has no prior on theta, but has "
            f"{listed(self.unknowns) or 'none'}. For example, {{{example!r}: prior}}."
        )

    def with_priors(self, /, **priors: object) -> Model:
        """A copy with other priors or known values, for parameters or hyperparameters.

        Examples
        --------
        >>> bk.coin_bias(20, 9).with_priors(theta="jeffreys").priors["theta"]
        Beta(0.5, 0.5)
        """
        own = {name: priors.pop(name) for name in self.likelihood.swappable if name in priors}
        kept = {name: slot for name, slot in self.slots.items() if name not in own}
        model = Model.of(self.likelihood, **kept, **own)
        for name, given in priors.items():
            if name not in model.unknowns:
                raise unknown_name("parameter", name, model.swappable)
            value = number_or_prior(name, given)
            while name not in model.slots:
                parent, parameter = model._parents[name]
                name, value = parent, model.unknowns[parent].with_parameter(parameter, value)
            model = model.with_priors(**{name: value})
        return model

    def update(self, /, **more_data: object) -> Model:
        """The model on all the data so far, with the same priors.

        Examples
        --------
        >>> model = bk.drug_testing(15, 100, "Beta(3.4, 23)").update(positives=60, tested=400)
        >>> bk.fit(model, method="exact")["theta"].as_prior()
        Beta(78.4, 448)
        """
        signature = inspect.signature(self.likelihood.extended)
        try:
            signature.bind(**more_data)
        except TypeError as error:
            names = listed(name for name in self.likelihood.arguments if name != "stop")
            raise InputError(f"update() {error}. This model's data are {names}.") from None
        return Model.of(self.likelihood.extended(**more_data), **self.slots)

    def to_pymc(self) -> Any:
        """An ordinary ``pm.Model`` with the same posterior."""
        from bayeskit.factories.pymc_model import build

        return build(self.likelihood, self.slots)

    @cached_property
    def _parents(self) -> dict[str, tuple[str, str]]:
        return {
            f"{name}_{key}": (name, key)
            for name, prior in self.unknowns.items()
            for key in prior.hyperpriors
        }

    @property
    def proper(self) -> bool:
        """Whether every prior is proper."""
        return self.likelihood.proper and all(prior.proper for prior in self.priors.values())

    def require_proper_priors(self, what: str) -> None:
        if not self.proper:
            which = listed(f"{name} ~ {p}" for name, p in self.priors.items() if not p.proper)
            raise NotApplicableError(
                f"{what} is undefined under an improper prior "
                f"({which or 'a flat one in the PyMC model'}). Give every unknown a proper prior."
            )

    def holder(self, name: str) -> str:
        """The parameter in whose prior a hyperparameter is nested; any other name as it is."""
        return self.holder(self._parents[name][0]) if name in self._parents else name

    def require_normalised_prior(self, what: str, quantity: str | None = None) -> None:
        """Refuse if a Potential or a constraint leaves the prior, or a quantity's, unknown."""
        self.likelihood.structure.require_normalised(what, quantity and self.holder(quantity))

    def require_reach(self, changed: Collection[str], quantities: Collection[str]) -> None:
        """Refuse a change of priors that cannot move the fit to the data, or these quantities."""
        structure, targets = self.likelihood.structure, list(map(self.holder, quantities))
        if changed and not any(structure.reaches(self.holder(name), targets) for name in changed):
            raise InputError(
                f"Changing {listed(changed)} reaches neither the data nor "
                f"{listed(quantities) or 'any other quantity'}, so it would test nothing. "
                "Connect it in the model, or vary another prior."
            )

    def require_proper_posterior(self) -> None:
        for name, prior in self.priors.items():
            for end in self.likelihood.parameters[name]:
                if self.order(name, end) <= 0:
                    raise InputError(
                        f"The posterior is improper: with {name} ~ {prior} and these data, it has "
                        f"infinite mass as {name} goes to {end:g}. Give {name} a proper prior "
                        "that thins out faster there, or add data."
                    )

    def support(self, name: str) -> Interval:
        """The values that an unknown or a derived quantity can take."""
        if name not in self.unknowns:
            return self.likelihood.derived_ranges.get(name, (-np.inf, np.inf))
        lower, upper = self.unknowns[name].support
        least, most = self.likelihood.parameters.get(name, (lower, upper))
        return max(lower, least), min(upper, most)

    def order(self, name: str, end: float) -> float:
        """`Prior.order` of the posterior."""
        if name not in self.unknowns or not self.support(name)[0] <= end <= self.support(name)[1]:
            return np.inf
        ends = self.likelihood.parameters.get(name, (-np.inf, np.inf))
        decay = self._decay(name)[ends.index(end)] if end in ends else 0
        return self.unknowns[name].order(end) + decay

    def _decay(self, name: str) -> Interval:
        if name in self.slots:
            return self.likelihood.decay(name, self.slots)
        parent, parameter = self._parents[name]
        return (hyper_decay(self.unknowns[parent], parameter, self._decay(parent)),) * 2

    def moments(self, name: str) -> float:
        """The posterior has the moments below this order."""
        return self.moment_bounds(name)[0]

    def moment_bounds(self, name: str) -> Interval:
        """`moments`, and the most to which light-tailed draws could raise it."""
        if name in self.unknowns:
            return (min(self.order(name, -np.inf), self.order(name, np.inf)),) * 2
        return self.likelihood.moment_bounds(name, self.slots, self.order)

    @property
    def notes(self) -> list[str]:
        """What the data cannot identify."""
        return self.likelihood.notes(self.slots)

    def complete(self, points: Points) -> dict[str, Point]:
        """The points of the unknowns, with those of the known values."""
        return {name: Point.at(value) for name, value in self.known.items()} | dict(points)

    @quietly
    def log_likelihood(self, points: Points) -> Array:
        """At arrays of values of the unknowns."""
        if self.likelihood.cost == 1:
            return self.likelihood.log_likelihood(self.complete(points))

        def chunk(*columns: Array) -> Array:
            parts = {name: Point(*columns[3 * i : 3 * i + 3]) for i, name in enumerate(points)}
            return self.likelihood.log_likelihood(self.complete(parts))

        columns = [column for point in points.values() for column in point]
        return in_chunks(chunk, self.likelihood.cost if columns else 1, *columns)

    def _blocks(self) -> list[str | list[list[str]]]:
        rows = [[name, _described(name, slot)] for name, slot in self.slots.items()]
        return [self.likelihood.describe(), [["parameter", "prior"], *rows]]


def _described(name: str, slot: Prior | float) -> str:
    return explain(slot, name) if isinstance(slot, Prior) else f"known: {spell(slot)}"


def require_model(model: object) -> Model:
    if not isinstance(model, Model):
        raise InputError(
            f"Expected a model, not a {type(model).__name__}. Make one with a factory such as "
            "bk.coin_bias(20, 9), or with bk.from_pymc(pm_model)."
        )
    return model


def _resolve(likelihood: Likelihood, name: str, given: Mapping[str, object]) -> Prior | float:
    source, (lower, upper) = given[name], likelihood.parameters[name]
    if isinstance(source, str) and source.strip().lower() == "jeffreys":
        if (jeffreys := likelihood.jeffreys(name, given)) is None:
            raise InputError(
                f"This model has no Jeffreys prior for {name} that gives a proper posterior. "
                "Name a proper prior instead."
            )
        return jeffreys
    slot = number_or_prior(name, source)
    if isinstance(slot, float):
        if not (lower <= slot <= upper if name in likelihood.closed else lower < slot < upper):
            raise InputError(f"{name}={source} must lie between {lower:g} and {upper:g}.")
        return slot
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
