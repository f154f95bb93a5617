"""Divide the space into boxes, one for each mode and each shelf, so that each gets a NUTS run.

`partition` separates the modes, and `split_off_shelves` then cuts the shelves off a mode's box.

A shelf is a long, low plateau beside a peak. It arises where the likelihood levels off under a wide
prior. No optimiser ends there, and chains seldom stray onto it, yet it can hold most of the
variance.

To find one, each coordinate is stepped outwards while the others are optimised, which gives its
marginal density p by Laplace's method. The tail's length at x is the Mills ratio, P(X > x) / p(x).
That never grows outwards under a log-concave density, and it grows in proportion to x under a power
law. Where a shelf begins, it leaps.

A prior's spike at zero makes a shelf too long to sample, so `spike_share` only weighs it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit, exprel

from bayeskit.numerics import (
    Array,
    Density,
    Indices,
    Mode,
    curvature,
    find_peak,
    is_jagged,
    log_sum_exp,
    profile,
)
from bayeskit.sampling.modes.lines import valley
from bayeskit.sampling.modes.search import MAX_MISSED_MASS

_MARGIN = 3.0  # sds between a mode and a cut, where the gap allows it

LEAST_SHELF = 5e-5  # share of the mass; a lighter shelf gets too few draws even in the longest run
_COARSE_DISTANCES: Array = 8 * 4.0 ** np.arange(12)  # sds from the peak
_FINE_DISTANCES = np.power(1.5, np.arange(45), dtype=float)  # sds from the peak
_MAX_DROP = 20.0  # nats below the peak, where a profile ends
_MOST_STRIDES, _MOST_HALVINGS = 40, 20  # in the search for a scale's marginal peak
_NUDGE = 1e-6  # the finite-difference step in a group's coordinate
_MIN_LENGTH_RATIO = 3.0  # the tail's length where a shelf begins, over that at the peak
_MIN_EXCESS_LENGTH = 0.5  # that length over the distance from the peak, less a power law's ratio
_MIN_VARIANCE_SHARE = 0.05  # the share of the variance that makes a light shelf matter
_FAR_BELOW = 12.0  # how far below the peak a spike is sought, in the log of a scale
_WITHIN_REACH = 30.0  # sds from the peak
_MIN_BARRIER = 3.0  # nats; NUTS often gets past a smaller drop


class Part(NamedTuple):
    """A part of the space that one run explores."""

    mode: Mode  # on a shelf, a typical point with the shelf's spread
    box: Array  # a row of lower bounds, and one of upper
    shelf: bool = False

    @staticmethod
    def unbounded(mode: Mode) -> Part:
        return Part(mode, np.outer([-np.inf, np.inf], np.ones(len(mode.z))))

    def holds(self, z: Array) -> bool:
        return bool(((self.box[0] < z) & (z < self.box[1])).all())


def partition(density: Density, modes: list[Mode], box: Array | None = None) -> list[Part]:
    """Return a part for each mode, which together fill the ``box``, or else the whole space.

    The space is cut recursively, each time across one coordinate at a valley between two modes.
    """
    if box is None:
        box = Part.unbounded(modes[0]).box
    if len(modes) == 1:
        return [Part(modes[0], box)]
    axis, below, above = _clearest_gap(modes)
    ends = np.array([below.z[axis], above.z[axis]])
    widths = np.array([below.widths[axis], above.widths[axis]])
    margins = widths * min(_MARGIN, np.ptp(ends) / widths.sum() / 2)
    cut = np.clip(valley(density, below.z, above.z)[0][axis], *(ends + margins * [1, -1]))
    lower, upper = box.copy(), box.copy()
    lower[1, axis] = upper[0, axis] = cut
    return [
        *partition(density, [mode for mode in modes if mode.z[axis] <= ends[0]], lower),
        *partition(density, [mode for mode in modes if mode.z[axis] > ends[0]], upper),
    ]


def _clearest_gap(modes: list[Mode]) -> tuple[int, Mode, Mode]:
    """Return the coordinate, and two adjacent modes on it, between which a cut meets least mass."""
    centres, widths = np.array([(mode.z, mode.widths) for mode in modes]).transpose(1, 0, 2)
    order = np.argsort(centres, 0)
    z, width = np.take_along_axis(centres, order, 0), np.take_along_axis(widths, order, 0)
    cuts = z[:-1] + np.diff(z, axis=0) * width[:-1] / (width[:-1] + width[1:])
    severed = log_sum_exp(-np.square((cuts[:, None] - centres) / widths) / 2, axis=1)
    severed[np.diff(z, axis=0) == 0] = np.inf
    gap, axis = np.unravel_index(np.argmin(severed), severed.shape)
    return int(axis), modes[order[gap, axis]], modes[order[gap + 1, axis]]


def split_off_shelves(
    density: Density, part: Part, share: float, columns: Indices, held: Indices
) -> list[Part]:
    """Return the part without its shelves along ``columns``, followed by those shelves.

    The part has this ``share`` of the posterior. The ``held`` coordinates are group scales. They
    have no joint peak with their groups, so they stay fixed while another coordinate is profiled.
    """
    if share < LEAST_SHELF or not len(columns):
        return [part]
    peak, shelves = marginal_peak(density, part, np.intersect1d(columns, held), held), []
    for number, column in enumerate(columns):
        if column not in held and _falls_like_a_normal(density, peak, column, held):
            continue
        for sign, cut, middle, mass in _shelves(density, part, share, peak, column, held):
            inner, outer = part.box.copy(), part.box.copy()
            inner[int(sign > 0), column] = outer[int(sign < 0), column] = cut
            part, shelf = part._replace(box=inner), Part(middle, outer, shelf=True)
            shelves += split_off_shelves(
                density, shelf, mass, columns[number + 1 :], np.union1d(held, column)
            )
    return [part if part.holds(part.mode.z) else part._replace(mode=peak), *shelves]


def scale_like_columns(density: Density, mode: Mode, columns: Indices, groups: Indices) -> Indices:
    """Return the columns that change the groups' precision, as the log of a group scale does."""
    steps = np.where(np.isin(np.arange(len(mode.z)), groups), _NUDGE, 0.0)

    def log_volume(z: Array) -> float:
        bends = curvature(density, z, steps)
        return -np.log(np.abs(bends.diagonal() if bends.ndim == 2 else bends)).sum() / 2

    lowered = np.tile(mode.z, (len(columns), 1))
    lowered[np.arange(len(columns)), columns] -= mode.widths[columns]
    return columns[np.abs(np.array([*map(log_volume, lowered)]) - log_volume(mode.z)) > 1]


