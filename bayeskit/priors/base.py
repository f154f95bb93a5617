"""What every prior offers, with a numerical route wherever a subclass has no formula."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from bayeskit import arguments
from bayeskit.errors import InputError
from bayeskit.numerics import Array, Interval, Numeric, first_true, inside, maximise, quietly
from bayeskit.numerics.point import LOG_ZERO, Point
from bayeskit.numerics.quadrature import Panels

MAX_DEPTH = 30
_LANDMARK_TAILS = ndtr(-np.array([0, 0.5, 1, 1.5, 2, 3, 4, 5.5, 7.5]))

type Given = Mapping[str, Numeric]  # values of a prior's hyperparameters
type Uniforms = Callable[[], Array]  # each call gives fresh, independent uniforms


@dataclass(frozen=True)
class Origin:
    """How a prior was arrived at: what was stated, and how well the prior matches it."""

    statements: tuple[str, ...]
    misfit: float
    note: str = ""

    def __str__(self) -> str:
        return f"{'; '.join(self.statements)}. {self.note}".strip()


class Piece(NamedTuple):
    """One way to pick a component from every mixture in a prior."""

    weight: float
    prior: Prior
    picks: Mapping[str, tuple[Prior, int]]  # by hyperparameter path; "" is the prior itself


class Prior(ABC):
    """A distribution over one number. Priors are frozen, and equal by value."""

    named: ClassVar[dict[str, type[Prior]]] = {}  # what prior text may call
    origin: Origin | None = None

    def __init_subclass__(cls, public: bool = False) -> None:
        if public:
            Prior.named[cls.__name__] = cls

    @property
    @abstractmethod
    def support(self) -> Interval: ...

    @abstractmethod
    def log_density(self, at: Point, given: Given | None = None) -> Numeric:
        """Within the support; conditional on the hyperparameters if given, else marginal."""

    @abstractmethod
    def order(self, end: float) -> float:
        """How fast the mass thins out towards 0, 1 or an infinity.

        The mass within d of a finite end is of size d**order, and the mass beyond x of size
        |x|**-order. So a prior is proper if every order is positive, and has the moments
        below its order at infinity.
        """

    @abstractmethod
    def _tail(self, x: Array, upper: bool) -> Array: ...

    def logpdf(self, x: Numeric) -> Numeric:
        """The log density, -inf outside the support."""
        with np.errstate(all="ignore"):
            x = np.asarray(x, float)
            values = self.log_density(Point.at(x))
            values = np.where(np.abs(values) > -LOG_ZERO * 1e-20, values * np.inf, values)
            lower, upper = self.support
            values = np.where((x < lower) | (x > upper) | np.isnan(values), -np.inf, values)
            return np.where(np.isnan(x), np.nan, values)[()]

    @quietly
    def pdf(self, x: Numeric) -> Numeric:
        """The density."""
        return np.exp(self.logpdf(x))

    @quietly
    def cdf(self, x: Numeric) -> Numeric:
        """The probability of a value below ``x``."""
        return self._tail(np.clip(np.asarray(x, float), *self.support), False)[()]

    @quietly
    def sf(self, x: Numeric) -> Numeric:
        """The probability of a value above ``x``, accurate where 1 - cdf is not."""
        return self._tail(np.clip(np.asarray(x, float), *self.support), True)[()]

    def mass(self, lower: float, upper: float) -> float:
        """The probability of an interval, taken from whichever tail loses no digits."""
        below = self.cdf(lower)
        mass = self.sf(lower) - self.sf(upper) if below > 0.5 else self.cdf(upper) - below
        return max(float(mass), 0.0)

    @quietly
    def quantile(self, q: Numeric, *, upper: bool = False) -> Numeric:
        """The value with probability ``q`` below it or, with ``upper``, above it."""
        q = np.asarray(q, float)
        if not np.all((q >= 0) & (q <= 1)):
            raise InputError(f"q={q} must lie between 0 and 1.")
        start, end = self.support[::-1] if upper else self.support
        return np.where(q == 0, start, np.where(q == 1, end, self._tail_quantile(q, upper)))[()]

    def _tail_quantile(self, q: Array, upper: bool) -> Array:
        start, end = (np.full(q.shape, end) for end in self.support[:: -1 if upper else 1])
        return first_true(lambda x: self._tail(x, upper) >= q, start, end)

    def rough_quantile(self, q: Array) -> Array:
        """Many quantiles at once, to four digits or so where exact ones are costly."""
        return self.quantile(q)

    def median(self) -> float:
        """The middle value."""
        return float(self.quantile(0.5))

    def mean(self) -> float:
        """The mean; NaN if the tails are too heavy to have one."""
        return float(self._mean_and_sd[0]) if self.proper and self.moments > 1 else np.nan

    def sd(self) -> float:
        """The standard deviation; NaN if the tails are too heavy to have one."""
        return float(self._mean_and_sd[1]) if self.proper and self.moments > 2 else np.nan

    @cached_property
    @quietly
    def _mean_and_sd(self) -> tuple[float, float]:
        point, log_weights = self.panels.log_nodes()
        held = (log_weights > -745) & np.isfinite(point.x)
        x, weights = point.x[held], np.exp(log_weights[held])
        centre = x[np.argmax(weights)]
        mean = centre + weights @ (x - centre)
        return mean, float(np.linalg.norm(np.sqrt(weights) * (x - mean)))

    def mode(self) -> float:
        """The value of highest density; NaN if there is no single one."""
        return self._mode()

    def _mode(self) -> float:
        grid = self.grid
        (place, height), *others = maximise(self.logpdf, grid)
        tied = grid[self.logpdf(grid) >= height - 1e-12]
        ties = [place, *tied, *(x for x, other in others if other >= height - 1e-9)]
        single = self.mass(min(ties), max(ties)) < 1e-3 or np.ptp(ties) < 1e-12 * abs(place)
        return place if single else np.nan

    @quietly
    def sample(self, size: int | tuple[int, ...] = 1, seed: Any = None) -> Array:
        """Independent draws. ``seed`` is an integer or a NumPy generator."""
        shape = [int(arguments.count("size", length)) for length in np.atleast_1d(size)]
        rng = np.random.default_rng(seed)
        return self.draw(lambda: rng.random(shape))

    def draw(self, uniforms: Uniforms) -> Array:
        return self.quantile(uniforms())

    def widen(self, factor: float) -> Prior:
        """The prior with the same centre and ``factor`` times the spread.

        For a Beta the spread is on the logit scale. A scale's prior (a half family, Exponential,
        OnVariance, Uniform from 0) is stretched by ``factor``. A mixture widens each component.

        Examples
        --------
        >>> bk.Normal(3, 2).widen(10)
        Normal(3, 20)
        """
        try:
            return self._widened(arguments.positive("factor", factor))
        except ArithmeticError:
            raise InputError(f"factor={factor} makes the parameters of {self} overflow.") from None

    def _widened(self, factor: float) -> Prior:
        raise InputError(f"{self} cannot be widened.")

    def stretched(self, factor: float) -> Prior:
        """The prior of ``factor`` times the value."""
        raise InputError(f"{self} cannot be rescaled.")

    @property
    def moments(self) -> float:
        """Moments below this order exist."""
        return min(self.order(-np.inf), self.order(np.inf))

    @property
    def proper(self) -> bool:
        return True

    def gloss(self, name: str) -> str:
        """What this prior on ``name`` means, if its text does not say; else nothing."""
        return ""

    def glossed(self, name: str) -> str:
        return f"{self} ({gloss})" if (gloss := self.gloss(name)) else str(self)

    @property
    def spellable(self) -> bool:
        """Whether this has a text form, unlike a distribution known only by quadrature."""
        return type(self).__name__ in self.named

    @cached_property
    def landmarks(self) -> Array:
        """Values that outline the bulk and the tails of every component."""
        return self._outline()

    def _outline(self) -> Array:
        tails = [self.quantile(_LANDMARK_TAILS, upper=upper) for upper in (False, True)]
        marks = np.unique(tails)
        return marks[np.isfinite(marks)]

    @cached_property
    def grid(self) -> Array:
        """Values, finite bounds included, close enough to bracket each rise and fall."""
        marks = np.union1d(self.landmarks, [end for end in self.support if np.isfinite(end)])
        return np.unique(np.linspace(marks[:-1], marks[1:], 9))

    @cached_property
    def panels(self) -> Panels:
        near = inside(self.landmarks, self.support)
        if self.hyperpriors:  # the marginal is costly, and too rough to reward fine panels
            return Panels.of(self.log_density, self.support, near, budget=600)
        return Panels.of(self.log_density, self.support, near)

    @property
    def hyperpriors(self) -> Mapping[str, Prior]:
        """The priors on this prior's own parameters."""
        return {}

    @property
    def tilts_hyperpriors(self) -> bool:
        """Whether a cut somewhere in this prior shifts a hyperparameter from its stated prior."""
        return any(hyper.tilts_hyperpriors for hyper in self.hyperpriors.values())

    def nested(self, name: str) -> Iterator[tuple[str, Prior]]:
        """This prior under ``name``, then each hyperprior under the name of its unknown."""
        yield name, self
        for parameter, hyper in self.hyperpriors.items():
            yield from hyper.nested(f"{name}_{parameter}")

    @property
    def depth(self) -> int:
        """How many priors deep this one is nested."""
        return 1

    def with_parameter(self, name: str, value: Prior | float) -> Prior:
        """A copy with one of `hyperpriors` replaced."""
        raise KeyError(name)

    def hyper_decay(self, name: str, decay: Interval) -> float:
        """The order that data add to a hyperparameter's tails, given what they add to this one's.

        Zero is the cautious answer: it promises no moments that the hyperprior lacks.
        """
        return 0.0

    def bounds(self, given: Given) -> tuple[Numeric, Numeric]:
        """The support, once the hyperparameters are known."""
        return self.support

    def location_and_scale(self, given: Given) -> tuple[Numeric, Numeric] | None:
        """For a bell on the unconstrained scale; the location is None until it is given."""
        return None

    @property
    def bell_support(self) -> Interval:
        """The range whose unconstrained scale that bell is on."""
        return self.support

    @property
    def location(self) -> str | None:
        """The hyperparameter that shifts such a bell."""
        return None

    @property
    def pieces(self) -> list[Piece]:
        """The mixture-free priors of which this one is a weighted sum."""
        return [Piece(1.0, self, {})]

    def to_pymc(self, pm: Any, given: Given) -> Any:
        """An unnamed PyMC distribution with this density. `NotImplementedError` if it has none."""
        raise NotImplementedError

    def with_origin(self, origin: Origin) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), origin=origin)
        return twin

    def _check_depth(self) -> None:
        if self.depth > MAX_DEPTH:
            raise InputError(f"Priors nest at most {MAX_DEPTH} deep; this one is past that limit.")


def spell(value: Prior | float) -> str:
    """A parameter as prior text, with every digit."""
    return str(value) if isinstance(value, Prior) else repr(float(value)).removesuffix(".0")
