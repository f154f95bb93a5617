"""Stepping one coordinate far beyond the draws, and maximising over the others at each step."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayeskit.numerics import (
    MOST_DENSE,
    Array,
    Density,
    Mode,
    ascend,
    find_peak,
    finite,
    is_at_floor,
    profile,
    quietly,
)
from bayeskit.sampling import PartialCentring, Target, at_the_data, funnel_floor, scan

_LEVELS = np.array([0, 0.02, 0.5, 0.98, 1])
_STRIDES = np.cumsum(1.5 ** np.arange(22))  # sds past the last draw: up to 15,000
_DEEPEST = 1e9  # nats, past which a log density has too few digits to climb on
_RULED_OUT = 300.0  # nats of likelihood, past which only `_likelihood_peaks` looks further
_MOST_PEAKS = 12


class Stop(NamedTuple):
    """One value of the walked coordinate, with the conditional mode of the others there."""

    place: float
    peak: Mode  # of the other unknowns, partly centred
    log_mass: float  # with them integrated out


@dataclass(frozen=True, eq=False)
class UnconstrainedDraws:
    """A fit's draws in a target's coordinates, and what the walks along each of those share."""

    target: Target
    rows: Array

    @cached_property
    def finite_rows(self) -> Array:
        """The draws that have not rounded onto a bound, where a coordinate is infinite."""
        return self.rows[np.isfinite(self.rows).all(1)]

    @cached_property
    def sds(self) -> Array:
        return self.finite_rows.std(0)

    @cached_property
    def centring(self) -> PartialCentring:
        return PartialCentring.of(self.target, self.finite_rows.mean(0))

    @cached_property
    @quietly
    def has_a_peak(self) -> bool:
        """Whether a climb from the draws ends at a mode. In a funnel, Laplace's method fails."""
        if not self.target.group_level:
            return True
        z, floor = self.finite_rows[0], funnel_floor(self.target, self.finite_rows)
        density = finite(self.target.density(self.centring.preconditioner), floor)
        factors = self.centring.factors(z)
        end = ascend(density, z * factors, self.sds * factors)
        end = find_peak(density, end.z, end.axes)
        return not is_at_floor(end.z, floor)

    @cached_property
    def scan_grid(self) -> Array:
        return at_the_data(self.target, self.finite_rows[0])


@dataclass(frozen=True, eq=False)
class Walk:
    draws: UnconstrainedDraws
    column: int

    @cached_property
    def _centring(self) -> PartialCentring:
        return self.draws.centring.except_for(self.column)

    @cached_property
    def _density(self) -> Density:
        return finite(self.draws.target.density(self._centring.preconditioner))

    @cached_property
    def likelihood(self) -> Density:
        """The target's density, less the prior on the walked coordinate."""
        return finite(self.draws.target.density_without_prior(self.column))

    def stop(self, place: float, starts: list[Array], axes: Array) -> Stop:
        """Return the stop at this place, by climbing from the highest of ``starts``."""
        rows = np.array(starts)
        rows[:, self.column] = place
        heights = self._density(rows)[0]
        peak = find_peak(self._density, rows[heights.argmax()], axes, np.array([self.column]))
        return Stop(place, peak, peak.log_mass)

    def coordinates(self, stops: tuple[Stop, ...]) -> Array:
        """Return the stops' positions in the target's coordinates."""
        return self._centring.preconditioner.place(np.array([stop.peak.z for stop in stops]))

    def stops(self) -> list[Stop]:
        """Return stops among the draws, outwards on each side, and at the likelihood's peaks."""
        z, column = self.draws.finite_rows, self.column
        order = np.argsort(z[:, column])
        gap = np.diff(z[order, column]).argmax()
        ranks = np.unique(np.r_[(_LEVELS * (len(z) - 1)).astype(int), gap, gap + 1])
        middle = z[order[len(z) // 2]]
        axes = self.draws.sds * self._centring.factors(middle)
        axes[column] = 1
        axes, stops = np.diag(axes) if len(axes) <= MOST_DENSE else axes, list[Stop]()
        for draw in z[order[ranks]]:
            stops.append(self.stop(draw[column], [draw * self._centring.factors(draw)], axes))
            axes = stops[-1].peak.axes
        stops += [*self._outwards(stops[0], -1), *self._outwards(stops[-1], 1)]
        typical = middle * self._centring.factors(middle)
        for place in self._likelihood_peaks(middle):
            near = sorted(stops, key=lambda stop: abs(stop.place - place))[:2]
            stops.append(
                self.stop(place, [typical, *(neighbour.peak.z for neighbour in near)], axes)
            )
        return stops

    def _outwards(self, edge: Stop, sign: int) -> list[Stop]:
        stops, offsets = [], sign * self.draws.sds[self.column] * _STRIDES
        at_edge = self._fit_to_data(edge)
        for peak in profile(self._density, edge.peak, self.column, offsets):
            stops.append(Stop(peak.z[self.column], peak, peak.log_mass))
            is_ruled_out = self._fit_to_data(stops[-1]) < at_edge - _RULED_OUT
            if is_ruled_out or not peak.log_mass > edge.log_mass - _DEEPEST:
                break
        return stops

    def _fit_to_data(self, stop: Stop) -> float:
        return float(self.likelihood(self.coordinates((stop,))[0])[0])

    def _likelihood_peaks(self, z: Array) -> Array:
        """Return the likelihood's peaks beyond the draws, along the line through one draw.

        The other stops could step over a narrow one.
        """
        draws, column = self.draws, self.column
        through = Mode(z, self.likelihood(z)[0], draws.sds)
        peaks = scan(self.likelihood, through, column, draws.scan_grid[:, column]).peaks
        places = np.array([peak.z[column] for peak in sorted(peaks, key=lambda peak: -peak.height)])
        drawn = draws.rows[:, column]
        return places[(places < drawn.min()) | (places > drawn.max())][:_MOST_PEAKS]
