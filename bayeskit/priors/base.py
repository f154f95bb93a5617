"""What every prior offers, with a numerical route wherever a subclass has no formula."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, singledispatch
from html import escape
from typing import NamedTuple, Protocol, overload, runtime_checkable

import numpy as np
from scipy.special import ndtr

from bayeskit import arguments
from bayeskit.errors import InputError, NotApplicableError
from bayeskit.formatting import html_block, readable, rounded
from bayeskit.numerics import (
    COARSE,
    LOG_ZERO,
    Array,
    Floats,
    Interval,
    Panels,
    PrecisePoint,
    elementwise,
    first_true,
    inside,
    maximise,
    quietly,
)

MAX_DEPTH = 30
NAMED: dict[str, type[Prior]] = {}  # what prior text may call
_WIDTH, _HEIGHT, _POINTS = 240, 48, 120  # of the sketch in a notebook
_LANDMARK_TAILS = ndtr(-np.array([0, 0.5, 1, 1.5, 2, 3, 4, 5.5, 7.5]))

type Hyperparameters = Mapping[str, Floats]  # values of a prior's hyperparameters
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
    """A prior, conditional on which component applies in each of the mixtures inside it."""

    weight: float
    prior: Prior
    # Each mixture and its component's index, by hyperparameter path; "" is the prior itself.
    indicators: Mapping[str, tuple[Prior, int]]


class Prior(ABC):
    """A distribution over one number. Priors are frozen, and equal by value."""

    origin: Origin | None = None
    has_point_mass = False  # whether it is or holds a `Point`, even one of weight 0

    # What a subclass must give.

    @property
    @abstractmethod
    def support(self) -> Interval: ...

    @abstractmethod
    def log_density(self, at: PrecisePoint, given: Hyperparameters | None = None) -> Array:
        """Return the log density within the support, given the hyperparameters or marginally."""

    @abstractmethod
    def order(self, end: float) -> float:
        """Return the tail index: how fast the mass thins out towards 0, 1 or an infinity.

        The mass within d of a finite end is of size d**order, and the mass beyond x of size
        |x|**-order. So a prior is proper if every order is positive, and has the moments
        below its order at infinity.
        """

    @abstractmethod
    def _tail(self, x: Array, upper: bool) -> Array:
        """For ``x`` within the support, the probability below it or, with ``upper``, above it."""

    # What users call.

    @elementwise
    def logpdf(self, x: Array) -> Array:
        """The log density, -inf outside the support."""
        values = self.log_density(PrecisePoint.at(x))
        values = np.where(np.abs(values) > -LOG_ZERO * 1e-20, values * np.inf, values)
        lower, upper = self.support
        values = np.where((x < lower) | (x > upper) | np.isnan(values), -np.inf, values)
        return np.where(np.isnan(x), np.nan, values)

    @elementwise
    def pdf(self, x: Array) -> Array:
        """The density."""
        return np.exp(self.logpdf(x))

    @elementwise
    def cdf(self, x: Array) -> Array:
        """The probability of a value at or below ``x``."""
        return self._tail(self._clipped(x), False)

    @elementwise
    def sf(self, x: Array) -> Array:
        """The probability of a value above ``x``, accurate where 1 - cdf is not."""
        return self._tail(self._clipped(x), True)

    def _clipped(self, x: Array) -> Array:
        """Move ``x`` into the support, which changes no tail unless an end is a point mass."""
        return x.clip(*self.support)

    def mass(self, lower: float, upper: float) -> float:
        """The probability of an interval, taken from whichever tail loses no digits."""
        below = self.cdf(lower)
        mass = self.sf(lower) - self.sf(upper) if below > 0.5 else self.cdf(upper) - below
        return max(float(mass), 0.0)

    @overload
    def quantile(self, q: float, *, upper: bool = False) -> float: ...
    @overload
    def quantile(self, q: Array | Sequence[float], *, upper: bool = False) -> Array: ...
    @quietly
    def quantile(self, q: Floats | Sequence[float], *, upper: bool = False) -> Floats:
        """The value with probability ``q`` below it or, with ``upper``, above it."""
        q = np.asarray(q, float)
        if not ((q >= 0) & (q <= 1)).all():
            raise InputError(f"q={q} must lie between 0 and 1.")
        start, end = self.support[::-1] if upper else self.support
        return np.where(q == 0, start, np.where(q == 1, end, self._tail_quantile(q, upper)))[()]

    def median(self) -> float:
        """The middle value."""
        return float(self.quantile(0.5))

    def mean(self) -> float:
        """The mean; NaN if the tails are too heavy to have one."""
        return float(self._mean_and_sd[0]) if self.proper and self.moments > 1 else np.nan

    def sd(self) -> float:
        """The standard deviation; NaN if the tails are too heavy to have one."""
        return float(self._mean_and_sd[1]) if self.proper and self.moments > 2 else np.nan

    def mode(self) -> float:
        """The value of highest density; NaN if there is no single one."""
        if not self.proper:
            return np.nan
        grid = search_grid(self)
        (place, height), *others = maximise(self.logpdf, grid)
        tied = grid[self.logpdf(grid) >= height - 1e-12]
        ties = [place, *tied, *(x for x, other in others if other >= height - 1e-9)]
        single = self.mass(min(ties), max(ties)) < 1e-3 or np.ptp(ties) < 1e-12 * abs(place)
        return place if single else np.nan

    @quietly
    def sample(
        self, size: int | tuple[int, ...] = 1, seed: int | np.random.Generator | None = None
    ) -> Array:
        """Independent draws. ``seed`` is an integer or a NumPy generator."""
        shape = [int(arguments.count("size", length)) for length in np.atleast_1d(size)]
        rng = np.random.default_rng(seed)
        return self.draw(lambda: rng.random(shape))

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
            return self.widened(arguments.positive("factor", factor))
        except ArithmeticError:
            raise InputError(f"factor={factor} makes the parameters of {self} overflow.") from None

    @property
    def proper(self) -> bool:
        """Whether the density integrates to one."""
        return True

    @property
    def moments(self) -> float:
        """Moments below this order exist."""
        return min(self.order(-np.inf), self.order(np.inf))

    @quietly
    def _repr_html_(self) -> str:
        try:
            shape = _sketch(self) if self.proper else "<p>It is improper.</p>"
        except NotApplicableError:  # it is a prior on a whole array
            shape = ""
        origin = f"<p>{escape(str(self.origin))}</p>" if self.origin else ""
        return html_block(f"<p><b>{escape(readable(str(self)))}</b></p>{shape}{origin}")

    # What a subclass may add.

    def widened(self, factor: float) -> Prior:
        """Do the work of `widen`, which checks ``factor``."""
        raise InputError(f"{self} cannot be widened.")

    def rescaled(self, factor: float) -> Prior:
        """Return the prior of ``factor`` times the value."""
        raise InputError(f"{self} cannot be rescaled.")

    def explanation(self, name: str) -> str:
        """Say what this prior on ``name`` means, if its text does not show that."""
        return ""

    def hyperparameter_tail_index(self, name: str, from_data: Interval) -> float:
        """Return the tail index that data add to a hyperparameter, given what they add here.

        Zero is the cautious answer: it promises no moments that the hyperprior lacks.
        """
        return 0.0

    # Numerical routes, which a subclass replaces where it has a formula.

    def _tail_quantile(self, q: Array, upper: bool) -> Array:
        start, end = (np.full(q.shape, end) for end in self.support[:: -1 if upper else 1])
        return first_true(lambda x: self._tail(x, upper) >= q, start, end)

    @cached_property
    @quietly
    def _mean_and_sd(self) -> tuple[float, float]:
        point, log_weights = self.panels.log_nodes()
        held = (log_weights > -745) & np.isfinite(point.x)
        x, weights = point.x[held], np.exp(log_weights[held])
        centre = x[np.argmax(weights)]
        mean = centre + weights @ (x - centre)
        return mean, float(np.linalg.norm(np.sqrt(weights) * (x - mean)))

    def draw(self, uniforms: Uniforms) -> Array:
        return self.quantile(uniforms())

    @cached_property
    def landmarks(self) -> Array:
        """Values spread over the bulk and the tails of every component, to start searches from."""
        marks = np.unique([self.quantile(_LANDMARK_TAILS, upper=upper) for upper in (False, True)])
        return marks[np.isfinite(marks)]

    @cached_property
    def panels(self) -> Panels:
        """The density, tabulated for quadrature."""
        near = inside(self.landmarks, self.support)
        if self.hyperpriors:  # the marginal is costly, and too rough to reward fine panels
            return Panels.of(self.log_density, self.support, near, COARSE)
        return Panels.of(self.log_density, self.support, near)

    # For a prior that is built from others.

    @property
    def children(self) -> Sequence[Prior]:
        """The priors directly inside this one: its hyperpriors, components, or what it wraps."""
        return tuple(self.hyperpriors.values())

    @property
    def pieces(self) -> list[Piece]:
        """The mixture-free priors of which this one is a weighted sum."""
        return [Piece(1.0, self, {})]

    @property
    def hyperpriors(self) -> Mapping[str, Prior]:
        """The priors on this prior's parameters, by parameter name."""
        return {}

    def nested(self, name: str) -> Iterator[tuple[str, Prior]]:
        """Yield this prior under ``name``, then each hyperprior under the name of its unknown."""
        yield name, self
        for parameter, hyper in self.hyperpriors.items():
            yield from hyper.nested(f"{name}_{parameter}")

    def with_parameter(self, name: str, value: Prior | float) -> Prior:
        """Return a copy with one of `hyperpriors` replaced."""
        raise KeyError(name)

    def bounds(self, given: Hyperparameters) -> tuple[Floats, Floats]:
        """Return the support, given the values of the hyperparameters."""
        return self.support


