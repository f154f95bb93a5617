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

type Tilt = Callable[[LaplaceMarginal], Array]  # the log of a change of prior, at each stop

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
class LaplaceMarginal:
    """One coordinate's marginal log density, known at the stops of a walk."""

    walk: Walk
    stops: tuple[Stop, ...] = ()  # in ascending order

    @staticmethod
    @quietly
    def of(walk: Walk) -> LaplaceMarginal:
        return LaplaceMarginal(walk)._with(walk.stops())

    def _with(self, stops: Iterable[Stop]) -> LaplaceMarginal:
        by_place = {stop.place: stop for stop in (*stops, *self.stops)}
        return replace(self, stops=tuple(by_place[place] for place in sorted(by_place)))

    @cached_property
    def places(self) -> Array:
        return np.array([stop.place for stop in self.stops])

    @cached_property
    def coordinates(self) -> Array:
        """The position of each stop, in the target's coordinates."""
        return self.walk.coordinates(self.stops)

    @property
    def draws(self) -> Array:
        return self.walk.draws.rows[:, self.walk.column]

    @quietly
    def with_stops_at(self, places: Array) -> LaplaceMarginal:
        """Return the marginal with further stops at these places."""
        known, added = self.places, []
        for place in np.setdiff1d(places[np.isfinite(places)], known):
            near = [self.stops[index].peak for index in np.argsort(abs(known - place))[:2]]
            added.append(self.walk.stop(place, [peak.z for peak in near], near[0].axes))
        return self._with(added)

    @quietly
    def refined(self, tilt: Tilt) -> LaplaceMarginal:
        """Return the marginal with further stops around each peak that has no draws."""
        marginal = self
        for _ in range(_REFINEMENTS):
            # The curvature is too noisy to find peaks by.
            places, heights = (
                marginal.places,
                marginal._tilted([s.peak.height for s in marginal.stops], tilt),
            )
            coarse = _beside_peaks(places, heights) & (marginal._between_stops(1.0) == 0)
            if not coarse.any():
                break
            marginal = marginal.with_stops_at((places[:-1] + places[1:])[coarse] / 2)
        return marginal

    @quietly
    def is_obscured(self, tilt: Tilt) -> bool:
        """Return whether rounding error could hide a mode under the new prior.

        That is so at a place that the likelihood favours, where the old log prior is too low to be
        subtracted accurately.
        """
        logs = np.array([stop.peak.height for stop in self.stops])
        if not (lifted := (logs < -_NO_DIGITS) & (logs + tilt(self) > logs * 1e-9)).any():
            return False
        fits = self.walk.likelihood(self.coordinates)[0]
        return bool((fits[lifted] > fits[logs.argmax()] - _NEGLIGIBLE).any())

    @quietly
    def unseen(self, before: Tilt, after: Tilt, shares: Array, log_evidence: float) -> Unseen:
        """Return the share of the posterior under ``after`` that lies where there are no draws.

        The draws were made under ``before``, and have these ``shares`` under ``after``, whose
        ``log_evidence`` is relative to theirs.
        """
        places, even = self.places, 1 / len(self.draws)
        logs = [stop.log_mass for stop in self.stops]
        heights = self._tilted(logs, after)
        old, new = _log_masses(places, self._tilted(logs, before)), _log_masses(places, heights)
        corrections = self._corrections(old, even)
        # A cell with no draws held about one draw's share at most, whatever Laplace's method says.
        excess = np.fmax(old + corrections - np.log(even), 0)
        # A spike in either prior distorts the correction made under it, so take the larger.
        corrections = np.fmax(corrections - log_evidence, self._corrections(new, shares))
        masses = np.exp(new + corrections - excess)
        draws = np.clip(self.draws, places[0], places[-1])
        mean = shares @ draws
        heavier = np.where(heights[:-1] > heights[1:], places[:-1], places[1:])
        pulls = np.maximum((heavier - mean) ** 2 / (_FAR**2 * shares @ (draws - mean) ** 2), 1)
        empty = (self._between_stops(1.0) == 0) & (masses != 0)
        return Unseen(float(masses[empty].sum()), float(masses[empty] @ pulls[empty]))

    def _corrections(self, logs: Array, shares: Floats) -> Array:
        """Return what to add to each cell's Laplace log mass to match the nearest draws."""
        errors, cells = np.log(self._between_stops(shares)) - logs, np.arange(len(logs))
        if not (measured := (self._between_stops(1.0) >= _FEWEST) & np.isfinite(errors)).any():
            return logs + np.nan
        return np.interp(cells, cells[measured], errors[measured])

    def _tilted(self, logs: list[float], tilt: Tilt) -> Array:
        heights = logs + tilt(self)
        return np.where(np.isfinite(heights) & (np.abs(logs) < _NO_DIGITS), heights, -np.inf)

    def _between_stops(self, weights: Floats) -> Array:
        """Return the total weight of the draws strictly between each stop and the next."""
        places = self.places
        cells = np.searchsorted(places, self.draws)
        between = places[cells.clip(max=len(places) - 1)] != self.draws
        return np.bincount(cells, between * weights, len(places) + 1)[1:-1].astype(float)


def no_tilt(marginal: LaplaceMarginal) -> Array:
    """Return the tilt that leaves the prior unchanged."""
    return np.zeros(len(marginal.stops))


def _beside_peaks(places: Array, heights: Array) -> Mask:
    """Mark the cells that fall steeply from a local maximum that may be high enough to matter."""
    rises, widths = np.diff(heights), np.diff(places)
    slopes = rises / widths
    reach = heights[1:-1] + np.maximum(slopes[:-1] * widths[1:], -slopes[1:] * widths[:-1])
    peak = (rises[:-1] > 0) & (rises[1:] < 0) & (reach > heights.max() - _NEGLIGIBLE)
    beside = np.r_[False, peak] | np.r_[peak, False]
    return beside & (np.abs(rises) > 1) & np.isfinite(rises)


def _log_masses(places: Array, heights: Array) -> Array:
    """Return each cell's log mass, taking the log density to be linear across it."""
    drops = np.nan_to_num(np.abs(np.diff(heights)), nan=np.inf, posinf=np.inf) + 1e-12
    tops = np.maximum(heights[:-1], heights[1:])
    return tops + np.log(np.diff(places) * -np.expm1(-drops) / drops)
