"""Every place along one axis where a claim flips."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayeskit.claims import CLOSE, Claim
from bayeskit.numerics import Array, Interval, peaks, quietly

LEAST_POINTS = 65
_MOST_TURNS, _ZOOMS = 4, 10

# A claim's values, errors and bounds at these places; NaN where there is no prior.
type Measure = Callable[[Array, Claim], tuple[Array, Array, Array]]


class Tipping(NamedTuple):
    places: list[float]
    errors: list[float]
    holds_at_first: bool  # at the first place where the claim is clear
    too_close: tuple[Interval, ...] = ()  # stretches in doubt, other than those around a flip


@dataclass(frozen=True)
class _Curve:
    """A claim measured along the axis, in ascending order."""

    measure: Measure
    claim: Claim
    x: Array
    values: Array
    errors: Array
    bounds: Array

    @staticmethod
    def of(measure: Measure, claim: Claim, x: Array) -> _Curve:
        values, errors, bounds = measure(x, claim)
        held = ~np.isnan(values)
        return _Curve(measure, claim, x[held], values[held], errors[held], bounds[held])

    def including(self, x: Array) -> _Curve:
        if not (new := np.setdiff1d(x, self.x)).size:
            return self
        more = _Curve.of(self.measure, self.claim, new)
        table = np.hstack([[s.x, s.values, s.errors, s.bounds] for s in (self, more)])
        return _Curve(self.measure, self.claim, *table[:, np.argsort(table[0])])

    @property
    def crossings(self) -> list[int]:
        """The indices after which the estimate crosses the threshold, even if only by noise."""
        return np.flatnonzero(np.diff(self.claim.met_by(self.values))).tolist()

    def near_misses(self) -> Array:
        """Return places around each turn towards the threshold, which may hide two flips."""
        gaps, sides = np.abs(self.values - self.claim.threshold), self.claim.met_by(self.values)
        turns = []
        for index in sorted(peaks(-gaps), key=lambda index: gaps[index]):
            around = slice(max(index - 1, 0), index + 2)
            rise = np.ptp(gaps[around])
            smooth = rise < gaps[index] / 10 or rise < self.errors[index] + 1e-12
            if not smooth and sides[around].all() == sides[around].any():
                turns.append(np.linspace(self.x[around][0], self.x[around][-1], 6)[1:-1])
        return np.ravel(turns[:_MOST_TURNS])

    @quietly
    def root(self, index: int) -> tuple[float, float]:
        """Return a crossing's place and error, bisecting until the two sides differ by noise."""
        scan, threshold = self, self.claim.threshold
        exact = 1e-7 * (self.claim.unit or abs(self.values[index + 1] - self.values[index]))
        for _ in range(120):
            pair = slice(index, index + 2)
            (low, high), (first, last) = scan.x[pair], scan.values[pair]
            noise, rise = scan.errors[pair].min(), abs(last - first)
            middle = np.sqrt(low) * np.sqrt(high) if high > 4 * low > 0 else low / 2 + high / 2
            if rise <= max(2 * CLOSE * noise, exact):
                break
            if not noise:
                with suppress(ValueError):  # it met a stretch with no prior
                    return scan._exact_root(low, high, exact / 1000), 0.0
            before, scan = scan, scan.including(np.array([middle]))
            if len(scan.x) == len(before.x):  # a jump, or a stretch with no prior
                return float(middle), float(high - low) / 2 if low < middle < high else 0.0
            index += index not in scan.crossings
        share = (threshold - first) / (last - first)
        error = np.interp(share, [0, 1], scan.errors[pair]) / rise
        return float(low + share * (high - low)), float(error * (high - low))

    def _exact_root(self, low: float, high: float, tolerance: float) -> float:
        from scipy.optimize import brentq

        def excess(place: float) -> float:
            scan = self.including(np.array([place]))
            (gap,) = scan.values[scan.x == place] - self.claim.threshold
            return float(gap) if abs(gap) > tolerance else 0.0

        return float(brentq(excess, low, high, xtol=1e-300, rtol=1e-10, maxiter=200, disp=False))

    def flip(self, start: int, stop: int) -> tuple[float, float]:
        """Return the place and error of the flip between two clear points with none between."""
        crossings = [index for index in self.crossings if start <= index < stop]
        place, error = self.root(crossings[len(crossings) // 2])
        doubtful = slice(start + 1, stop)
        if self.errors[doubtful].any():
            # The slope between neighbours may be noise, so take it across the whole stretch.
            slope = abs(self.values[stop] - self.values[start]) / (self.x[stop] - self.x[start])
            reach = np.abs(self.x[doubtful] - place).max()
            error = float(max(self.errors[doubtful].mean() / slope, reach / CLOSE))
        return place, error


def tipping_points(measure: Measure, claim: Claim, values: Array) -> Tipping:
    """Return each place where the claim flips, and the stretches where it is too close to call."""
    x = subdivided(values)
    event = claim.event
    if claim.is_probability and len(event.ends) == 2:
        # A posterior can leap over a narrow interval, so look where its median is in the middle.
        below = replace(event, lower=-np.inf, upper=event.lower / 2 + event.upper / 2)
        median = _Curve.of(measure, Claim("P", below, ">=", 0.5), x)
        x = np.union1d(x, [median.root(index)[0] for index in median.crossings])
    scan = _Curve.of(measure, claim, x)
    for _ in range(_ZOOMS):
        scan = scan.including(scan.near_misses())
    sides = claim.sides(scan.values, scan.errors, scan.bounds)
    clear, flips, too_close = np.flatnonzero(sides).tolist(), [], []
    for start, stop in itertools.pairwise([-1, *clear, len(sides)]):
        if start >= 0 and stop < len(sides) and sides[start] != sides[stop]:
            flips.append(scan.flip(start, stop))
        elif stop > start + 1:
            too_close.append((float(scan.x[start + 1]), float(scan.x[stop - 1])))
    places, errors = ([flip[part] for flip in flips] for part in (0, 1))
    return Tipping(places, errors, bool(clear and sides[clear[0]] > 0), tuple(too_close))


def subdivided(values: Array) -> Array:
    """Return the axis with points added between its values, on a log scale too across wide gaps."""
    x = np.unique(values)
    if len(x) == 1:
        return x
    low, high = x[:-1], x[1:]
    count = -(-(LEAST_POINTS - 1) // len(low)) + 1
    far = (low > 0) & (high > 3 * low)
    ratios = np.geomspace(low[far], high[far], max(count, 4))
    return np.union1d(np.linspace(low, high, count), ratios)