@runtime_checkable
class Derived(Protocol):
    """A prior worked out from settings: priors and numbers that can change but are not unknowns."""

    @property
    def settings(self) -> Mapping[str, Prior | float]: ...

    def with_setting(self, name: str, value: object) -> Prior: ...

    def for_noise(self, sd: float | None) -> Prior:
        """Return the prior for observations with this standard deviation, if they have one."""


def prior(source: object) -> Prior:
    """Make a prior from its text, or from a distribution of PyMC, Bambi, SciPy or PreliZ.

    A list of priors is one for each element of an array.

    Examples
    --------
    >>> bk.prior("0.8*Beta(10, 2) + 0.2*Beta(1, 1)").weights
    (0.8, 0.2)
    """
    return source if isinstance(source, Prior) else convert(source)


@singledispatch
def convert(source: object) -> Prior:
    """Make a prior from another kind of object.

    The readers in `text` and `foreign` build on the families, whose parameters may be text. So
    they register themselves here, for the kinds that they read.
    """
    raise NotImplementedError


def number_or_prior(name: str, source: object) -> float | Prior:
    """Return a number as a float, meaning a known value, and read anything else as a prior."""
    return arguments.number(name, source) if arguments.is_number(source) else prior(source)


def named[P: type[Prior]](kind: P) -> P:
    """Let prior text call this class."""
    NAMED[kind.__name__] = kind
    return kind


