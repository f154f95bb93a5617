"""A likelihood with a prior or a known value for each parameter."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeskit.errors import InputError, NotApplicableError, unknown_name
from bayeskit.formatting import Displayed, listed
from bayeskit.model import protocols
from bayeskit.model.blueprint import Blueprint
from bayeskit.model.expressions import tails
from bayeskit.model.likelihood import Likelihood, Points, Slots
from bayeskit.model.named import Computed, Definitions, Names
from bayeskit.model.resolving import resolve
from bayeskit.model.structure import Structure
from bayeskit.model.variable import Variable
from bayeskit.numerics import Array, Interval, in_chunks, quietly
from bayeskit.priors import Point, Prior
from bayeskit.priors.base import spell
from bayeskit.priors.protocols import explain, hyper_decay
from bayeskit.priors.text import number_or_prior

if TYPE_CHECKING:
    from bayeskit.model.graph import ModelGraph, PyMCModel


@dataclass(frozen=True, eq=False, repr=False)
class Model(Displayed):
    """A model with its data and priors. Factories such as `coin_bias` make one."""

    likelihood: Likelihood
    slots: Slots
    definitions: Definitions = field(default_factory=dict)  # from `with_quantities`

    @staticmethod
    def of(likelihood: Likelihood, /, **given: object) -> Model:
        named: Mapping[str, object] = given
        if isinstance(likelihood, protocols.Adaptable):
            likelihood, named = likelihood.adapted(given)
        # Jeffreys' prior for one parameter may depend on what is given for the others.
        slots = {
            name: resolve(likelihood, name, named)
            for name in likelihood.parameters
            if name in named
        }
        if isinstance(likelihood, protocols.Validating):
            likelihood.check(slots)
        return Model(likelihood, slots)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Model) or self.slots != other.slots:
            return False
        if self.definitions != other.definitions:
            return False
        same = self.likelihood is other.likelihood
        return same or (isinstance(self.likelihood, protocols.Prebuilt) and self.has_data_of(other))

    @property
    def factory(self) -> str:
        """The public function that made it."""
        own = self.likelihood
        return own.factory if isinstance(own, protocols.Prebuilt) else "from_pymc"

    @property
    def data(self) -> Mapping[str, Any]:
        """As its factory took them, or else its observed values."""
        if isinstance(self.likelihood, protocols.Prebuilt):
            return self.likelihood.arguments
        return {name: own.values for name, own in self.likelihood.observed.items()}

    def has_data_of(self, other: Model) -> bool:
        ours, theirs = self.data, other.data
        alike = self.factory == other.factory and list(ours) == list(theirs)
        return alike and all(np.array_equal(ours[name], theirs[name]) for name in ours)

    def __getstate__(self) -> dict[str, object]:
        """Graphs stay in their own process."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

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
    def _own_names(self) -> Collection[str]:
        own = self.likelihood
        return own.swappable if isinstance(own, protocols.Adaptable) else own.parameters

    @property
    def swappable(self) -> list[str]:
        """The names that `with_priors` takes."""
        return list(dict.fromkeys([*self._own_names, *self.unknowns]))

    def parameter_named(self, name: str) -> str:
        """The parameter that takes a prior given under this name."""
        own = self.likelihood
        return own.parameter_named(name) if isinstance(own, protocols.Adaptable) else name

    @cached_property
    def variables(self) -> Mapping[str, Variable]:
        """The parameters, and then what is derived from them."""
        return {**self.likelihood.parameters, **self.likelihood.derived}

    @cached_property
    def names(self) -> Names:
        return Names(self)

    def variable(self, name: str) -> Variable:
        """Of any quantity. A hyperparameter is one number, with no range but that of its prior."""
        return self.variables.get(name) or self.names.variable(name)

    def shape(self, name: str) -> tuple[int, ...]:
        return self.variable(name).shape

    @property
    def latent(self) -> list[str]:
        """The random variables that keep their priors in the PyMC model."""
        return [name for name, variable in self.likelihood.derived.items() if variable.latent]

    @property
    def size(self) -> int:
        """How many numbers are unknown, not counting groups that are integrated out."""
        return sum(self.variable(name).size for name in (*self.unknowns, *self.latent))

    @property
    def width(self) -> int:
        """About how many numbers a fit holds for each draw."""
        derived = () if isinstance(self.likelihood, protocols.Grouped) else self.likelihood.derived
        return max(self.size, sum(self.variable(name).size for name in derived))

    @property
    def structure(self) -> Structure:
        own = self.likelihood
        return own.structure if isinstance(own, protocols.HasStructure) else Structure()

    @property
    def main(self) -> str:
        """The parameter that a prior is for when none is named."""
        if "theta" in self.likelihood.parameters:
            return "theta"
        if len(self.likelihood.parameters) == 1:
            return next(iter(self.likelihood.parameters))
        example = next(iter(self._own_names), "name")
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
        own = {name: priors.pop(name) for name in self._own_names if name in priors}
        kept = {name: slot for name, slot in self.slots.items() if name not in own}
        model = self._rebuilt(self.likelihood, kept | own)
        for name, given in priors.items():
            if name not in model.unknowns:
                raise unknown_name("parameter", name, model.swappable)
            value = number_or_prior(name, given)
            while name not in model.slots:
                parent, parameter = model._parents[name]
                name, value = parent, model.unknowns[parent].with_parameter(parameter, value)
            model = model.with_priors(**{name: value})
        return model

    def _rebuilt(self, likelihood: Likelihood, given: Mapping[str, object]) -> Model:
        bare = Model.of(likelihood, **given)
        return replace(self, likelihood=bare.likelihood, slots=bare.slots)

    def with_quantities(self, /, **quantities: str | Computed) -> Model:
        """A copy with more named quantities, each an expression in those that come before it.

        Examples
        --------
        >>> model = bk.coin_bias(20, 9).with_quantities(odds="theta / (1 - theta)")
        >>> round(bk.fit(model, method="exact")["odds"].mean(), 1)
        2.3
        """
        model = self
        for name, definition in quantities.items():
            model.names.check(name, definition)
            model = replace(model, definitions={**model.definitions, name: definition})
        return model

    def update(self, /, **more_data: object) -> Model:
        """The model on all the data so far, with the same priors.

        Examples
        --------
        >>> model = bk.drug_testing(15, 100, "Beta(3.4, 23)").update(positives=60, tested=400)
        >>> bk.fit(model, method="exact")["theta"].as_prior()
        Beta(78.4, 448)
        """
        likelihood = self.likelihood
        if not isinstance(likelihood, protocols.Updatable):
            raise InputError(
                "This model cannot take more data. Build it again on all the data so far; for a "
                "PyMC model, call from_pymc again."
            )
        signature = inspect.signature(likelihood.extended)
        try:
            signature.bind(**more_data)
        except TypeError as error:
            names = listed(name for name in self.data if name != "stop")
            raise InputError(f"update() {error}. This model's data are {names}.") from None
        return self._rebuilt(likelihood.extended(**more_data), self.slots)

    @cached_property
    def blueprint(self) -> Blueprint:
        return Blueprint.of(self.likelihood, self.slots)

    @cached_property
    def graph(self) -> ModelGraph:
        """Its PyMC model, shared with every model that differs from it only in its numbers."""
        from bayeskit.model.graph import graph_of

        return graph_of(self.blueprint)

    def to_pymc(self) -> PyMCModel:
        """An ordinary ``pm.Model`` with the same posterior.

        Examples
        --------
        >>> [variable.name for variable in bk.coin_bias(20, 9).to_pymc().basic_RVs]
        ['theta', 'heads']
        """
        from bayeskit.model.graph import new_pymc_model

        return new_pymc_model(self.blueprint)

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
        latent = not any(variable.improper for variable in self.likelihood.derived.values())
        return latent and all(prior.proper for prior in self.priors.values())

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
        for name in self.names.sources(quantity) if quantity else [""]:
            self.structure.require_normalised(what, self.holder(name))

    def require_reach(self, changed: Collection[str], quantities: Collection[str]) -> None:
        """Refuse a change of priors that cannot move the fit to the data, or these quantities."""
        structure = self.structure
        targets = [self.holder(name) for own in quantities for name in self.names.sources(own)]
        if changed and not any(structure.reaches(self.holder(name), targets) for name in changed):
            raise InputError(
                f"Changing {listed(changed)} reaches neither the data nor "
                f"{listed(quantities) or 'any other quantity'}, so it would test nothing. "
                "Connect it in the model, or vary another prior."
            )

    def require_proper_posterior(self) -> None:
        if not isinstance(self.likelihood, protocols.HasTails):
            self.require_proper_priors("A posterior of a model that says nothing of its tails")
        for name, prior in self.priors.items():
            for end in self.variable(name).range:
                if self.order(name, end) <= 0:
                    raise InputError(
                        f"The posterior is improper: with {name} ~ {prior} and these data, it has "
                        f"infinite mass as {name} goes to {end:g}. Give {name} a proper prior "
                        "that thins out faster there, or add data."
                    )

    def support(self, name: str) -> Interval:
        """The values that an unknown or a derived quantity can take."""
        if name not in self.unknowns:
            formula = self.names.formula(name)
            return tails.support(self, formula) if formula else self.variable(name).range
        lower, upper = self.unknowns[name].support
        least, most = self.variable(name).range
        return max(lower, least), min(upper, most)

    def order(self, name: str, end: float) -> float:
        """`Prior.order` of the posterior."""
        if name not in self.unknowns or not self.support(name)[0] <= end <= self.support(name)[1]:
            return np.inf
        ends = self.variable(name).range
        decay = self.decay(name)[ends.index(end)] if end in ends else 0
        return self.unknowns[name].order(end) + decay

    def decay(self, name: str) -> Interval:
        """What the data add to the order of an unknown's prior, at each end of its range."""
        if name in self.slots:
            own = self.likelihood
            return own.decay(name, self.slots) if isinstance(own, protocols.HasTails) else (0, 0)
        parent, parameter = self._parents[name]
        return (hyper_decay(self.unknowns[parent], parameter, self.decay(parent)),) * 2

    def moments(self, name: str) -> float:
        """The posterior has the moments below this order."""
        return self.moment_bounds(name)[0]

    def moment_bounds(self, name: str) -> Interval:
        """`moments`, and the most to which light-tailed draws could raise it."""
        if name in self.unknowns:
            return (min(self.order(name, -np.inf), self.order(name, np.inf)),) * 2
        if formula := self.names.formula(name):
            return tails.moment_bounds(self, formula)
        if name in self.variables and isinstance(self.likelihood, protocols.HasDerivedTails):
            return self.likelihood.moment_bounds(name, self.slots, self.order)
        return np.inf if np.isfinite(self.variable(name).range).all() else 0.0, np.inf

    @property
    def notes(self) -> list[str]:
        """What the data cannot identify."""
        own = self.likelihood
        return own.notes(self.slots) if isinstance(own, protocols.HasNotes) else []

    def hints(self, name: str) -> Array:
        """Values of a parameter near every peak that the likelihood could have, if it can tell."""
        own = self.likelihood
        if isinstance(own, protocols.HasModeHints) and name in own.parameters:
            return np.array(own.hints(name), float)
        return np.empty(0)

    def derived_exactly(self, distributions: Slots) -> Mapping[str, Prior]:
        """Those derived quantities that follow exactly from independent parameters."""
        own = self.likelihood
        return (
            own.derived_exactly(distributions) if isinstance(own, protocols.DerivingExactly) else {}
        )

    def complete(self, points: Points) -> dict[str, Point]:
        """The points of the unknowns, with those of the known values."""
        return {name: Point.at(value) for name, value in self.known.items()} | dict(points)

    @quietly
    def log_likelihood(self, points: Points) -> Array:
        """At arrays of values of the unknowns, for a `protocols.Tractable` likelihood."""
        own = self.likelihood
        assert isinstance(own, protocols.Tractable)
        if own.cost == 1:
            return np.asarray(own.log_likelihood(self.complete(points)))

        def chunk(*columns: Array) -> Array:
            parts = {name: Point(*columns[3 * i : 3 * i + 3]) for i, name in enumerate(points)}
            return np.asarray(own.log_likelihood(self.complete(parts)))

        columns = [column for point in points.values() for column in point]
        return in_chunks(chunk, own.cost if columns else 1, *columns)

    def _blocks(self) -> list[str | list[list[str]]]:
        rows = [[name, _described(name, slot)] for name, slot in self.slots.items()]
        named = "; ".join(f"{name} = {own}" for name, own in self.definitions.items())
        return [self.likelihood.describe(), [["parameter", "prior"], *rows], named]


def _described(name: str, slot: Prior | float) -> str:
    return explain(slot, name) if isinstance(slot, Prior) else f"known: {spell(slot)}"


def require_model(model: object) -> Model:
    if not isinstance(model, Model):
        raise InputError(
            f"Expected a model, not a {type(model).__name__}. Make one with a factory such as "
            "bk.coin_bias(20, 9), or with bk.from_pymc(pm_model)."
        )
    return model
