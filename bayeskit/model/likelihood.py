"""`Likelihood`: a model's data and its PyMC graph, without the priors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayeskit.description import Blueprint, Source, Structure, Written
from bayeskit.errors import InputError
from bayeskit.expressions import Span
from bayeskit.model.elements import by_element, element_arrays
from bayeskit.model.variable import Observed, Variable
from bayeskit.numerics import Array, Floats, Interval, PrecisePoint
from bayeskit.priors import Prior
from bayeskit.variable import Data

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel, Reading, Tensor

type Slots = Mapping[str, Prior | float]  # each parameter's prior, or its known value
type Points = Mapping[str, PrecisePoint]  # an array's elements are flattened along the last axis
type Values = Mapping[str, Floats]
type Rng = np.random.Generator
type TailIndex = Callable[[str, float], float]  # of a parameter's posterior, at one end


@dataclass(frozen=True)
class SamplerHints:
    """What makes NUTS faster on a likelihood. None of it changes the posterior.

    The functions are compiled, so they are static, and read their numbers from ``statistics``.
    """

    statistics: Data = field(default_factory=dict)
    # Builds a cheaper model with the same posterior of the parameters, and the same evidence.
    collapsed: Callable[[Given], PyMCModel] | None = None
    # The likelihood's rough centre and width in each unconstrained parameter, given the others.
    approximations: Callable[[Given], Mapping[str, tuple[Tensor, Tensor]]] | None = None
    # Makes the unconstrained posterior less curved. It keeps volumes, and is its own inverse.
    involution: Callable[[Mapping[str, Tensor]], Mapping[str, Tensor]] | None = None


class UsualPrior(NamedTuple):
    """A prior that is usual for one kind of model, with its label and the reason for trying it."""

    label: str
    prior: object
    why: str


class Likelihood(ABC):
    """Data, and how they depend on the parameters. Subclasses are frozen dataclasses.

    A model defines the first four members. Every other has a default, which it may override.
    Its tails, moments, equations and derived quantities are read from its graph.
    The subclasses in `parts` add an exact posterior, groups and future experiments.
    """

    @property
    @abstractmethod
    def parameters(self) -> Mapping[str, Variable]:
        """The variables that take a prior or a known value, with the main one first."""

    @property
    @abstractmethod
    def observed(self) -> Mapping[str, Observed]:
        """The data of each observed variable."""

    @staticmethod
    @abstractmethod
    def build(given: Given) -> PyMCModel:
        """Build the PyMC model, taking every number from ``given`` so that it compiles once."""

    @abstractmethod
    def describe(self) -> str:
        """Describe the data and the model in a sentence or two."""

    # Its data.

    factory = "from_pymc"  # the public function that makes it
    uses_coords = True  # whether `build` needs the labels of variables other than its parameters

    @property
    def data(self) -> Data:
        """Any other numbers that `build` needs, such as predictors."""
        return {}

    @property
    def sample_size(self) -> float:
        """How many observations, units of exposure or groups there are."""
        return sum(np.size(observed.values) for observed in self.observed.values())

    @property
    def arguments(self) -> dict[str, Any] | None:
        """The plain data from which its factory remakes it, for study files and saved results."""
        return None

    @property
    def extended(self) -> Callable[..., Likelihood]:
        """A function that returns this likelihood with more data, named as in the factory."""
        raise InputError(
            "This model cannot take more data. Build it again on all the data so far; for a "
            "PyMC model, call from_pymc again."
        )

    # Its priors.

    @property
    def swappable(self) -> Collection[str]:
        """The names that take a prior."""
        return {**self.parameters, **element_arrays(self.parameters)}

    def parameter_named(self, name: str) -> str:
        """Return the parameter that takes a prior given under this name."""
        return name

    def adapted(self, given: Mapping[str, object]) -> tuple[Likelihood, Mapping[str, object]]:
        """Return the form of this likelihood for these priors, and them under its names."""
        return self, by_element(self.parameters, given)

    def jeffreys(self, name: str, slots: Mapping[str, object]) -> Prior | None:
        """Return a parameter's Jeffreys prior, if it has one that gives a proper posterior."""
        return None

    def usual_priors(self, name: str) -> Iterable[UsualPrior]:
        """Return the priors that a referee of this model would ask for, beside the general ones."""
        return ()

    def check(self, slots: Slots) -> None:  # noqa: B027
        """Refuse a combination of data and priors that makes no sense."""

    def notes(self, slots: Slots) -> list[str]:
        """Return a sentence on each parameter that the data cannot identify, and on any misfit."""
        return []

    def note_on_null(self, quantity: str) -> str:
        """Return a sentence if a point null on this quantity is easily misread."""
        return ""

    @property
    def structure(self) -> Structure:
        """Its Potentials, constraints and joint priors, and which unknowns reach the data."""
        return Structure(potentials=self.reading.snapshot.potentials)

    def without_potentials(self, names: Collection[str]) -> Likelihood:
        """Return it without these Potentials of its `structure`."""
        return self

    @property
    def joint_priors(self) -> Mapping[str, Prior]:
        """The priors of its top-level latent variables, which `adapted` can replace."""
        return {}

    @property
    def dependent_priors(self) -> list[str]:
        """The latent variables whose priors depend on other unknowns, but form no hierarchy."""
        return []

    # What its graph shows.

    def blueprint(self, variables: Mapping[str, Variable]) -> Blueprint:
        """Return a blueprint that has the data and these variables' labels, but no priors yet."""
        axes = {name: variable.axes for name, variable in variables.items() if variable.axes}
        labelled = [*axes.values(), *(observed.axes for observed in self.observed.values())]
        coords = {dim: labels for dims in labelled for dim, labels in dims.items()}
        observed = {f"{name}_data": each.values for name, each in self.observed.items()}
        return Blueprint(self.build, axes, {**self.data, **observed}, coords)

    @cached_property
    def reading(self) -> Reading:
        from bayeskit.graph import Reading

        return Reading.of_likelihood(self.blueprint(self.parameters), self.parameters)

    @property
    def derived(self) -> Mapping[str, Variable]:
        """The model's other variables that a fit reports."""
        return self.reading.derived

    def likelihood_tail_index(self, name: str, slots: Slots) -> Interval:
        """Return what the data add to `Prior.order` at each end of a parameter's range.

        The other unknowns are integrated out. This decides whether the posterior is proper,
        and which moments it has.
        """
        return self.reading.likelihood_tail_index(name, slots)

    def moment_bounds(self, name: str, slots: Slots, tail_index: TailIndex) -> Interval:
        """Return bounds on the order below which a derived quantity's moments are finite.

        Where the bounds differ, the tails of the draws decide.
        """
        return self.reading.moment_bounds(name, slots)

    def span(self, name: str, slots: Slots) -> Span:
        """Return the range of a derived quantity, and its tails under the prior."""
        return self.reading.span(name, slots)

    def may_have_atoms(self, name: str) -> bool:
        """Whether a derived quantity may have mass at single values."""
        return self.reading.may_have_atoms(name)

    @property
    def written(self) -> Written | None:
        """The model as text, with a digest of its predictors."""
        return self.reading.written

    # For its report.

    @property
    def remedies(self) -> Mapping[str, str]:
        """The argument to try for each kind of misfit in `decisions.misfit`, where there is one."""
        return {}

    @property
    def source(self) -> Source | None:
        """How it was made, if its `arguments` do not say."""
        return None

    # Help for the sampler.

    @property
    def has_gradient(self) -> bool:
        """Whether every unknown is continuous, and the log density has a gradient in it."""
        return True

    def hints(self, name: str) -> Sequence[float] | Array:
        """Return values of a parameter near every mode that the likelihood could have, if known."""
        return ()

    @property
    def sampler_hints(self) -> SamplerHints:
        return SamplerHints()

    def portable(self) -> Likelihood:
        """Return it with its numbers as inputs, so that models of one structure compile once."""
        return self
