"""Every place along one axis where a claim flips."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayeskit.decisions.claims import Claim
from bayeskit.decisions.estimate import CLOSE
from bayeskit.numerics import Array, peaks, quietly

LEAST_POINTS = 65
_MOST_TURNS, _ZOOMS = 4, 10

# A claim's values and their errors at these places; NaN where there is no prior.
type Measure = Callable[[Array, Claim], tuple[Array, Array]]


class Tipping(NamedTuple):
    places: list[float]
    errors: list[float]
    holds_at_first: bool


@dataclass(frozen=True)
class _Scan:
    """A claim measured along the axis, in ascending order."""

    measure: Measure
    claim: Claim
    x: Array
    values: Array
    errors: Array

    @staticmethod
    def of(measure: Measure, claim: Claim, x: Array) -> _Scan:
        values, errors = measure(x, claim)
        held = ~np.isnan(values)
        return _Scan(measure, claim, x[held], values[held], errors[held])

    def including(self, x: Array) -> _Scan:
        if not (new := np.setdiff1d(x, self.x)).size:
            return self
        more = _Scan.of(self.measure, self.claim, new)
        table = np.c_[[self.x, self.values, self.errors], [more.x, more.values, more.errors]]
        return _Scan(self.measure, self.claim, *table[:, np.argsort(table[0])])

    @property
    def flips(self) -> list[int]:
        return np.flatnonzero(np.diff(self.claim.met_by(self.values))).tolist()

    def near_misses(self) -> Array:
        """Places around each turn towards the threshold, which may hide two flips."""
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
        """Narrow a flip down until the values on its two sides differ by little but noise."""
        scan, threshold = self, self.claim.threshold
        exact = 1e-7 * (min(threshold, 1 - threshold) if self.claim.is_probability else threshold)
        for _ in range(120):
            pair = slice(index, index + 2)
            (low, high), (first, last) = scan.x[pair], scan.values[pair]
            noise, rise = scan.errors[pair].min(), abs(last - first)
            middle = np.sqrt(low) * np.sqrt(high) if high > 4 * low > 0 else low / 2 + high / 2
            if rise <= max(2 * CLOSE * noise, exact):
                break
            before, scan = scan, scan.including(np.array([middle]))
            if len(scan.x) == len(before.x):  # a jump, or a stretch with no prior
                return float(middle), float(high - low) / 2 if low < middle < high else 0.0
            index += index not in scan.flips
        share = (threshold - first) / (last - first)
        error = np.interp(share, [0, 1], scan.errors[pair]) / rise
        return float(low + share * (high - low)), float(error * (high - low))


def tipping_points(measure: Measure, claim: Claim, values: Array) -> Tipping:
    x = subdivided(values)
    event = claim.event
    if claim.is_probability and len(event.ends) == 2:
        # A posterior can leap over a narrow interval, so look where its median is in the middle.
        below = replace(event, lower=-np.inf, upper=event.lower / 2 + event.upper / 2)
        median = _Scan.of(measure, Claim("P", below, ">=", 0.5), x)
        x = np.union1d(x, [median.root(index)[0] for index in median.flips])
    scan = _Scan.of(measure, claim, x)
    for _ in range(_ZOOMS):
        scan = scan.including(scan.near_misses())
    roots = [scan.root(index) for index in scan.flips]
    places, errors = ([root[part] for root in roots] for part in (0, 1))
    return Tipping(places, errors, bool(claim.met_by(scan.values[0])))


def subdivided(values: Array) -> Array:
    """An axis with enough points between its own, on a log scale too where they are far apart."""
    x = np.unique(values)
    if len(x) == 1:
        return x
    low, high = x[:-1], x[1:]
    count = -(-(LEAST_POINTS - 1) // len(low)) + 1
    far = (low > 0) & (high > 3 * low)
    ratios = np.geomspace(low[far], high[far], max(count, 4))
    return np.union1d(np.linspace(low, high, count), ratios)
