"""The distribution of a function of other quantities, known by integrating over them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from scipy.special import ndtr, ndtri

from bayeskit.numerics import (
    LOG_SQRT_2PI,
    UNIT,
    Array,
    Floats,
    Interval,
    PrecisePoint,
    constrain,
    crossing,
    inside,
    quietly,
    unconstrain,
)
from bayeskit.posterior.density import Density
from bayeskit.posterior.discrete import Discrete, Mixed, support_of_rest
from bayeskit.posterior.ranges import Range
from bayeskit.priors import Hyperparameters, Prior

if TYPE_CHECKING:
    from scipy.interpolate import PPoly

_PARTS = 8  # of each panel, in an outline
_FEW = 9  # more quantiles or densities than this at once, as for a figure, are interpolated
_MOST_ATOMS = 30
_LEAST_SHARE = 1e-9


class Chance(NamedTuple):
    """A probability, and a bound on its error."""

    value: float
    error: float  # 0, unless one side is rarer than the integral can measure


class Law(Protocol):
    """What a `Pushforward` needs: the probabilities and expectations of its quantity."""

    @property
    def costly(self) -> bool:
        """Whether each answer is a double integral."""

    def chance(self, within: Range, roughly: bool = False) -> Chance:
        """Return a range's probability. ``roughly`` skips the far tails, at a cost in digits."""

    def expect(self, function: Callable[[Array], Array]) -> float: ...

    def outline(self, parts: int) -> tuple[Array, Array]:
        """Return a grid of values and weights. Grids of different ``parts`` share only atoms."""


@dataclass(frozen=True, eq=False)
class Pushforward:
    """The distribution of a function, with quantiles and a density derived from its `Law`."""

    law: Law
    support: Interval
    moments: float
    may_tie: bool  # whether single values may have mass
    _chances: dict[Range, Chance] = field(default_factory=dict)
    _quantiles: dict[float, float] = field(default_factory=dict)
    whole = False
    ess = np.inf

    @cached_property
    def outline(self) -> Discrete:
        return Discrete.of(*self.law.outline(_PARTS))

    @cached_property
    def _mean(self) -> float:
        return self.law.expect(lambda x: x)

    def mean(self) -> float:
        return self._mean

    def sd(self) -> float:
        return float(np.sqrt(self.law.expect(lambda x: np.square(x - self._mean))))

    def expect(self, function: Callable[[Array], Array]) -> float:
        mean = self.law.expect(function)
        return mean if np.isfinite(mean) else np.nan

    def _chance(self, within: Range) -> Chance:
        if not (self.may_tie or within.splits(self.support)):
            return Chance(float(within.lower <= self.support[0] < within.upper), 0.0)
        if within not in self._chances:
            value, error = self.law.chance(within)
            self._chances[within] = Chance(value if error else float(inside(value, UNIT)), error)
        return self._chances[within]

    def mass(self, within: Range) -> float:
        return self._chance(within).value

    def mass_error(self, within: Range) -> float:
        return self._chance(within).error

    def _between(self, lower: float, upper: float) -> float:
        """Return the probability of a closed interval."""
        return self.law.chance(Range(lower, upper, True, True), roughly=True).value

    @cached_property
    def _atoms(self) -> dict[float, float]:
        if not self.may_tie:
            return {}
        outline = self.outline
        repeated = np.isin(outline.values, self.law.outline(_PARTS + 1)[0])
        heaviest = outline.values[repeated][np.argsort(-outline.weights[repeated])][:_MOST_ATOMS]
        masses = {x: self._between(x, x) for x in np.sort(heaviest).tolist()}
        return {x: mass for x, mass in masses.items() if mass > _LEAST_SHARE}

    def quantile(self, q: Floats) -> Array:
        if np.size(q) > _FEW and self.law.costly:
            return (self.shape if isinstance(self.shape, Density) else self.outline).quantile(q)
        for level in set(np.ravel(q).tolist()) - self._quantiles.keys():
            self._quantiles[level] = self._quantile(level)
        return np.reshape([self._quantiles[level] for level in np.ravel(q).tolist()], np.shape(q))

    @quietly
    def _quantile(self, q: float) -> float:
        from scipy.optimize import brentq

        if q in (0, 1):
            return self.support[int(q)]
        for x, mass in self._atoms.items():
            if 0 <= self._between(-np.inf, x) - q <= mass:
                return x

        @cache
        def excess(x: float) -> float:
            gap = float(ndtri(inside(self._between(-np.inf, x), UNIT)) - ndtri(q))
            return gap if abs(gap) > 1e-8 else 0.0

        for reach in (0.25, 1.0, 40.0):
            low, high = self.outline.quantile(ndtr(ndtri(q) + np.array([-reach, reach]))).tolist()
            if excess(low) <= 0 <= excess(high) and low < high:
                step = 1e-12 * min(high - low, abs(low) or high, abs(high) or -low) + 1e-300
                return float(brentq(excess, low, high, xtol=step, maxiter=1000, disp=False))
        # It lies past the outline, which stops short of a bound or of the farthest tail.
        end = self.support[excess(high) < 0]
        ends = (np.array(bound) for bound in ((high, end) if excess(high) < 0 else (end, low)))
        return float(crossing(np.vectorize(lambda x: excess(float(x))), *ends))

    def pdf(self, x: Array) -> Array:
        if self._atoms or np.size(x) > _FEW:
            return self.shape.pdf(x)
        step = 1e-6 * float(np.ptp(self.outline.quantile(np.array([0.25, 0.75]))))
        masses = [self._between(at - step, at + step) for at in np.ravel(x).tolist()]
        return np.reshape(masses, np.shape(x)) / (2 * step)

    @cached_property
    def shape(self) -> Density | Discrete | Mixed:
        """The atoms, and a smooth curve through the exact probabilities of the rest."""
        places, masses = np.array(list(self._atoms)), np.array(list(self._atoms.values()))
        share, outline = float(masses.sum()), self.outline
        smooth = ~np.isin(outline.values, places)
        if share > 1 - _LEAST_SHARE:
            return Discrete.of(places, masses)
        if smooth.sum() < _FEW:  # rounding has left it no more values
            return outline
        rest = Discrete.of(outline.values[smooth], outline.weights[smooth])
        lower, upper = support_of_rest(places, rest.support, self.support)
        knots = rest.quantile(ndtr(np.linspace(-5, 5, 41 if self.law.costly else 121)))
        for end, last in ((lower, knots[0]), (upper, knots[-1])):
            if np.isfinite(end):
                knots = np.r_[knots, end + (last - end) * np.array([0.3, 0.1, 1e-2, 1e-3])]
        knots = np.unique(knots)
        below = [self._between(-np.inf, x) - masses[places <= x].sum() for x in knots.tolist()]
        levels = np.array(below) / (1 - share)
        kept = (np.minimum(levels, 1 - levels) > 1e-8) & (lower < knots) & (knots < upper)
        if len(np.unique(levels[kept].round(3))) < 3:
            return outline
        density = Density(Interpolated(knots[kept], levels[kept], (lower, upper), self.moments))
        return Mixed(Discrete.of(places, masses), share, density) if share else density


