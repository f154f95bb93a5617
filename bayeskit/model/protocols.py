"""The optional abilities of a likelihood. It has one by defining that protocol's members."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from bayeskit.expressions.spans import Span
from bayeskit.model.experiment import Experiment
from bayeskit.model.likelihood import Likelihood, Points, Rng, Slots, Values
from bayeskit.model.population import Population
from bayeskit.model.transformed import Increasing
from bayeskit.numerics import Array, Floats, Indices, Interval
from bayeskit.priors import Point, Prior
from bayeskit.structure import Structure, Written
from bayeskit.variable import Data

if TYPE_CHECKING:
    from bayeskit.graph import Given, PyMCModel, Tensor

_instance_checks: dict[tuple[type, type], bool] = {}


class _CachedByClass(type(Protocol)):  # type: ignore[misc]
    """Caches ``isinstance`` by class, as Python would look up every member at each call."""

    def __instancecheck__(cls, instance: object) -> bool:
        if (key := (cls, type(instance))) not in _instance_checks:
            _instance_checks[key] = super().__instancecheck__(instance)
        return _instance_checks[key]


class Ability(Protocol, metaclass=_CachedByClass):
    """The base of these protocols, which makes ``isinstance`` cheap."""


# Making and changing a model.


@runtime_checkable
class Prebuilt(Ability, Protocol):
    """A factory makes it from plain data, so a study file or a saved result can remake it."""

    factory: str

    @property
    def arguments(self) -> dict[str, Any]: ...


@runtime_checkable
class Updatable(Ability, Protocol):
    @property
    def extended(self) -> Callable[..., Likelihood]:
        """A function that returns this likelihood with more data, named as in the factory."""


@runtime_checkable
class Adaptable(Ability, Protocol):
    """Which of its variables are parameters depends on the priors that it is given."""

    @property
    def swappable(self) -> Collection[str]:
        """The names that `adapted` takes."""

    def parameter_named(self, name: str) -> str:
        """Return the parameter that takes a prior given under this name."""

    def adapted(self, given: Mapping[str, object]) -> tuple[Likelihood, Mapping[str, object]]:
        """Return the form of this likelihood for these priors, and them under its names."""


@runtime_checkable
class HasJointPriors(Ability, Protocol):
    @property
    def joint_priors(self) -> Mapping[str, Prior]:
        """The priors of its top-level latent variables, which `Adaptable.adapted` can replace."""


@runtime_checkable
class HasDependentPriors(Ability, Protocol):
    @property
    def dependent_priors(self) -> list[str]:
        """The latent variables whose priors depend on other unknowns, but form no hierarchy."""


@runtime_checkable
class HasContrastArray(Protocol):
    """It derives an array of contrasts, each of one parameter with a reference that they share."""

    def flattening_priors(self, name: str) -> Mapping[str, Prior]:
        """Return the priors that leave this array flat on its unbounded scale, if there are any."""


@runtime_checkable
class Portable(Ability, Protocol):
    def portable(self) -> Likelihood:
        """Return it with its numbers as inputs, so that models of one structure compile once."""


@runtime_checkable
class Validating(Ability, Protocol):
    def check(self, slots: Slots) -> None:
        """Refuse a combination of data and priors that makes no sense."""


@runtime_checkable
class HasJeffreys(Ability, Protocol):
    def jeffreys(self, name: str, slots: Mapping[str, object]) -> Prior | None: ...


# What it knows of its posterior.


@runtime_checkable
class HasTails(Ability, Protocol):
    def decay(self, name: str, slots: Slots) -> Interval:
        """Return what the data add to `Prior.order` at each end of a parameter's range.

        The other unknowns are integrated out. This decides whether the posterior is proper,
        and which moments it has.
        """


@runtime_checkable
class HasDerivedTails(Ability, Protocol):
    def moment_bounds(
        self, name: str, slots: Slots, order: Callable[[str, float], float]
    ) -> Interval:
        """Return bounds on the order below which a derived quantity's moments are finite.

        ``order(parameter, end)`` gives the tail order of a parameter's posterior. Where the bounds
        differ, the tails of the draws decide.
        """


@runtime_checkable
class HasSpans(Protocol):
    def span(self, name: str, slots: Slots) -> Span:
        """Return the range of a derived quantity, and its tails under the prior."""


@runtime_checkable
class HasNotes(Ability, Protocol):
    def notes(self, slots: Slots) -> list[str]:
        """Return a sentence on each parameter that the data cannot identify."""


@runtime_checkable
class HasStructure(Ability, Protocol):
    """Its prior may include Potentials and constraints, or unknowns that affect nothing."""

    @property
    def structure(self) -> Structure: ...

    def without_potentials(self, names: Collection[str]) -> Likelihood: ...


@runtime_checkable
class HasAtoms(Ability, Protocol):
    def may_have_atoms(self, name: str) -> bool:
        """Whether a derived quantity may have mass at single values."""


# Help for NUTS. These are static methods, since what they return is compiled.


@runtime_checkable
class HasModeHints(Ability, Protocol):
    def hints(self, name: str) -> Sequence[float] | Array:
        """Return values of a parameter near every mode that the likelihood could have."""


@runtime_checkable
class Collapsible(Ability, Protocol):
    """It has a cheaper form: on sufficient statistics, or with its groups integrated out."""

    @property
    def statistics(self) -> Data: ...

    @staticmethod
    def build_collapsed(given: Given) -> PyMCModel:
        """Build the cheaper model, which has the same parameter posterior and the same evidence."""


@runtime_checkable
class NearlyNormal(Ability, Protocol):
    @property
    def statistics(self) -> Data: ...

    @staticmethod
    def approximations(given: Given) -> Mapping[str, tuple[Tensor, Tensor]]:
        """Return the likelihood's rough centre and width for each unconstrained parameter.

        Either may depend on the other parameters. They affect only the speed of sampling.
        """


@runtime_checkable
class HasInvolution(Ability, Protocol):
    @staticmethod
    def involution(values: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """Transform all the unconstrained parameters so that the posterior is less curved.

        It must keep volumes and be its own inverse.
        """


# The exact method, which loads no PyMC, and so is an independent check on NUTS.


@runtime_checkable
class Tractable(Ability, Protocol):
    @property
    def cost(self) -> int:
        """How many terms the log likelihood adds up."""

    def log_likelihood(self, at: Points) -> Floats:
        """Return the log likelihood, in NumPy, with any group effects integrated out."""


@runtime_checkable
class Conjugate(Ability, Protocol):
    def conjugate(self, name: str, prior: Prior, known: Values) -> Prior | None:
        """Return the posterior of one parameter given the others, or None without a formula."""


@runtime_checkable
class NormalInLocation(Ability, Protocol):
    """Given its scale, the likelihood is a normal curve in its location. So is any group's."""

    def normal_curve(self, name: str, at: Points) -> tuple[Floats, Floats] | None:
        """Return the curve's mean and sd if ``name`` is the location, and else None."""


