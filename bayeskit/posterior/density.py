"""A distribution known by its density."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.special import exprel

from bayeskit.numerics import UNIT, Array, Floats, Interval, crossing, inside, maximise, quietly
from bayeskit.posterior.ranges import Range
from bayeskit.priors import Prior, Split, search_grid, split


@dataclass(frozen=True)
class Density:
    prior: Prior
    whole = False
    ess = np.inf

    @cached_property
    def parts(self) -> Split:
        return split(self.prior)

    @property
    def support(self) -> Interval:
        return self.prior.support

    @property
    def moments(self) -> float:
        return self.prior.moments

    def mean(self) -> float:
        return self.prior.mean()

    def sd(self) -> float:
        return self.prior.sd()

    def mode(self) -> float:
        return self.prior.mode()

    def quantile(self, q: Floats) -> Array:
        return self.prior.quantile(np.asarray(q))

    def pdf(self, x: Array) -> Array:
        return self.prior.pdf(x)

    def mass(self, within: Range) -> float:
        """Return a range's probability, which is exactly 0 or 1 only if the support makes it so."""
        if self.prior.has_point_mass:
            return self._mass_with_atoms(within)
        mass = self.prior.mass(within.lower, within.upper)
        possible = any(within.splits(piece.prior.support) for piece in self.prior.pieces)
        return float(inside(mass, UNIT)) if possible else mass

    def _mass_with_atoms(self, within: Range) -> float:
        atoms, weight, continuous = self.parts
        chances = within.contains(np.array(list(atoms))).astype(float)
        if continuous:
            chances = np.append(chances, Density(continuous).mass(within))
        if not np.ptp(chances):
            return float(chances[0])
        return float(inside(chances @ [*atoms.values(), weight][: len(chances)], UNIT))

    def mass_error(self, within: Range) -> float:
        return 0.0

    def expect(self, function: Callable[[Array], Array]) -> float:
        if self.prior.has_point_mass:
            atoms, weight, continuous = self.parts
            rest = weight * Density(continuous).expect(function) if continuous else 0.0
            return rest + sum(mass * float(function(np.array([x]))[0]) for x, mass in atoms.items())
        bounds = zip(self.support, self.support[::-1], strict=True)
        unseen = sum(self._at_bound(function, *ends) for ends in bounds if np.isfinite(ends[0]))
        return np.nan if np.isnan(unseen) else float(self.prior.panels.expect(function) + unseen)

    def _at_bound(self, function: Callable[[Array], Array], end: float, other: float) -> float:
        """Return the part of an expectation between a bound and the last float; NaN if infinite.

        It matters only for a function that blows up there. So close to the bound, the function is a
        power or the log of the distance, and the mass is a power of it.
        """
        order = self.prior.order(end)
        if np.isinf(order):
            return 0.0
        last = np.nextafter(end, other) - end if end else np.copysign(2.0**-200, other)
        if abs(last) * 2**20 > abs(other - end):
            return 0.0
        far, middle, near = function(end + last * 2.0 ** np.array([20, 10, 0]))
        if not abs(near) > 1.01 * abs(middle) > abs(far) or middle == far:
            return 0.0
        stride = np.log(2**10)
        power = np.log(abs((near - middle) / (middle - far))) / stride
        if power > order * (1 - 1e-3):
            return np.nan
        slope = (near - middle) / stride / exprel(-power * stride)
        return self.prior.mass(*sorted([end, end + last])) * slope / (order - power) if end else 0.0

    @quietly
    def hpd(self, prob: float) -> list[Interval]:
        """Lower a level through the density until the set above it holds ``prob``."""
        from scipy.optimize import brentq

        prior = self.prior
        low, centre, high = prior.quantile([0.1, 0.5, 0.9])

        def height(x: Array) -> Array:
            # A slight tilt picks the central set wherever the density is level.
            tilt = np.abs(x - centre) / (np.abs(x - centre) + (high - low) + 1e-300)
            return np.clip(prior.logpdf(x), -1e6, 1e6) - 1e-8 * tilt

        grid = search_grid(prior)
        turns = [*maximise(height, grid), *maximise(lambda x: -height(x), grid)]
        grid = np.union1d(grid, [place for place, _ in turns])
        heights = height(grid)
        padded = np.concatenate([[prior.support[0]], grid, [prior.support[1]]])

        @cache
        def above(level: float) -> list[Interval]:
            edges = np.diff((heights > level).astype(int), prepend=0, append=0)
            first, stop = np.flatnonzero(edges > 0), np.flatnonzero(edges < 0)
            inner = grid[np.column_stack([first, stop - 1])]
            outer = padded[np.column_stack([first, stop + 1])]
            ends = crossing(lambda x: height(x) - level, outer, inner)
            return [(float(start), float(end)) for start, end in ends]

        @cache
        def excess(level: float) -> float:
            gap = sum(prior.mass(*interval) for interval in above(level)) - prob
            return gap if abs(gap) > 1e-9 * min(prob, 1 - prob) else 0.0

        levels = np.unique([*heights, heights.min() - 50])
        short = bisect_left(levels, True, 1, len(levels) - 1, key=lambda level: excess(level) < 0)
        enough = short - 1
        level = levels[enough]
        if excess(level) > 0:
            level = brentq(excess, level, levels[short], xtol=1e-17, disp=False)
        # Where a spike holds more than ``prob`` within one float, the level cannot cut it.
        return above(level if excess(level) > -1e-6 else levels[enough])
