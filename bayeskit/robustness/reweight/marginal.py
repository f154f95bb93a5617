"""One coordinate's posterior density far beyond the draws, by Laplace's method.

No diagnostic of the weights can see a mode or a tail that no draw visited. So the coordinate is
walked outwards, and at each stop the other unknowns climb to wherever suits it best. The walk
depends on the likelihood, so one serves every prior on that coordinate.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayeskit.numerics import Array, Floats, Mask, quietly
from bayeskit.robustness.reweight.walk import Stop, Walk
from bayeskit.robustness.reweight.weights import Weights

type Tilt = Callable[[Marginal], Array]  # the log of a change of prior, at each stop

_REFINEMENTS = 20
_NEGLIGIBLE = 30.0  # nats below the highest stop
_NO_DIGITS = 1e13  # nats, past which rounding spoils the difference of two log densities
_FEWEST = 10  # draws that measure the mass between two stops
_FAR = 4.0  # sds from the mean


class Unseen(NamedTuple):
    """The share of a posterior that lies where there are no draws."""

    mass: float
    leverage: float  # with each part beyond four sds scaled up by its pull on the variance


@dataclass(frozen=True, eq=False)
class Marginal:
    walk: Walk
    stops: tuple[Stop, ...] = ()  # in ascending order

    @staticmethod
    @quietly
    def of(walk: Walk) -> Marginal:
        return Marginal(walk)._with(walk.stops())

    def _with(self, stops: Iterable[Stop]) -> Marginal:
        by_place = {stop.place: stop for stop in (*stops, *self.stops)}
        return replace(self, stops=tuple(by_place[place] for place in sorted(by_place)))

    @cached_property
    def places(self) -> Array:
        return np.array([stop.place for stop in self.stops])

    @cached_property
    def coordinates(self) -> Array:
        """The target's, at each stop."""
        return self.walk.coordinates(self.stops)

    @property
    def draws(self) -> Array:
        return self.walk.draws.rows[:, self.walk.column]

    @quietly
    def visiting(self, places: Array) -> Marginal:
        """With stops at these places too."""
        known, added = self.places, []
        for place in np.setdiff1d(places[np.isfinite(places)], known):
            near = [self.stops[index].peak for index in np.argsort(abs(known - place))[:2]]
            added.append(self.walk.stop(place, [peak.z for peak in near], near[0].axes))
        return self._with(added)

    @quietly
    def refined(self, tilt: Tilt) -> Marginal:
        """With stops that close in on each peak among which there are no draws."""
        own = self
        for _ in range(_REFINEMENTS):
            # The curvature is too noisy to find peaks by.
            places, heights = own.places, own._tilted([s.peak.height for s in own.stops], tilt)
            coarse = _beside_peaks(places, heights) & (own._between_stops(1.0) == 0)
            if not coarse.any():
                break
            own = own.visiting((places[:-1] + places[1:])[coarse] / 2)
        return own

    @quietly
    def is_obscured(self, tilt: Tilt) -> bool:
        """Whether the data favour a place that the tilt lifts from too deep to tell how high."""
        logs = np.array([stop.peak.height for stop in self.stops])
        if not (lifted := (logs < -_NO_DIGITS) & (logs + tilt(self) > logs * 1e-9)).any():
            return False
        fits = self.walk.likelihood(self.coordinates)[0]
        return bool((fits[lifted] > fits[logs.argmax()] - _NEGLIGIBLE).any())

    @quietly
    def unseen(self, before: Tilt, after: Tilt, weights: Weights) -> Unseen:
        """The draws were made under ``before``, and have these weights under ``after``."""
        places, shares, even = self.places, weights.shares, 1 / len(self.draws)
        logs = [stop.log_mass for stop in self.stops]
        heights = self._tilted(logs, after)
        old, new = _log_masses(places, self._tilted(logs, before)), _log_masses(places, heights)
        levels = self._levels(old, even)
        # That a cell has no draws shows how little it held, whatever Laplace's method says.
        excess = np.fmax(old + levels - np.log(even), 0)
        # A spike in either prior misleads the level that is set under it.
        levels = np.fmax(levels - weights.log_mean, self._levels(new, shares))
        masses = np.exp(new + levels - excess)
        draws = np.clip(self.draws, places[0], places[-1])
        mean = shares @ draws
        heavier = np.where(heights[:-1] > heights[1:], places[:-1], places[1:])
        pulls = np.maximum((heavier - mean) ** 2 / (_FAR**2 * shares @ (draws - mean) ** 2), 1)
        empty = (self._between_stops(1.0) == 0) & (masses != 0)
        return Unseen(float(masses[empty].sum()), float(masses[empty] @ pulls[empty]))

    def _levels(self, logs: Array, shares: Floats) -> Array:
        """Laplace's method is rough, so the nearest draws say what to add to each cell's log."""
        errors, cells = np.log(self._between_stops(shares)) - logs, np.arange(len(logs))
        if not (measured := (self._between_stops(1.0) >= _FEWEST) & np.isfinite(errors)).any():
            return logs + np.nan
        return np.interp(cells, cells[measured], errors[measured])

    def _tilted(self, logs: list[float], tilt: Tilt) -> Array:
        heights = logs + tilt(self)
        return np.where(np.isfinite(heights) & (np.abs(logs) < _NO_DIGITS), heights, -np.inf)

    def _between_stops(self, weights: Floats) -> Array:
        """The total weight of the draws that lie strictly between each stop and the next."""
        places = self.places
        cells = np.searchsorted(places, self.draws)
        between = places[cells.clip(max=len(places) - 1)] != self.draws
        return np.bincount(cells, between * weights, len(places) + 1)[1:-1].astype(float)


def level(marginal: Marginal) -> Array:
    """No change of prior."""
    return np.zeros(len(marginal.stops))


def _beside_peaks(places: Array, heights: Array) -> Mask:
    """The cells that fall steeply from a local maximum, if the true peak could be high enough."""
    rises, widths = np.diff(heights), np.diff(places)
    slopes = rises / widths
    reach = heights[1:-1] + np.maximum(slopes[:-1] * widths[1:], -slopes[1:] * widths[:-1])
    peak = (rises[:-1] > 0) & (rises[1:] < 0) & (reach > heights.max() - _NEGLIGIBLE)
    beside = np.r_[False, peak] | np.r_[peak, False]
    return beside & (np.abs(rises) > 1) & np.isfinite(rises)


def _log_masses(places: Array, heights: Array) -> Array:
    """Of each cell, across which the log density is taken to be straight."""
    drops = np.nan_to_num(np.abs(np.diff(heights)), nan=np.inf, posinf=np.inf) + 1e-12
    tops = np.maximum(heights[:-1], heights[1:])
    return tops + np.log(np.diff(places) * -np.expm1(-drops) / drops)