def marginal_peak(
    density: Density, part: Part, scales: Indices, held: Indices, dip: float = 0.0
) -> Mode:
    """Return the peak once each of the ``scales`` is at the top of its marginal density.

    They are among the ``held`` coordinates, which the others are optimised for. A scale is followed
    until its log density has fallen by ``dip``, and its last stride becomes its axis.
    """
    if not len(held):
        return part.mode
    peak, sds = find_peak(density, part.mode.z, part.mode.axes, held), part.mode.widths.copy()

    def stops(column: int, stride: float) -> list[Mode]:
        found, best = [], peak.log_mass
        for stop in profile(density, peak, column, stride * np.arange(1, _MOST_STRIDES + 1), held):
            if not (part.holds(stop.z) and np.isfinite(stop.log_mass)):
                break
            found.append(stop)
            if stop.log_mass <= best - dip:
                break
            best = max(best, stop.log_mass)
        return found

    for column in scales:
        for _ in range(_MOST_HALVINGS):
            sds[column] /= 2
            line = [*stops(column, -sds[column])[::-1], peak, *stops(column, sds[column])]
            logs = np.array([stop.log_mass for stop in line])
            peak = line[top := int(logs.argmax())]
            # A stride of one sd loses half a nat on each side.
            if not (logs[top] - logs[max(top - 1, 0) : top + 2]).sum() > 2:
                break
    axes = peak.axes.copy()
    axes[(held,) * axes.ndim] = sds[held]
    return peak._replace(axes=axes)


def spike_share(density: Density, peak: Mode, column: int, held: Indices, order: float) -> float:
    """Estimate the share of the mass at scales far below the peak, where NUTS would seldom stray.

    There the groups are pooled and the data no longer see the scale. So the density of its log
    follows the prior's, which is proportional to scale ** order.
    """
    top = find_peak(density, peak.z, peak.axes, held)
    [low] = profile(density, top, column, [-_FAR_BELOW], held)
    drop = top.log_mass - low.log_mass
    step_down = drop - order * _FAR_BELOW  # what the data alone take off
    return float(expit(-drop - np.log(order))) if step_down > _MIN_BARRIER else 0.0


def _ridge(peak: Mode, column: int) -> Array:
    """Return a step of one sd along a coordinate, with the others at their conditional means."""
    if peak.axes.ndim == 1:
        return peak.axes * (np.arange(len(peak.z)) == column)
    return peak.axes[:, column] @ peak.axes / peak.widths[column]


