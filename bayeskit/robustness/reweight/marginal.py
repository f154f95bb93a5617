"""One coordinate's posterior density far beyond the draws, by Laplace's method.

No diagnostic of the weights can see a mode or a tail that no draw visited. So the coordinate is
walked outwards, and at each stop the other unknowns climb to wherever suits it best. The walk
depends on the likelihood, so one serves every prior on that coordinate.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bayeskit.inference.locating import at_the_data, finite
from bayeskit.inference.modes import lines
from bayeskit.inference.modes.climbing import MOST_DENSE, Mode, ascend, settle
from bayeskit.inference.target import Target
from bayeskit.numerics import Array, Floats, Mask, quietly
from bayeskit.robustness.reweight.weights import Weights

type Tilt = Callable[[Array], Array]  # the log of a change of prior, at rows of coordinates

_LEVELS = np.array([0, 0.02, 0.5, 0.98, 1])
_STRIDES = np.cumsum(1.5 ** np.arange(22))  # sds past the last draw: up to 15,000
_DEEPEST = 1e9  # nats, past which a log density has too few digits to climb on
_REFINEMENTS, _MOST_PEAKS = 20, 12
_NEGLIGIBLE = 30.0  # nats below the highest stop
_FEWEST = 10  # draws that measure the mass between two stops
_FAR = 4.0  # sds from the mean


class Stop(NamedTuple):
    z: Array
    axes: Array  # of the other coordinates
    height: float  # the log density at z
    log_mass: float  # with the other coordinates integrated out


class Unseen(NamedTuple):
    """The share of a posterior that lies where there are no draws."""

    mass: float
    leverage: float  # with each part beyond four sds scaled up by its pull on the variance


@dataclass(frozen=True, eq=False)
class Marginal:
    target: Target
    column: int
    draws: Array  # of this coordinate, flat
    stops: tuple[Stop, ...] = ()  # in ascending order

    @staticmethod
    @quietly
    def of(target: Target, z: Array, column: int) -> Marginal:
        """``z`` has a row of coordinates for each draw."""
        own = Marginal(target, column, z[:, column])
        z = z[np.isfinite(z).all(1)]  # a draw may have rounded onto a bound
        order, sds = np.argsort(z[:, column]), z.std(0)
        axes: Array = np.delete(sds, column)
        axes = np.diag(axes) if len(axes) <= MOST_DENSE else axes
        gap = np.diff(z[order, column]).argmax()
        ranks = np.unique(np.r_[(_LEVELS * (len(z) - 1)).astype(int), gap, gap + 1])
        stops = []
        for rank in ranks:
            stops.append(own._stop([z[order[rank]]], axes))
            axes = stops[-1].axes
        for sign, edge in ((-1, stops[0]), (1, stops[-1])):
            stops += own._walk(edge, edge.z[column] + sign * sds[column] * _STRIDES)
        return own._with(stops).visiting(own._likelihood_peaks(z[order[len(z) // 2]], sds))

    def _likelihood_peaks(self, z: Array, sds: Array) -> Array:
        """On the line through a draw. A narrow one would slip between the stops of a walk."""
        density = finite(self.target.density_without_prior(self.column))
        grid = at_the_data(self.target, z)[:, self.column]
        peaks = lines.scan(density, Mode(z, density(z)[0], sds), self.column, grid).peaks
        places = np.array([own.z[self.column] for own in sorted(peaks, key=lambda p: -p.height)])
        return places[(places < self.draws.min()) | (places > self.draws.max())][:_MOST_PEAKS]

    def _walk(self, edge: Stop, places: Array) -> list[Stop]:
        stops, drift = [edge], np.eye(1, len(edge.z), self.column)[0]
        for place in places:
            last = stops[-1]
            stride = place - last.z[self.column]
            starts = [self._moved(last.z, place), self._moved(last.z + stride * drift, place)]
            stops.append(self._stop(starts, last.axes))
            if not stops[-1].log_mass > edge.log_mass - _DEEPEST:
                break
            drift = (stops[-1].z - last.z) / stride
        return stops[1:]

    def _moved(self, z: Array, place: float) -> Array:
        return np.where(np.arange(len(z)) == self.column, place, z)

    def _stop(self, starts: list[Array], axes: Array) -> Stop:
        density = finite(self.target.density())
        start = max(starts, key=lambda z: density(z)[0])
        if (height := density(start)[0]) == -np.inf or not len(axes):
            return Stop(start, axes, height, height)
        dense = axes.ndim == 2
        full = np.insert(axes, self.column, 0, axis=-1)
        others = np.delete(np.arange(len(start)), self.column)

        def place(u: Array) -> Array:
            return start + (u @ full if dense else full * np.insert(u, self.column, 0))

        def whitened(u: Array) -> tuple[float, Array]:
            height, slope = density(place(u))
            return height, full @ slope if dense else axes * slope[others]

        origin = np.zeros(len(axes))
        peak = settle(whitened, ascend(whitened, origin, np.ones(len(axes))))
        found = Mode(origin, peak.height, peak.axes @ axes if dense else peak.axes * axes)
        if not np.isfinite(found.log_mass):
            found = found._replace(axes=axes)
        return Stop(place(peak.z), found.axes, found.height, found.log_mass)

    def _with(self, stops: Iterable[Stop]) -> Marginal:
        by_place = {stop.z[self.column]: stop for stop in (*stops, *self.stops)}
        return replace(self, stops=tuple(by_place[place] for place in sorted(by_place)))

    @property
    def places(self) -> Array:
        return np.array([stop.z[self.column] for stop in self.stops])

    @quietly
    def visiting(self, places: Array) -> Marginal:
        """With stops at these places too."""
        known, added = self.places, []
        for place in np.setdiff1d(places[np.isfinite(places)], known):
            near = [self.stops[index] for index in np.argsort(abs(known - place))[:2]]
            added.append(self._stop([self._moved(stop.z, place) for stop in near], near[0].axes))
        return self._with(added)

    @quietly
    def refined(self, tilt: Tilt) -> Marginal:
        """With stops that close in on each peak among which there are no draws."""
        own = self
        for _ in range(_REFINEMENTS):
            # The curvature is too noisy to find peaks by.
            places, heights = own.places, own._tilted([s.height for s in own.stops], tilt)
            coarse = _beside_peaks(places, heights) & (own._between_stops(1.0) == 0)
            if not coarse.any():
                break
            own = own.visiting((places[:-1] + places[1:])[coarse] / 2)
        return own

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
        levels = np.fmax(levels - weights.log_mean.log, self._levels(new, shares))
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
        heights = logs + tilt(np.array([stop.z for stop in self.stops]))
        return np.where(np.isfinite(heights), heights, -np.inf)

    def _between_stops(self, weights: Floats) -> Array:
        """The total weight of the draws that lie strictly between each stop and the next."""
        places = self.places
        cells = np.searchsorted(places, self.draws)
        between = places[cells.clip(max=len(places) - 1)] != self.draws
        return np.bincount(cells, between * weights, len(places) + 1)[1:-1].astype(float)


def level(z: Array) -> Array:
    """No change of prior."""
    return np.zeros(len(z))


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