def has_text(prior: Prior) -> bool:
    """False for a distribution known only by quadrature, and for any prior that holds one."""
    return type(prior).__name__ in NAMED and all(map(has_text, prior.children))


def with_origin[P: Prior](prior: P, origin: Origin) -> P:
    """Return an equal prior that records how it was arrived at."""
    labelled = copy.copy(prior)
    object.__setattr__(labelled, "origin", origin)
    return labelled


def search_grid(prior: Prior) -> Array:
    """Return a grid, finite bounds included, that brackets each rise and fall of the density."""
    marks = np.union1d(prior.landmarks, [end for end in prior.support if np.isfinite(end)])
    return np.unique(np.linspace(marks[:-1], marks[1:], 9))


def check_depth(prior: Prior) -> None:
    level = [prior]
    for _ in range(MAX_DEPTH):
        # One prior may be the child of many, and is then looked into once.
        level = list({id(child): child for part in level for child in part.children}.values())
        if not level:
            return
    raise InputError(f"Priors nest at most {MAX_DEPTH} deep; this one is past that limit.")


def support_of(value: Prior | float) -> Interval:
    """Return a prior's support, or the interval that holds just a known value."""
    return value.support if isinstance(value, Prior) else (value, value)


def spell(value: Prior | float) -> str:
    """Return a parameter as prior text, with every digit."""
    return str(value) if isinstance(value, Prior) else repr(float(value)).removesuffix(".0")


def explain(prior: Prior, name: str) -> str:
    """Return the text of a prior on ``name``, with its meaning if the text does not show that."""
    return f"{prior} ({meaning})" if (meaning := prior.explanation(name)) else str(prior)


def _sketch(prior: Prior) -> str:
    """Return HTML that draws the density and says where its mass lies."""
    first, low, median, high, last = prior.quantile([0.005, 0.025, 0.5, 0.975, 0.995])
    step = (high - low) / 100
    middle, start, end = (  # a positive value is not rounded to zero
        rounded(value, min(step, value) if low > 0 else step) for value in (median, low, high)
    )
    words = f"<p>Its median is {middle}, and 95% of it lies between {start} and {end}.</p>"
    if not 0 < last - first < np.inf:
        return words
    masses = np.diff(prior.cdf(np.linspace(first, last, _POINTS + 1)))  # finite at a spike too
    heights = _HEIGHT * (1 - masses / masses.max())
    places = np.linspace(0, _WIDTH, _POINTS)
    points = " ".join(map("{:.0f},{:.1f}".format, places, heights))
    return (
        f'<svg width="{_WIDTH}" height="{_HEIGHT}" role="img" aria-label="The density">'
        f'<polygon points="0,{_HEIGHT} {points} {_WIDTH},{_HEIGHT}" fill="#56B4E9"/></svg>{words}'
    )