@runtime_checkable
class Separable(Ability, Protocol):
    def alone(self, name: str) -> Likelihood:
        """Return one parameter's factor of the likelihood, with that parameter named theta."""


@runtime_checkable
class SeparableArray(Ability, Protocol):
    """Its one parameter is the array theta, and each element has separate data."""

    @property
    def elements(self) -> Sequence[Likelihood]:
        """Each element's factor of the likelihood, with that element as theta."""

    def element_exactly(self, name: str, index: int, theta: Sequence[Prior]) -> Prior | None:
        """Return the distribution of a derived array's element, given those of theta's elements."""


@runtime_checkable
class Transforming(Ability, Protocol):
    @property
    def transforms(self) -> Mapping[str, tuple[str, Increasing]]:
        """Map each increasing function of one quantity to that quantity and the function."""


@runtime_checkable
class Deriving(Ability, Protocol):
    def derive(self, rng: Rng, at: Points) -> dict[str, Array]:
        """Return draws of the derived quantities other than the group effects."""


@runtime_checkable
class DerivingExactly(Ability, Protocol):
    def derived_exactly(self, posteriors: Slots) -> dict[str, Prior]:
        """Return the derived quantities' distributions, given independent parameters."""


@runtime_checkable
class Grouped(Ability, Protocol):
    """The effects ``theta`` of its groups are integrated out, and drawn afterwards."""

    @property
    def estimates(self) -> Array:
        """Each group's estimate from its data alone, with no pooling."""

    def draw_groups(self, rng: Rng, at: Points, groups: slice) -> Array:
        """Draw these groups' effects, one row each, given flat arrays of the parameters."""

    def group_log_likelihoods(self, at: Points) -> Array:
        """Return each group's log likelihood, along a last axis, with its effect integrated out."""

    @property
    def population(self) -> Population:
        """The distribution of the effects."""

    @property
    def group_curves(self) -> tuple[Array, Array]:
        """Each group's estimate and its standard error, on the effects' unconstrained scale."""

    def effect_log_likelihood(self, groups: Indices, effects: Point) -> Array:
        """Return the log likelihood of each of these groups' data, given its effect."""

    def only(self, groups: Indices) -> Grouped:
        """Return the likelihood of these groups alone."""