@dataclass(frozen=True, eq=False, repr=False)
class Interpolated(Prior):
    """A smooth distribution through known cumulative probabilities.

    The normal quantile of its cdf is an increasing cubic spline in the unconstrained value.
    """

    knots: Array
    levels: Array
    range: Interval
    tail_index: float

    @property
    def support(self) -> Interval:
        return self.range

    def order(self, end: float) -> float:
        return self.tail_index if np.isinf(end) else 1.0

    @cached_property
    @quietly
    def _spline(self) -> PPoly:
        from scipy.interpolate import CubicHermiteSpline, CubicSpline

        z, scores = unconstrain(self.knots, *self.range), ndtri(self.levels)
        kept = np.r_[True, (scores[1:] > np.maximum.accumulate(scores)[:-1]) & (np.diff(z) > 0)]
        z, scores = z[kept], scores[kept]
        secants = np.diff(scores) / np.diff(z)
        gentlest = np.minimum(np.r_[secants[0], secants], np.r_[secants, secants[-1]])
        slopes = np.clip(CubicSpline(z, scores)(z, 1), gentlest / 3, 3 * gentlest)
        return CubicHermiteSpline(z, scores, slopes)

    def _score(self, z: Array) -> tuple[Array, Array]:
        """Return the normal score and its slope, extended linearly past the knots."""
        held = np.clip(z, *self._spline.x[[0, -1]])
        slope = self._spline(held, 1)
        return self._spline(held) + slope * (z - held), slope

    @quietly
    def log_density(self, at: PrecisePoint, given: Hyperparameters | None = None) -> Array:
        z = unconstrain(at.x, *self.range)
        score, slope = self._score(z)
        return np.log(slope) - score**2 / 2 - LOG_SQRT_2PI - constrain(z, *self.range)[1]

    def _tail(self, x: Array, upper: bool) -> Array:
        return ndtr(self._score(unconstrain(x, *self.range))[0] * (-1 if upper else 1))
