"""The optional parts of a likelihood, which it has by subclassing them.

`Tractable` is the likelihood again in NumPy. It gives the exact posterior, which loads no PyMC and
so is an independent check on NUTS. `Separable`, `SeparableArray` and `Grouped` say how that
posterior factorises, and `Predicting` describes a future experiment. `Conjugate` gives the exact
posterior under a joint prior.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import ClassVar

import numpy as np

from bayeskit.description import Structure
from bayeskit.expressions import Span
from bayeskit.model.experiment import Experiment
from bayeskit.model.likelihood import Likelihood, Points, Rng, Slots, TailIndex, Values
from bayeskit.model.population import Population
from bayeskit.numerics import Array, Floats, Indices, Interval, PrecisePoint
from bayeskit.priors import Increasing, Prior
from bayeskit.variable import Variable


class Tractable(Likelihood):
    """A likelihood that is also written in NumPy.

    It states its tails and its derived quantities, so that an exact fit need not build its graph.
    """

    normal_in_location: ClassVar[bool] = False  # whether it, and each group, has a `normal_curve`

    @abstractmethod
    def log_likelihood(self, at: Points) -> Floats:
        """Return the log likelihood, with any group effects integrated out."""

    @abstractmethod
    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        """Return the likelihood of new data, simulated with the same design at these values."""

    @abstractmethod
    def likelihood_tail_index(self, name: str, slots: Slots) -> Interval: ...

    @property
    def derived(self) -> Mapping[str, Variable]:
        return {}

    def moment_bounds(self, name: str, slots: Slots, tail_index: TailIndex) -> Interval:
        return np.inf if np.isfinite(self.derived[name].range).all() else 0.0, np.inf

    def span(self, name: str, slots: Slots) -> Span:
        return Span.between(*self.derived[name].range)

    def may_have_atoms(self, name: str) -> bool:
        return False

    @property
    def structure(self) -> Structure:
        return Structure()

    @property
    def written(self) -> None:
        """Nothing is kept, since its factory and its data define it."""

    @property
    def cost(self) -> int:
        """How many terms the log likelihood adds up."""
        return 1

    def conjugate(self, name: str, prior: Prior, known: Values) -> Prior | None:
        """Return the posterior of one parameter given the others, or None without a formula."""
        return None

    def normal_curve(self, name: str, at: Points) -> tuple[Floats, Floats] | None:
        """Return the likelihood's mean and sd in this parameter, if it is a normal curve there."""
        return None

    def derive(self, rng: Rng, at: Points) -> dict[str, Array]:
        """Return draws of the derived quantities other than the group effects."""
        return {}

    def derived_exactly(self, posteriors: Slots) -> dict[str, Prior]:
        """Return the derived quantities' distributions, given independent parameters."""
        return {}

    @property
    def contrasts(self) -> Mapping[str, tuple[str, str, str]]:
        """Map each difference or ratio of two parameters to its formula, as ("a", "-", "b")."""
        return {}

    @property
    def transforms(self) -> Mapping[str, tuple[str, Increasing]]:
        """Map each increasing function of one quantity to that quantity and the function."""
        return {}


class Predicting(Tractable):
    """A likelihood that knows the experiment which would give more of its data."""

    forecasts: ClassVar[tuple[str, ...]] = ("theta",)  # the quantities that govern the next data

    @abstractmethod
    def experiment(self, values: Values, size: float) -> Experiment | None:
        """Return how the outcome of a future experiment of this size depends on a forecast."""

    @property
    def default_size(self) -> float | None:
        """The size of the next experiment, if it need not be named."""
        return None

    def arm_experiment(self, arm: str, values: Values, size: float) -> Experiment | None:
        """Return `experiment` for one of the forecasts, where they differ in their noise."""
        return self.experiment(values, size)


class Sufficient(Predicting):
    """A likelihood whose data reduce to one sufficient statistic."""

    @property
    @abstractmethod
    def statistic(self) -> float: ...

    @abstractmethod
    def with_statistic(self, outcome: float) -> Sufficient: ...

    @abstractmethod
    def experiment(self, values: Values, size: float) -> Experiment: ...

    @abstractmethod
    def with_size(self, size: float) -> Sufficient:
        """Return the same kind of study at another size, with an arbitrary outcome."""

    def observed_experiment(self, values: Values) -> Experiment | None:
        """Return how the observed statistic depends on theta, or None if there are no data."""
        return self.experiment(values, self.sample_size) if self.sample_size else None