@runtime_checkable
class PoolingStudies(Grouped, Protocol):
    """A meta-analysis. If its effects are logs, it has the quantity ``ratio``."""

    @property
    def effect(self) -> str:
        """What the studies measure, such as "odds ratio"."""

    @property
    def left_out(self) -> Sequence[str]:
        """The labels of the studies that say nothing of the effect, and so are not groups."""

    @property
    def given_rows(self) -> Sequence[Sequence[int]]:
        """For each group, its rows in the data as they were given."""

    @property
    def remarks(self) -> str:
        """Sentences on any rows that were combined or left out, each led by a space."""

    def without(self, study: int) -> Likelihood: ...


# Data not yet seen.


@runtime_checkable
class Simulating(Ability, Protocol):
    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        """Return the likelihood of new data, simulated with the same design at these values."""


@runtime_checkable
class Predicting(Ability, Protocol):
    forecasts: tuple[str, ...]  # the quantities that govern the next data
    default_size: float | None  # of the next experiment, if it need not be named

    def experiment(self, values: Values, size: float) -> Experiment | None:
        """Return how the outcome of a future experiment of this size depends on a forecast."""


@runtime_checkable
class PredictingByArm(Ability, Protocol):
    def arm_experiment(self, arm: str, values: Values, size: float) -> Experiment:
        """Return `Predicting.experiment` for one arm, where the arms differ in their noise."""


@runtime_checkable
class Scattering(Ability, Protocol):
    def scatter(self, size: float) -> Population:
        """Return how the outcome of a future experiment of this size varies about the location."""


@runtime_checkable
class Sufficient(Ability, Protocol):
    """Its data reduce to one sufficient statistic."""

    @property
    def statistic(self) -> float: ...

    def with_statistic(self, outcome: float) -> Likelihood: ...

    def observed_experiment(self, values: Values) -> Experiment | None:
        """Return how the observed statistic depends on theta, or None if there are no data."""


# Writing the model out, for a reader who does not have its code.


@runtime_checkable
class WrittenOut(Protocol):
    """Its factory and its data do not define it, as for a user's model, so it is written out."""

    @property
    def written(self) -> Written: ...


@runtime_checkable
class HasEquations(Protocol):
    """A prebuilt likelihood that states its equations more plainly than its graph would."""

    @property
    def equations(self) -> Sequence[str]:
        """For each variable but the parameters, its distribution or its formula."""
