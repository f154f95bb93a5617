"""`Specification`: a likelihood with its priors, and what can be read off them directly."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Protocol, Self, runtime_checkable

import numpy as np

from bayeskit.description import Blueprint, Structure
from bayeskit.errors import InputError, located
from bayeskit.expressions import Names, Span, propagate
from bayeskit.model.beliefs import Belief, Factor, Folded, fold
from bayeskit.model.elements import by_array, split_arrays, with_arrays_split
from bayeskit.model.likelihood import Likelihood, Points, Slots
from bayeskit.model.parts import Grouped, Tractable
from bayeskit.model.to_blueprint import blueprint_of
from bayeskit.numerics import Array, Interval, PrecisePoint, in_chunks, quietly
from bayeskit.priors import Derived, Flat, Prior, split
from bayeskit.variable import Variable

if TYPE_CHECKING:
    from bayeskit.graph import ModelGraph


@runtime_checkable
class Computed(Protocol):
    """A named quantity that code computes, such as `at`. It must be frozen and equal by value."""

    def variable(self, model: Specification) -> Variable:
        """Return its range and axes. Raise `InputError` if this model cannot compute it."""

    def compute(self, model: Specification, draws: Mapping[str, Array]) -> Array:
        """Compute it from draws of all the unknowns, with arrays flattened along the last axis."""


type Definitions = Mapping[str, str | Computed]


@dataclass(frozen=True, eq=False, repr=False)
class Specification:
    """A model's fields and its variables. `Model` adds the methods that users call."""

    likelihood: Likelihood
    slots: Slots
    definitions: Definitions = field(default_factory=dict)  # from `with_quantities`
    beliefs: tuple[Belief, ...] = ()  # from `with_belief`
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

    @property
    def has_gradient(self) -> bool:
        """Whether NUTS alone can sample it."""
        return self.likelihood.has_gradient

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

    def has_data_of(self, other: Specification) -> bool:
        ours, theirs = self.data, other.data
        prebuilt = self.is_prebuilt or other.is_prebuilt
        alike = (self.factory == other.factory or not prebuilt) and list(ours) == list(theirs)
        return alike and all(_equal(ours[name], theirs[name]) for name in ours)

    def complete(self, points: Points) -> dict[str, PrecisePoint]:
        """Return these points of the unknowns, together with the known values."""
        return {name: PrecisePoint.at(value) for name, value in self.known.items()} | dict(points)

    def with_whole_arrays(self, points: Points) -> dict[str, PrecisePoint]:
        """Return these points, and each array whose elements are separate among them."""
        found = dict(points)
        for array, labels in self._split.items():
            fields = zip(*(points[label] for label in labels), strict=True)
            found[array] = PrecisePoint(
                *(np.stack(np.broadcast_arrays(*each), -1) for each in fields)
            )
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
            return at(
                {name: PrecisePoint(*columns[3 * i : 3 * i + 3]) for i, name in enumerate(points)}
            )

        columns = [column for point in points.values() for column in point]
        # Chunks are flat, so they would lose the last axis of an array's points.
        has_array = any(self.shape(name) for name in points if name in self.variables)
        if likelihood.cost <= 1 or not columns or has_array:
            return at(points)
        return in_chunks(chunk, likelihood.cost, *columns)

    @property
    def notes(self) -> list[str]:
        """A sentence on each parameter that the data cannot identify."""
        return self.likelihood.notes(self.slots_by_array)

    def hints(self, name: str) -> Array:
        """Return values of a parameter near the likelihood's modes; none if it gives no hints."""
        applies = name in self.likelihood.parameters and not self.samples_groups
        return np.array(self.likelihood.hints(name) if applies else (), float)

    def jeffreys(self, name: str) -> Prior | None:
        return self.likelihood.jeffreys(parameter_of(self, name), self.slots)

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

    def without_point_masses(self) -> Self:
        """Return a copy in which each prior keeps only its continuous part, or else is flat."""
        if not self.point_masses:
            return self
        rest = {name: split(self.unknowns[name]).continuous or Flat() for name in self.point_masses}
        return replace(self, slots={**self.slots, **rest})

    @cached_property
    def nested(self) -> dict[str, tuple[str, str]]:
        """For each hyperparameter and setting, the unknown whose prior has it and its key there."""
        places = [(name, key) for name, prior in self.unknowns.items() for key in prior.hyperpriors]
        for name, slot in self.slots.items():
            places += [(name, key) for key in slot.settings] if isinstance(slot, Derived) else []
        return {f"{name}_{key}": (name, key) for name, key in places}

    def holder(self, name: str) -> str:
        """Return the parameter whose prior has this hyperparameter or setting, or else the name."""
        return self.holder(self.nested[name][0]) if name in self.nested else name

    @property
    def settings(self) -> dict[str, Prior | float]:
        """The inputs of derived priors, such as a historical prior's ``control_tau``."""
        derived = {name: slot for name, slot in self.slots.items() if isinstance(slot, Derived)}
        return {f"{n}_{key}": x for n, slot in derived.items() for key, x in slot.settings.items()}

    @property
    def swappable(self) -> list[str]:
        """The parameters, hyperparameters and settings that `with_priors` takes."""
        return list(dict.fromkeys([*self.likelihood.swappable, *self.unknowns, *self.settings]))

    @cached_property
    def _split(self) -> dict[str, list[str]]:
        return split_arrays(self.likelihood.parameters, self.slots)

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

    # Any quantity, by its name or as an expression.

    @cached_property
    def names(self) -> Names:
        definitions = {
            name: source if isinstance(source, str) else source.variable(self)
            for name, source in self.definitions.items()
        }
        variables = {**dict.fromkeys(self.unknowns, Variable()), **self.variables}
        return Names(variables, definitions, [*self.unknowns, *self.latent])

    def variable(self, name: str) -> Variable:
        """Return any quantity's range and axes. A hyperparameter is an unbounded scalar."""
        return self.variables.get(name) or self.names.variable(name)

    def shape(self, name: str) -> tuple[int, ...]:
        return self.variable(name).shape

    @cached_property
    def size(self) -> int:
        """How many numbers are unknown, not counting groups that are integrated out."""
        return sum(self.variable(name).size for name in (*self.unknowns, *self.latent))

    def is_derived(self, name: str) -> bool:
        """Whether this quantity follows from the parameters, and so has no stated prior."""
        if name in self.unknowns or name in self.nested:
            return False
        try:
            is_quantity = bool(self.names.expression(name).references)
        except InputError:  # it may be a parameter that another prior will add
            return False
        return is_quantity and name not in self.likelihood.swappable

    def support(self, name: str) -> Interval:
        """Return the range of values that a quantity can take under these priors."""
        if name in self.unknowns:
            (lower, upper), (least, most) = self.unknowns[name].support, self.variable(name).range
            return max(lower, least), min(upper, most)

        def span(variable: str) -> Span:
            known = self.known.get(variable)
            return Span.between(*self.support(variable) if known is None else (known, known))

        formula = self.names.formula(name)
        return propagate(formula.tree, span).range if formula else self.variable(name).range

    # The beliefs, which multiply the priors.

    @cached_property
    def factors(self) -> list[Factor]:
        """The beliefs, in terms of this model's variables."""
        found = []
        for belief in self.beliefs:
            with located(f"The {'prior' if belief.correction else 'belief'} {belief}"):
                expression, correction = self.names.expression(belief.quantity), belief.correction
                axis = self.names.expression(correction.axis) if correction else None
                found.append(Factor(expression, belief.prior, correction, axis))
        return found

    @cached_property
    def folded(self) -> Folded:
        """The priors, with each belief about a single scalar unknown multiplied into its prior."""
        single = {name: prior for name, prior in self.scalar_priors.items() if not self.shape(name)}
        found = fold(self.factors, single, self.known, self.support)
        return found._replace(priors={**self.scalar_priors, **found.priors})

    @property
    def normalised_priors(self) -> Mapping[str, Prior]:
        """The `scalar_priors`, each multiplied by any beliefs about its unknown alone."""
        return self.folded.priors if self.beliefs else self.scalar_priors

    @property
    def proper(self) -> bool:
        """Whether every prior is proper."""
        latent = not any(variable.improper for variable in self.derived.values())
        return latent and all(prior.proper for prior in self.normalised_priors.values())

    # What is costly to work out, and so is kept.

    @cached_property
    def memo(self) -> dict[str, object]:
        """A cache of costly results about this model's prior."""
        return {}

    @cached_property
    def blueprint(self) -> Blueprint:
        """The structure and the numbers from which its PyMC model is built.

        PyMC cannot express a point mass, so any is left out. The graph of such a model serves only
        to evaluate it at given draws.
        """
        return blueprint_of(self.likelihood, self.without_point_masses().slots, self.factors)

    @cached_property
    def graph(self) -> ModelGraph:
        """Its PyMC model, shared with every model that differs from it only in its numbers."""
        from bayeskit.graph import graph_of

        return graph_of(self.blueprint)


def parameter_of(model: Specification, name: str) -> str:
    """Return the likelihood's parameter that this one is, or is an element of."""
    return name if name in model.likelihood.parameters else model.variable(name).element_of or name


def replacing_priors(model: Specification) -> dict[str, Prior]:
    """Return the priors that were given to derived quantities, by quantity."""
    return {belief.quantity: belief.prior for belief in model.beliefs if belief.correction}


def _equal(ours: Any, theirs: Any) -> bool:
    """Compare two data arguments, which may be pairs of arrays of different lengths."""
    if isinstance(ours, tuple) and isinstance(theirs, tuple) and len(ours) == len(theirs) == 2:
        return all(map(np.array_equal, ours, theirs))
    return np.array_equal(ours, theirs)
