"""What a likelihood and its priors say of a model's unknowns, before any quantity is named."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from bayeskit.description import Structure
from bayeskit.errors import InputError, NotApplicableError
from bayeskit.formatting import listed
from bayeskit.model.elements import by_array, split_arrays, with_arrays_split
from bayeskit.model.likelihood import Likelihood, Points, Rng, Slots
from bayeskit.model.parts import Grouped, Tractable
from bayeskit.numerics import REAL, Array, Interval, in_chunks, quietly, within
from bayeskit.priors import Point, Prior
from bayeskit.variable import Variable


@dataclass(frozen=True, eq=False, repr=False)
class Unknowns:
    """The part of `Model` that needs only the likelihood and the parameters' priors."""

    likelihood: Likelihood
    slots: Slots
    # Whether a hierarchy's group effects are sampled and not integrated out, as a belief needs.
    samples_groups: bool = field(default=False, kw_only=True)

    # The optional parts of the likelihood, where these priors leave them valid.

    @property
    def tractable(self) -> Tractable | None:
        """The likelihood, if NumPy can evaluate it without the PyMC graph."""
        likelihood = self.likelihood
        return likelihood if isinstance(likelihood, Tractable) and not self.samples_groups else None

    @property
    def groups(self) -> Grouped | None:
        """The likelihood, if it is a hierarchy whose group effects are integrated out."""
        return self.tractable if isinstance(self.tractable, Grouped) else None

    def sampling_groups(self) -> Self:
        """Return a copy that samples its group effects, if it is a hierarchy."""
        if not self.groups:
            return self
        population = self.groups.population
        if self.known.get(population.spread) == 0:
            raise InputError(
                f"With {population.spread}=0 the groups are alike, so state it about "
                f"{population.centre}."
            )
        return replace(self, samples_groups=True)

    # The data.

    @property
    def factory(self) -> str:
        """The public function that made it."""
        return self.likelihood.factory

    @property
    def is_prebuilt(self) -> bool:
        """Whether its factory can remake it from plain data."""
        return self.likelihood.arguments is not None

    @property
    def data(self) -> Mapping[str, Any]:
        """The data arguments of its factory or, for a user's model, its observed values."""
        observed = self.likelihood.observed
        return self.likelihood.arguments or {name: observed[name].values for name in observed}

    def has_data_of(self, other: Unknowns) -> bool:
        ours, theirs = self.data, other.data
        prebuilt = self.is_prebuilt or other.is_prebuilt
        alike = (self.factory == other.factory or not prebuilt) and list(ours) == list(theirs)
        return alike and all(_equal(ours[name], theirs[name]) for name in ours)

    def complete(self, points: Points) -> dict[str, Point]:
        """Return these points of the unknowns, together with the known values."""
        return {name: Point.at(value) for name, value in self.known.items()} | dict(points)

    def with_whole_arrays(self, points: Points) -> dict[str, Point]:
        """Return these points, and each array whose elements are separate among them."""
        found = dict(points)
        for array, labels in self._split.items():
            fields = zip(*(points[label] for label in labels), strict=True)
            found[array] = Point(*(np.stack(np.broadcast_arrays(*each), -1) for each in fields))
        return found

    @quietly
    def log_likelihood(self, points: Points) -> Array:
        """Evaluate the `tractable` likelihood at arrays of values of the unknowns."""
        likelihood = self.tractable
        assert likelihood

        def at(unknowns: Points) -> Array:
            values = self.with_whole_arrays(self.complete(unknowns))
            return np.asarray(likelihood.log_likelihood(values))

        def chunk(*columns: Array) -> Array:
            return at({name: Point(*columns[3 * i : 3 * i + 3]) for i, name in enumerate(points)})

        columns = [column for point in points.values() for column in point]
        if likelihood.cost <= 1 or not columns:
            return at(points)
        return in_chunks(chunk, likelihood.cost, *columns)

    def derive(self, rng: Rng, points: Points) -> dict[str, Array]:
        """Return the `tractable` likelihood's derived quantities, at points of every parameter."""
        assert self.tractable
        whole = self.with_whole_arrays(points)
        return {name: whole[name].x for name in self._split} | self.tractable.derive(rng, whole)

    @property
    def notes(self) -> list[str]:
        """A sentence on each parameter that the data cannot identify."""
        return self.likelihood.notes(self.slots_by_array)

    def hints(self, name: str) -> Array:
        """Return values of a parameter near the likelihood's modes; none if it gives no hints."""
        applies = name in self.likelihood.parameters and not self.samples_groups
        return np.array(self.likelihood.hints(name) if applies else (), float)

    @property
    def has_hints(self) -> bool:
        return any(self.hints(name).size for name in self.likelihood.parameters)

    def jeffreys(self, name: str) -> Prior | None:
        return self.likelihood.jeffreys(self._array_of(name), self.slots)

    def derived_exactly(self, distributions: Slots) -> Mapping[str, Prior]:
        """Return the exact distributions of derived quantities, given independent parameters."""
        if self.tractable and not self.point_masses:
            return self.tractable.derived_exactly(distributions)
        return {}

    # The variables and their priors.

    @property
    def priors(self) -> Mapping[str, Prior]:
        """Every top-level prior, by the name that `with_priors` takes."""
        return MappingProxyType({**self.scalar_priors, **self.joint_priors})

    @property
    def scalar_priors(self) -> Mapping[str, Prior]:
        """The priors on a single number, or on each element of an array alike."""
        return {name: slot for name, slot in self.slots.items() if not isinstance(slot, float)}

    @property
    def joint_priors(self) -> Mapping[str, Prior]:
        """The other top-level priors. Only PyMC evaluates them, so their variables are `latent`."""
        return self.likelihood.joint_priors

    @property
    def known(self) -> dict[str, float]:
        """The value of each known parameter."""
        return {name: slot for name, slot in self.slots.items() if isinstance(slot, float)}

    @cached_property
    def unknowns(self) -> Mapping[str, Prior]:
        """The `scalar_priors`, each followed by the hyperpriors nested in it."""
        return dict(
            pair for name, prior in self.scalar_priors.items() for pair in prior.nested(name)
        )

    @cached_property
    def point_masses(self) -> list[str]:
        """The parameters whose priors hold a `Point`."""
        return [name for name, prior in self.scalar_priors.items() if prior.has_point_mass]

    @cached_property
    def _parents(self) -> dict[str, tuple[str, str]]:
        return {
            f"{name}_{key}": (name, key)
            for name, prior in self.unknowns.items()
            for key in prior.hyperpriors
        }

    def holder(self, name: str) -> str:
        """Return the parameter whose prior holds this hyperparameter, or else the name itself."""
        return self.holder(self._parents[name][0]) if name in self._parents else name

    @cached_property
    def _split(self) -> dict[str, list[str]]:
        return split_arrays(self.likelihood.parameters, self.slots)

    def _array_of(self, name: str) -> str:
        """Return the likelihood's parameter that this one is, or is an element of."""
        return next((array for array, labels in self._split.items() if name in labels), name)

    @cached_property
    def slots_by_array(self) -> Slots:
        """The slots as the likelihood's rules take them, with one for each whole array."""
        return by_array(self.likelihood.parameters, self.slots)

    @cached_property
    def parameters(self) -> Mapping[str, Variable]:
        """The variables that have a slot, among them any elements with priors of their own."""
        return with_arrays_split(self.likelihood.parameters, self.slots)

    @cached_property
    def derived(self) -> Mapping[str, Variable]:
        """The other variables that a fit reports."""
        found = {name: self.likelihood.parameters[name] for name in self._split}
        found |= self.likelihood.derived
        for name in ("theta", "theta_new") if self.samples_groups else ():
            found[name] = replace(found[name], latent=True)
        return found

    @cached_property
    def variables(self) -> Mapping[str, Variable]:
        return {**self.parameters, **self.derived}

    @property
    def latent(self) -> list[str]:
        """The random variables that keep their priors in the PyMC model."""
        return [name for name, variable in self.derived.items() if variable.latent]

    @property
    def structure(self) -> Structure:
        return self.likelihood.structure

    # Their ranges and tails.

    def _range(self, name: str) -> Interval:
        """Return a variable's range. A hyperparameter is bounded only by its prior."""
        return self.variables[name].range if name in self.variables else REAL

    def support(self, name: str) -> Interval:
        """Return the range of values that an unknown can take."""
        (lower, upper), (least, most) = self.unknowns[name].support, self._range(name)
        return max(lower, least), min(upper, most)

    def order(self, name: str, end: float) -> float:
        """Return the tail order, as in `Prior.order`, of an unknown's posterior at one end."""
        if name not in self.unknowns or not within((end, end), self.support(name)):
            return np.inf
        ends = self._range(name)
        decay = self.decay(name)[ends.index(end)] if end in ends else 0
        return self.normalised_priors.get(name, self.unknowns[name]).order(end) + decay

    def decay(self, name: str) -> Interval:
        """Return what the data add to an unknown's prior tail order, at each end of its range."""
        if name in self.slots:
            return self.likelihood.decay(self._array_of(name), self.slots_by_array)
        parent, parameter = self._parents[name]
        return (self.unknowns[parent].hyper_decay(parameter, self.decay(parent)),) * 2

    def derived_moment_bounds(self, name: str) -> Interval:
        """Return bounds on the order below which a derived variable's moments are finite."""

        def order(parameter: str, end: float) -> float:
            return min(self.order(each, end) for each in self._split.get(parameter, [parameter]))

        if name in self._split:
            return (min(order(name, -np.inf), order(name, np.inf)),) * 2
        return self.likelihood.moment_bounds(name, self.slots_by_array, order)

    def require_proper_posterior(self) -> None:
        for name, prior in self.scalar_priors.items():
            for end in self._range(name):
                if self.order(name, end) <= 0:
                    raise InputError(
                        f"The posterior is improper: with {name} ~ {prior} and these data, it has "
                        f"infinite mass as {name} goes to {end:g}. Give {name} a proper prior "
                        "that thins out faster there, or add data."
                    )

    @property
    def normalised_priors(self) -> Mapping[str, Prior]:
        """The `scalar_priors`, each multiplied by any beliefs about its unknown alone."""
        return self.scalar_priors

    @property
    def proper(self) -> bool:
        """Whether every prior is proper."""
        latent = not any(variable.improper for variable in self.derived.values())
        return latent and all(prior.proper for prior in self.normalised_priors.values())

    def require_proper_priors(self, what: str) -> None:
        if not self.proper:
            which = listed(f"{name} ~ {p}" for name, p in self.priors.items() if not p.proper)
            raise NotApplicableError(
                f"{what} is undefined under an improper prior "
                f"({which or 'a flat one in the PyMC model'}). Give every unknown a proper prior."
            )


def _equal(ours: Any, theirs: Any) -> bool:
    """Compare two data arguments, which may be pairs of arrays of different lengths."""
    if isinstance(ours, tuple) and isinstance(theirs, tuple) and len(ours) == len(theirs) == 2:
        return all(map(np.array_equal, ours, theirs))
    return np.array_equal(ours, theirs)
