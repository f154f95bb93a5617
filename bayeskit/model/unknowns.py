"""What a likelihood and its priors say of a model's unknowns, before any quantity is named."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from bayeskit.errors import InputError, NotApplicableError
from bayeskit.formatting import listed
from bayeskit.model import protocols
from bayeskit.model.expanded import unexpanded
from bayeskit.model.likelihood import Likelihood, Points, Slots
from bayeskit.numerics import REAL, Array, Interval, in_chunks, quietly, within
from bayeskit.priors import Point, Prior
from bayeskit.structure import Structure
from bayeskit.variable import Variable


@dataclass(frozen=True, eq=False, repr=False)
class Unknowns:
    """The part of `Model` that needs only the likelihood and the parameters' priors."""

    likelihood: Likelihood
    slots: Slots

    # The data.

    @property
    def factory(self) -> str:
        """The public function that made it."""
        return getattr(unexpanded(self.likelihood), "factory", "from_pymc")

    @property
    def data(self) -> Mapping[str, Any]:
        """The data arguments of its factory or, for a user's model, its observed values."""
        if isinstance(likelihood := unexpanded(self.likelihood), protocols.Prebuilt):
            return likelihood.arguments
        return {name: observed.values for name, observed in likelihood.observed.items()}

    def has_data_of(self, other: Unknowns) -> bool:
        ours, theirs = self.data, other.data
        prebuilt = (isinstance(unexpanded(m.likelihood), protocols.Prebuilt) for m in (self, other))
        alike = (self.factory == other.factory or not any(prebuilt)) and list(ours) == list(theirs)
        return alike and all(_equal(ours[name], theirs[name]) for name in ours)

    def complete(self, points: Points) -> dict[str, Point]:
        """Return these points of the unknowns, together with the known values."""
        return {name: Point.at(value) for name, value in self.known.items()} | dict(points)

    @quietly
    def log_likelihood(self, points: Points) -> Array:
        """Evaluate a `protocols.Tractable` likelihood at arrays of values of the unknowns."""
        likelihood = self.likelihood
        assert isinstance(likelihood, protocols.Tractable)
        if likelihood.cost == 1:
            return np.asarray(likelihood.log_likelihood(self.complete(points)))

        def chunk(*columns: Array) -> Array:
            parts = {name: Point(*columns[3 * i : 3 * i + 3]) for i, name in enumerate(points)}
            return np.asarray(likelihood.log_likelihood(self.complete(parts)))

        columns = [column for point in points.values() for column in point]
        return in_chunks(chunk, likelihood.cost if columns else 1, *columns)

    @property
    def notes(self) -> list[str]:
        """A sentence on each parameter that the data cannot identify."""
        likelihood = self.likelihood
        return likelihood.notes(self.slots) if isinstance(likelihood, protocols.HasNotes) else []

    def hints(self, name: str) -> Array:
        """Return values of a parameter near the likelihood's modes; none if it gives no hints."""
        likelihood = self.likelihood
        if isinstance(likelihood, protocols.HasModeHints) and name in likelihood.parameters:
            return np.array(likelihood.hints(name), float)
        return np.empty(0)

    def derived_exactly(self, distributions: Slots) -> Mapping[str, Prior]:
        """Return the exact distributions of derived quantities, given independent parameters."""
        if isinstance(self.likelihood, protocols.DerivingExactly) and not self.point_masses:
            return self.likelihood.derived_exactly(distributions)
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
        likelihood = self.likelihood
        return likelihood.joint_priors if isinstance(likelihood, protocols.HasJointPriors) else {}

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
    def variables(self) -> Mapping[str, Variable]:
        """The parameters, and then what is derived from them."""
        return {**self.likelihood.parameters, **self.likelihood.derived}

    @property
    def latent(self) -> list[str]:
        """The random variables that keep their priors in the PyMC model."""
        return [name for name, variable in self.likelihood.derived.items() if variable.latent]

    @property
    def structure(self) -> Structure:
        likelihood = self.likelihood
        return (
            likelihood.structure if isinstance(likelihood, protocols.HasStructure) else Structure()
        )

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
            likelihood = self.likelihood
            return (
                likelihood.decay(name, self.slots)
                if isinstance(likelihood, protocols.HasTails)
                else (0, 0)
            )
        parent, parameter = self._parents[name]
        return (self.unknowns[parent].hyper_decay(parameter, self.decay(parent)),) * 2

    def require_proper_posterior(self) -> None:
        if not isinstance(self.likelihood, protocols.HasTails):
            self.require_proper_priors("A posterior of a model that says nothing of its tails")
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
        latent = not any(variable.improper for variable in self.likelihood.derived.values())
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