def _falls_like_a_normal(density: Density, peak: Mode, column: int, held: Indices) -> bool:
    """Return whether the marginal density is surely negligible eight sds out on both sides.

    This takes two gradients and spares most coordinates a profile. It asks whether a Newton step in
    the other coordinates would still end far below the peak.
    """
    ends = peak.z + np.outer([-1, 1], _COARSE_DISTANCES[0] * _ridge(peak, column))
    heights, slopes = density(ends)
    pulls = np.delete(slopes, held, 1)
    axes = np.delete(peak.axes, held, -1)
    pulls = pulls @ axes.T if axes.ndim == 2 else pulls * axes
    # The profiled coordinate is fixed, so the gradient along the ridge gives no gain.
    along = slopes @ _ridge(peak, column)
    gains = (np.vecdot(pulls, pulls) - along**2) / 2
    return bool((heights + gains < peak.height - _MAX_DROP).all() and np.isfinite(heights).all())


class _HalfProfile(NamedTuple):
    """The log marginal density on one side of the peak, where it is 0. Distances are in sds."""

    distances: Array
    logs: Array
    stops: list[Mode]

    @property
    def masses(self) -> Array:
        """The mass between each stop and the next, taking the log density to be linear there."""
        tops = np.exp(np.maximum(self.logs[:-1], self.logs[1:]))
        return tops * np.diff(self.distances) * exprel(-np.abs(np.diff(self.logs)))

    def may_hide_a_shelf(self, share: float) -> bool:
        """Return whether an upper bound on the mass past the first stop allows for a shelf."""
        most = np.exp(self.logs[1:]) * 2 * self.distances[1:]
        return len(most) == 0 or bool(share * most.sum() > LEAST_SHELF)

    def shelf_start(self) -> int | None:
        """Return the index of the stop at which a shelf begins, or None if there is no shelf."""
        if len(self.logs) < 4:
            return None
        lengths = np.cumsum(self.masses[::-1])[::-1] / np.exp(self.logs[:-1])
        power = (self.logs[-2] - self.logs[-1]) / np.log(self.distances[-1] / self.distances[-2])
        excess = lengths / self.distances[:-1] - 1 / max(power - 1, 0.5)
        candidates = np.flatnonzero(
            (lengths > _MIN_LENGTH_RATIO * lengths[0]) & (excess > _MIN_EXCESS_LENGTH)
        )
        return int(candidates[excess[candidates].argmax()]) if len(candidates) else None

    def is_within_reach(self, start: int) -> bool:
        """Whether a shelf is so high and so short that the run on the peak will explore it."""
        masses = self.masses[start:]
        end = start + int(np.searchsorted(masses.cumsum(), 0.95 * masses.sum())) + 1
        return bool(self.logs[start] > -_MIN_BARRIER and self.distances[end] < _WITHIN_REACH)

    def shelf_mode(self, start: int, column: int) -> Mode:
        """Return a shelf's median stop, with an axis that reaches back to where it begins."""
        masses = self.masses[start:]
        median = start + max(int(np.searchsorted(masses.cumsum(), masses.sum() / 2)), 1)
        before, middle = self.stops[median - 1 : median + 1]
        along, axes = middle.z - before.z, middle.axes.copy()
        along *= (middle.z[column] - self.stops[start].z[column]) / along[column]
        axes[column] = along if axes.ndim == 2 else abs(along[column])
        return middle._replace(axes=axes)


def _shelves(
    density: Density, part: Part, share: float, peak: Mode, column: int, held: Indices
) -> list[tuple[int, float, Mode, float]]:
    """Return the side, cut, typical point and share of the mass of each shelf along a column."""
    ridge = _ridge(peak, column)
    top, sd = find_peak(density, peak.z, peak.axes, np.append(held, column)), ridge[column]

    def half_profile(sign: int, distances: Array) -> _HalfProfile:
        stops = [top]
        for stop in profile(density, top, column, sign * sd * distances, held, ridge / sd):
            if not (part.holds(stop.z) and np.isfinite(stop.log_mass)) or is_jagged(
                density, stop.z
            ):
                break
            stops.append(stop)
            if stop.log_mass < top.log_mass - _MAX_DROP:
                break
        logs = np.array([stop.log_mass for stop in stops]) - top.log_mass
        return _HalfProfile(np.r_[0, distances][: len(stops)], logs, stops)

    if not any(half_profile(sign, _COARSE_DISTANCES).may_hide_a_shelf(share) for sign in (-1, 1)):
        return []
    sides, found = {sign: half_profile(sign, _FINE_DISTANCES) for sign in (-1, 1)}, []
    total = sum(side.masses.sum() for side in sides.values())
    for sign, side in sides.items():
        if (start := side.shelf_start()) is None or side.is_within_reach(start):
            continue
        masses, distances = side.masses[start:], side.distances[start:]
        mass = float(share * masses.sum() / total)
        variance = share * masses @ (distances[:-1] * distances[1:]) / total
        if mass > MAX_MISSED_MASS or (mass > LEAST_SHELF and variance > _MIN_VARIANCE_SHARE):
            found.append((sign, side.stops[start].z[column], side.shelf_mode(start, column), mass))
    return found