class Separable(Tractable):
    """A likelihood in which each parameter has separate data."""

    @abstractmethod
    def alone(self, name: str) -> Sufficient:
        """Return one parameter's factor of the likelihood, with that parameter named theta."""


class SeparableArray(Tractable):
    """A likelihood whose one parameter is the array theta, with separate data for each element."""

    @property
    @abstractmethod
    def elements(self) -> Sequence[Sufficient]:
        """Each element's factor of the likelihood, with that element as theta."""

    @abstractmethod
    def element_exactly(self, name: str, index: int, theta: Sequence[Prior]) -> Prior | None:
        """Return the distribution of a derived array's element, given those of theta's elements."""

    def flattening_priors(self, name: str) -> Mapping[str, Prior]:
        """Return the priors that leave a derived array flat on its unbounded scale, if any do."""
        return {}


class Conjugate(Likelihood):
    """A likelihood with no parameters, whose latent variables have a conjugate joint prior."""

    @property
    def structure(self) -> Structure:
        return Structure()

    @property
    @abstractmethod
    def log_evidence(self) -> float: ...

    @abstractmethod
    def null_log_evidence(self, quantity: str, value: float) -> float | None:
        """Return the log evidence where a derived quantity has this value, if that is a model."""

    @abstractmethod
    def draw(self, rng: Rng, shape: tuple[int, ...]) -> Mapping[str, Array]:
        """Draw from the posterior, with each array flattened along a last axis."""

    @abstractmethod
    def marginal(self, variable: str, index: int) -> Prior | None:
        """Return the posterior of one element of a variable, or None if it has no formula."""


class Grouped(Tractable):
    """A hierarchy whose group effects ``theta`` are integrated out, and drawn afterwards."""

    population: ClassVar[Population]  # the distribution of the effects

    @property
    @abstractmethod
    def estimates(self) -> Array:
        """Each group's estimate from its data alone, with no pooling."""

    @property
    @abstractmethod
    def group_curves(self) -> tuple[Array, Array]:
        """Each group's estimate and its standard error, on the effects' unconstrained scale."""

    @abstractmethod
    def draw_groups(self, rng: Rng, at: Points, groups: slice) -> Array:
        """Draw these groups' effects, one row each, given flat arrays of the parameters."""

    @abstractmethod
    def group_log_likelihoods(self, at: Points) -> Array:
        """Return each group's log likelihood, along a last axis, with its effect integrated out."""

    @abstractmethod
    def effect_log_likelihood(self, groups: Indices, effects: PrecisePoint) -> Array:
        """Return the log likelihood of each of these groups' data, given its effect."""

    @abstractmethod
    def only(self, groups: Indices) -> Grouped:
        """Return the likelihood of these groups alone."""


class PoolingStudies(Grouped):
    """A meta-analysis. If its effects are logs, it has the quantity ``ratio``."""

    left_out: Sequence[str]  # the studies that say nothing of the effect, and so are not groups
    given_rows: Sequence[Sequence[int]]  # for each group, its rows in the data as they were given
    remarks: str  # sentences on any rows that were combined or left out, each led by a space
    # In a meta-regression: each moderator's number or level for each study, and for each factor,
    # the array that holds its subgroups' mean effects.
    moderators: Mapping[str, Sequence[float | str]] = MappingProxyType({})
    subgroups: Mapping[str, str] = MappingProxyType({})

    @property
    def has_normal_studies(self) -> bool:
        """Whether each study's likelihood is the normal curve of its estimate."""
        return self.normal_in_location

    def study_means(self, at: Points) -> Array:
        """Return the mean of each study's effect before its own data, along a last axis."""
        return at["mu"].x[..., None] + np.zeros(len(self.estimates))

    @property
    @abstractmethod
    def effect(self) -> str:
        """What the studies measure, such as "odds ratio"."""

    @abstractmethod
    def without(self, study: int) -> Likelihood:
        """Return the likelihood without one study. The other studies keep their names."""
