"""What a factory must say about its model. Everything else is derived from it."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayeskit.errors import InputError
from bayeskit.factories.structure import Structure
from bayeskit.numerics import Array, Interval, Numeric
from bayeskit.priors import Point, Prior

LATENT = "_latent"  # among points: the variables that a likelihood keeps the priors of

type Slots = Mapping[str, Prior | float]  # a number is known, a prior is unknown
type Points = Mapping[str, Point]
type Values = Mapping[str, Numeric]
type Axes = Mapping[str, Sequence[Any]]  # the labels along each dimension
type Rng = np.random.Generator


@dataclass(frozen=True)
class Experiment:
    """How one observable number depends on theta."""

    size: float
    whole: bool
    sampling: Callable[[Numeric], Any]  # theta -> a frozen SciPy distribution
    outline: Callable[[Array], Array]  # a column of outcomes -> thetas across each one's likelihood
    # prior -> the outcome's distribution (a Prior, or a frozen SciPy one), if it has a formula
    marginal: Callable[[Prior], Any] = lambda prior: None
    information: Callable[[Point], Array] | None = None  # log Fisher information per observation
    tail_order: float = np.inf
    minimax: Prior | None = None  # its Bayes rule has the least worst risk under squared loss
    worth: Callable[[Prior], float | None] = lambda prior: None  # in observations, by a formula


OUTLINE = np.array([-38, -24, -14, -9, -6, -4, -2, 0, 2, 4, 6, 9, 14, 24, 38.0])  # in sds


class Likelihood(ABC):
    """Data, and how they depend on the parameters. Subclasses are frozen dataclasses."""

    factory: str  # the public function that rebuilds it from `arguments`
    ranges: ClassVar[Mapping[str, Interval]]  # of the parameters, the main one first
    derived_ranges: ClassVar[Mapping[str, Interval]] = {}
    closed: ClassVar[tuple[str, ...]] = ()  # parameters that may be known to lie on a bound
    separable: ClassVar[bool] = False  # a product of one factor per parameter
    group_scales: tuple[str, ...] = ()  # standard deviations between groups
    forecasts: ClassVar[tuple[str, ...]] = ("theta",)  # quantities that govern the next data

    @property
    def parameters(self) -> Mapping[str, Interval]:
        return self.ranges

    @property
    @abstractmethod
    def arguments(self) -> dict[str, Any]:
        """The data, as the factory takes them."""

    @abstractmethod
    def describe(self) -> str:
        """The data and the model, in a sentence or two."""

    @abstractmethod
    def log_likelihood(self, at: Points) -> Numeric:
        """In plain NumPy, without branching on ``at``: the sampler's gradient comes from it."""

    @abstractmethod
    def observe(self, pm: Any, values: Values) -> None:
        """Add the data to the current PyMC model."""

    @abstractmethod
    def simulate(self, rng: Rng, values: Values) -> Likelihood:
        """The same design with fresh data."""

    @abstractmethod
    def decay(self, name: str, slots: Slots) -> Interval:
        """What the data add to `Prior.order` at each end of a parameter's range.

        The other unknowns are integrated out. This decides whether the posterior is proper,
        and which moments it has.
        """

    extended: Callable[..., Likelihood]  # with more data, named as in the factory

    @property
    @abstractmethod
    def sample_size(self) -> float:
        """How many observations, units of exposure or groups there are."""

    @property
    def cost(self) -> int:
        """How many terms the log likelihood adds up."""
        return 1

    @property
    def swappable(self) -> Collection[str]:
        """The names that `adapted` takes."""
        return self.parameters

    def parameter_named(self, name: str) -> str:
        """The parameter that takes a prior given under this name."""
        return name

    def adapted(self, given: Mapping[str, object]) -> tuple[Likelihood, Mapping[str, object]]:
        """The form of this likelihood that takes these priors, and the priors by its names."""
        return self, given

    def check(self, slots: Slots) -> None:  # noqa: B027
        """Refuse a combination of data and priors that makes no sense."""

    def jeffreys(self, name: str, slots: Mapping[str, object]) -> Prior | None:
        return None

    def conjugate(self, name: str, prior: Prior, known: Values) -> Prior | None:
        """The posterior of one parameter given the others, where there is a formula."""
        return None

    def hints(self, name: str) -> Sequence[float] | Array:
        """Values near every peak that the likelihood could have."""
        return ()

    def guide(self, name: str, at: Points) -> tuple[Numeric, Numeric] | None:
        """Rough centre and width of the likelihood on the unconstrained scale.

        ``at`` holds the parameters listed after this one. A guide only speeds up sampling.
        """
        return None

    def untangling(self, slots: Slots) -> Callable[[Numeric], Numeric] | None:
        """A change of all the unconstrained coordinates at once that straightens the posterior.

        They come last parameter first. It must keep volumes and be its own inverse.
        """
        return None

    def notes(self, slots: Slots) -> list[str]:
        """What the data cannot identify."""
        return []

    def derive(self, rng: Rng, at: Points) -> dict[str, Array]:
        """Draws of the quantities in `derived_ranges`."""
        return {}

    def derived_moments(self, name: str, order: Callable[[str, float], float]) -> float:
        """Given ``order(parameter, end)`` for the posterior."""
        return np.inf

    def moment_bounds(
        self, name: str, slots: Slots, order: Callable[[str, float], float]
    ) -> Interval:
        """The least and the most that `derived_moments` can be. The draws decide between them."""
        return (self.derived_moments(name, order),) * 2

    def derived_exactly(self, posteriors: Slots) -> dict[str, Prior]:
        return {}

    def experiment(self, values: Values, size: float | None = None) -> Experiment | None:
        """That of the one-number sufficient statistic or, given a size, of future data."""
        return None

    @property
    def statistic(self) -> float:
        """The observed outcome of `experiment`."""
        return next(iter(self.observed.values()))

    def with_statistic(self, outcome: float) -> Likelihood:
        raise NotImplementedError

    @property
    def default_size(self) -> float:
        """The size of the future experiment when none is named."""
        raise InputError("Say how much data to predict, as in bk.predict(fit, n=50).")

    # Arrays: the groups of a hierarchy, or the vector variables of a user's model.

    @property
    def axes(self) -> Mapping[str, Axes]:
        """For each array-valued quantity."""
        return {}

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(map(len, self.axes.get(name, {}).values()))

    @property
    def wholes(self) -> Mapping[str, str]:
        """For each parameter that is one element of a derived array, that array."""
        return {}

    def is_group(self, name: str) -> bool:
        return name in self.axes

    @property
    def latent_names(self) -> Sequence[str]:
        """One for each number in the `LATENT` point, where all are on unconstrained scales."""
        return ()

    @property
    def latent_size(self) -> int:
        return len(self.latent_names)

    @property
    def layered(self) -> bool:
        """Whether there are group-level latent variables, so that the peak may be untypical."""
        return False

    @property
    def recentrable(self) -> bool:
        """Whether `place_latent` has a second form that is worth a try."""
        return False

    def may_funnel(self, centred: bool) -> bool:
        """Whether some latent variable is sampled centred on unknowns above it."""
        return False

    def start(self) -> Mapping[str, Array]:
        """Values of the parameters, and non-centred `LATENT` coordinates, to search from."""
        return {}

    def place_latent(self, z: Numeric, at: Points, centred: bool) -> tuple[Numeric, Numeric]:
        """The `LATENT` values, which are ``z`` itself if ``centred``, and a log density.

        That is the log Jacobian, plus any part of `log_likelihood` best computed from ``z``.
        """
        return z, 0.0

    def unplaced_log_likelihood(self, at: Points) -> Numeric:
        """`log_likelihood` less the part that `place_latent` counts."""
        return self.log_likelihood(at)

    def scalable(self, at: Points) -> tuple[Numeric, Numeric] | None:
        """For a user's model: the log of the latent top-level priors, and of the data density."""
        return None

    @property
    def proper(self) -> bool:
        """Whether the priors of the latent variables are proper."""
        return True

    @property
    def structure(self) -> Structure:
        return Structure()

    def without_potentials(self, names: Collection[str]) -> Likelihood:
        return self

    @property
    def opaque(self) -> bool:
        """Whether this is a user's model, of which little is known beyond its density."""
        return False

    @property
    def observed(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in self.arguments.items()
            if np.asarray(value).dtype.kind == "f"
        }

    def has_data_of(self, other: Likelihood) -> bool:
        ours, theirs = self.arguments, other.arguments
        alike = self.factory == other.factory and list(ours) == list(theirs)
        return alike and all(map(np.array_equal, ours.values(), theirs.values()))

    def observed_axes(self, name: str) -> Axes:
        """Those of an array in `observed`, where they have names."""
        return self.axes.get("theta", {})


def element_labels(name: str, axes: Axes) -> list[str]:
    """``theta[A]``, ``theta[B]``, ... for an array, else the name alone."""
    cells = itertools.product(*axes.values())
    return [f"{name}[{', '.join(map(str, cell))}]" for cell in cells] if axes else [name]


def order_of(slot: Prior | float, *ends: float) -> float:
    """The least `Prior.order` at these ends; a known value has no tails."""
    return min(map(slot.order, ends)) if isinstance(slot, Prior) else np.inf


def location_decay(count: float, scale: Prior | float, own_tail: float = np.inf) -> Interval:
    """Far from the data, a location is reached by a large scale or by the noise's own tails."""
    return (count + min(order_of(scale, np.inf), count * own_tail) if count else 0.0,) * 2


def scale_decay(count: float, location: Prior | float) -> float:
    """A large scale thins each observation's density; an improper location gives some back."""
    return count + min(order_of(location, -np.inf, np.inf), 0) if count else 0.0


def unidentified(name: str, reason: str) -> str:
    return f"The data do not identify {name}: {reason}. Its posterior rests on the priors."
