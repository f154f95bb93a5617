"""Log densities tabulated at any scale, with relative accuracy far into the tails.

`Panels` holds one density on its range. `tabulate` does many at once: a survey of single points
climbs every peak and finds where the mass lies. Panels then cover that stretch, and are split until
a polynomial fits the log density on each.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import ArrayLike, NDArray

from bayeskit.errors import InferenceError
from bayeskit.numerics.arrays import (
    Array,
    Floats,
    Indices,
    Interval,
    Mask,
    inside,
    log_sum_exp,
    quietly,
)
from bayeskit.numerics.integration import Refinement, integral
from bayeskit.numerics.point import PrecisePoint, constrain, unconstrain, unconstrained
from bayeskit.numerics.rows import (
    TO_SERIES,
    WEIGHTS,
    Rows,
    gauss,
    powers,
    row_ends,
    row_starts,
    runs,
)

FARTHEST = 1e150
_QUARTERS = np.array([0.25, 0.5, 0.75])
_SEARCH_MARGIN = 1000.0  # nats past the depth, within which a gap is searched for a hidden peak
_FLOOR = -3000.0  # stands for log(0), relative to a row's peak
_ROUNDING = 1e-14  # relative error of a log density
_ONLY = np.zeros((), np.intp)  # the index of the one row

type Curves = Callable[[Indices, Array], Array]  # log densities, given rows and places


class Precision(NamedTuple):
    """How far into its tails, and how closely, a density is tabulated."""

    depth: float  # a tail is dropped once it holds exp(-depth) of the mass
    steepest: float  # roughly the most that the log density may change across one panel
    tolerance: float  # of the log density, in the bulk
    loosest: float  # the tolerance at the full depth
    budget: int  # the most panels in a row
    resolved: Interval = (-np.inf, np.inf)  # past these places, values round onto their bounds


# As deep as a probability can be before it underflows.
FULL = Precision(depth=750, steepest=8, tolerance=1e-8, loosest=1e-6, budget=30_000)
COARSE = FULL._replace(budget=600)  # for a density that is costly and a little rough


@dataclass(frozen=True, eq=False)
class Panels:
    """A density cut into panels on the unconstrained scale, its log a polynomial on each."""

    support: Interval
    rows: Rows  # just one

    @staticmethod
    @quietly
    def of(
        log_density: Callable[[PrecisePoint], Floats],
        support: Interval,
        near: Array,
        precision: Precision = FULL,
    ) -> Panels:
        """Tabulate a density; ``near`` holds values in the basin of each possible mode."""

        def curve(_: Indices, z: Array) -> Array:
            point, log_jacobian = constrain(z, *support)
            return np.asarray(log_density(point) + log_jacobian)

        if support[0] < 0 < support[1] and np.isfinite(support).all():
            # A point's logs keep its distance from 0 and from 1, but not from other bounds.
            low, high = np.log(np.ptp(support) / np.spacing(np.abs(support)))
            precision = precision._replace(resolved=(-low, high))
        panels = Panels(support, tabulate(curve, unconstrain(near, *support)[None], precision))
        if not np.isfinite(panels.log_total):
            raise InferenceError("The density is zero, or overflows, wherever it was evaluated.")
        return panels

    @cached_property
    def edges(self) -> Array:
        return np.append(self.rows.left, self.rows.right[-1])

    @property
    def masses(self) -> Array:
        return self.rows.masses

    @property
    def log_total(self) -> float:
        """The log integral of the density as it was given."""
        return float(self.rows.log_totals[0])

    def place(self, z: Array) -> Array:
        """Map unconstrained values onto the support."""
        return np.clip(constrain(z, *self.support)[0].x, *self.support)

    @quietly
    def _locate(self, x: ArrayLike | PrecisePoint) -> Array:
        """Invert `place`. A rate that comes with its logs keeps its digits near 0 and 1."""
        if isinstance(x, PrecisePoint):
            return np.clip(unconstrained(x, *self.support), *self.edges[[0, -1]])
        return np.clip(unconstrain(np.asarray(x, float), *self.support), *self.edges[[0, -1]])

    @cached_property
    def outline(self) -> PrecisePoint:
        """The support's bounds, and the panels' edges out to tails of 1e-14."""
        edges = np.r_[-1e299, self.trimmed(1e-14).edges, 1e299]
        return constrain(edges, *self.support)[0]

    def log_height(self, z: Array) -> Array:
        """Return the log density of unconstrained values. Each column must lie within one panel."""
        return self.rows.within(self.rows.panel(_ONLY, z[len(z) // 2]), z)

    @quietly
    def log_density(self, at: PrecisePoint) -> Array:
        """Return the log density from the panels' polynomials, and -inf beyond the panels."""
        z = unconstrained(at, *self.support)
        held = np.clip(z, *self.edges[[0, -1]])
        return self.rows.log_density(_ONLY, z) - constrain(held, *self.support)[1]

    def tail(self, x: Array | PrecisePoint, upper: bool) -> Array:
        """Return the probability below ``x`` or, with ``upper``, above it."""
        return self.rows.tail(_ONLY, self._locate(x), upper)

    def tail_quantile(self, q: Array, upper: bool) -> Array:
        return self.place(self.rows.quantile(_ONLY, q, upper))

    @quietly
    def log_nodes(self, breaks: ArrayLike | PrecisePoint = ()) -> tuple[PrecisePoint, Array]:
        """Return points and log weights to integrate a function that is smooth between ``breaks``.

        There is a row of points for each row of ``breaks``.
        """
        extra = self._locate(breaks)
        panel_edges = np.broadcast_to(self.edges, (*extra.shape[:-1], len(self.edges)))
        edges = np.sort(
            np.concatenate([panel_edges, np.nan_to_num(extra, nan=self.edges[0])], -1), -1
        )
        z, weights = gauss(edges[..., :-1], edges[..., 1:])
        flat = (*z.shape[:-2], -1)
        log_weights = np.log(weights) + self.log_height(z.T).T
        return constrain(z.reshape(flat), *self.support)[0], log_weights.reshape(flat)

    def trimmed(self, tail: float) -> Panels:
        """Drop the panels that hold only the last ``tail`` of the mass at either end."""
        return Panels(self.support, self.rows.trimmed(tail))

    def expect(self, function: Callable[[Array], Array]) -> float:
        """Return the expectation of a function; NaN if it diverges, in a tail or at a pole."""

        def at(z: Array) -> Array:
            return function(inside(self.place(z), self.support))

        for tail in (1e-40, 1e-300):
            rows = self.rows.trimmed(tail)
            found = integral(
                at, rows.left, rows.right, Refinement(), 1e-11, log_density=self.log_height
            )
            total, size, unsettled = np.ravel(found).tolist()
            edge_term = tail * np.abs(at(np.array([rows.left[0], rows.right[-1]]))).max()
            if not edge_term >= 1e-10 * size:
                break
        diverges = unsettled > 1e-3 * size or edge_term > 1e-4 * size
        return total if np.isfinite(total) and not diverges else np.nan


@quietly
def tabulate(curves: Curves, seeds: Array, precision: Precision) -> Rows:
    """Tabulate one log density for each row of ``seeds``.

    A row of ``seeds`` must have a value in the basin of every possible mode, and is padded with
    NaN.
    """

    def curve(row: Indices, z: Array) -> Array:
        values = curves(row, z) + np.zeros(z.shape)
        return np.where(np.isfinite(values), values, -np.inf)

    return _fit(curve, _Survey.of(curve, seeds, precision))


@dataclass(frozen=True, eq=False)
class _Survey:
    """Evaluations of the log densities, sorted by row and then by ``z``.

    A gap is the interval between a point and the next in its row.
    """

    row: Indices
    z: Array
    heights: Array
    precision: Precision

    @staticmethod
    def of(curve: Curves, seeds: Array, precision: Precision) -> _Survey:
        seeds = np.sort(np.where(np.abs(seeds) < FARTHEST, seeds, np.nan))
        seeds = np.c_[np.nan_to_num(seeds[:, :1]) if seeds.size else np.zeros(len(seeds)), seeds]
        # Two seeds that differ only by rounding would show a false slope.
        distinct = np.diff(seeds, prepend=-np.inf) > 1e-13 * np.abs(seeds)
        row, z = np.nonzero(distinct)[0], seeds[distinct]
        survey, count = _Survey(row, z, curve(row, z), precision), 2
        while True:
            (inner_rows, inner), (outer_rows, outer) = survey.inwards(), survey.outwards(count)
            row, z = np.concatenate([inner_rows, outer_rows]), np.concatenate([inner, outer])
            if not z.size:
                return survey
            survey, count = survey.including(row, z, curve(row, z)), min(2 * count, 16)

    def including(self, row: Indices, z: Array, heights: Array) -> _Survey:
        row, z = np.concatenate([self.row, row]), np.concatenate([self.z, z])
        order = np.argsort(row + 1j * z, kind="stable")
        heights = np.concatenate([self.heights, heights])
        return _Survey(row[order], z[order], heights[order], self.precision)

    @cached_property
    def first(self) -> Indices:
        return row_starts(self.row)

    @cached_property
    def last(self) -> Indices:
        return row_ends(self.first, len(self.row))

    @cached_property
    def tops(self) -> Array:
        return np.maximum.reduceat(self.heights, self.first)

    @cached_property
    def widths(self) -> Array:
        """The width of the gap after each point; NaN at the end of a row."""
        widths = _next(self.z) - self.z
        widths[self.last] = np.nan
        return widths

    @cached_property
    def slopes(self) -> Array:
        return (_next(self.heights) - self.heights) / self.widths

    @cached_property
    def lows(self) -> Array:
        return np.minimum(self.heights, _next(self.heights))

    @cached_property
    def highs(self) -> Array:
        return np.maximum(self.heights, _next(self.heights))

    @cached_property
    def negligible(self) -> Array:
        """For each row, the log of a mass too small to matter."""
        least = np.fmax(np.fmax.reduceat(self.lows + np.log(self.widths), self.first), -np.inf)
        return least - self.precision.depth - 100 * _ROUNDING * np.abs(least)

    @cached_property
    def summits(self) -> Mask:
        """The points that are local maxima."""
        return ~(_previous(self.slopes) <= 0) & ~(self.slopes > 0) & (self.heights > -np.inf)

    @cached_property
    def within_budget(self) -> Mask:
        return self.last - self.first < 4 * self.precision.budget

    @cached_property
    def lost_to_rounding(self) -> Mask:
        """The rows whose log density is so large that rounding flattens it: no point can help."""
        if not (huge := _ROUNDING * np.abs(self.tops) > self.precision.depth).any():
            return huge
        level = self.heights >= (self.tops * (1 + _ROUNDING))[self.row]
        flat = np.logical_and.reduceat(level | (self.heights == -np.inf), self.first)
        return huge & flat & (np.add.reduceat(level, self.first) > 2)

    def inwards(self) -> tuple[Indices, Array]:
        """Return new points within the steep gaps that lie beside a peak or may hold mass."""
        row, heights, widths, precision = self.row, self.heights, self.widths, self.precision
        # How high a parabola can rise that enters the gap at its neighbour's slope. A neighbour
        # that is much wider overstates that slope.
        neighbours = np.array([_previous(widths), _next(widths)])
        reach = widths * np.minimum(widths / (widths + neighbours), 0.5)
        entering = heights + _previous(self.slopes) * reach[0]
        leaving = _next(heights) - _next(self.slopes) * reach[1]
        bounds = np.fmax(entering, leaving)
        bounds = np.fmax(self.highs, np.where(bounds < np.inf, bounds, np.nan))
        tops = self.tops[row]
        excess = bounds - self.lows - precision.steepest - 100 * _ROUNDING * np.abs(tops)
        split = (excess > 0) & (bounds + np.log(widths) > self.negligible[row])
        split &= self.highs >= tops - precision.depth - _SEARCH_MARGIN
        # A low local maximum may hide a high one, but far below the top it may be rounding noise.
        clear = (excess > 1e-6 * (tops - self.highs)) & (excess < np.inf)
        split |= (self.summits | _next(self.summits)) & clear
        split &= widths > 8 * np.spacing(np.abs(self.z))
        gaps = np.flatnonzero(split & (self.within_budget & ~self.lost_to_rounding)[row])
        added = self.z[gaps, None] + widths[gaps, None] * _QUARTERS
        return np.repeat(row[gaps], len(_QUARTERS)), added.ravel()

    def outwards(self, count: int) -> tuple[Indices, Array]:
        """Return ``count`` new points, ever farther out, past each end that still has density."""
        ends = np.array([self.first, self.last])
        spans = self.z[self.last] - self.z[self.first]
        falling = np.array([self.slopes[self.first] > 0, self.slopes[self.last - 1] < 0])
        falling |= (self.heights[ends] == -np.inf) & (self.tops > -np.inf)
        exhausted = falling & ~(self.heights[ends] + np.log(spans) > self.negligible)
        side, row = np.nonzero(~exhausted & (self.z[ends] * [[-1], [1]] < FARTHEST))
        start = self.z[ends[side, row]]
        unit = np.where(spans[row] > 0, spans[row], np.maximum(np.abs(start) * 1e-9, 1))
        added = start[:, None] + ((2 * side - 1) * unit)[:, None] * 4.0 ** np.arange(count) / 2
        return np.repeat(row, count), added.ravel()

    def panels(self) -> tuple[Indices, Indices]:
        """Return the indices of the points at which the initial panels start and end."""
        has_mass = self.highs + np.log(self.widths) > self.negligible[self.row]
        has_mass[self.first[~np.logical_or.reduceat(has_mass, self.first)]] = True
        bands = np.floor((self.tops[self.row] - self.heights) / self.precision.steepest)
        turning = (self.slopes > 0) != (_previous(self.slopes) > 0)
        kept = turning | (bands > np.minimum(_previous(bands), _next(bands)))
        edges = np.flatnonzero((has_mass != _previous(has_mass)) | (has_mass & kept))
        paired = self.row[edges[:-1]] == self.row[edges[1:]]
        return edges[:-1][paired], edges[1:][paired]


def _next[T: np.generic](values: NDArray[T]) -> NDArray[T]:
    return np.concatenate([values[1:], values[:1]])


def _previous[T: np.generic](values: NDArray[T]) -> NDArray[T]:
    return np.concatenate([values[-1:], values[:-1]])


class _Pending(NamedTuple):
    """Panels that are yet to be tried."""

    row: Indices
    left: Array
    right: Array
    before: Array  # the error of the panel that each is a half of; else infinite

    def points(self, survey: _Survey) -> tuple[Indices, Indices]:
        """Return the start and stop indices of the survey's points on each panel."""
        keys = survey.row + 1j * survey.z
        start = np.searchsorted(keys, self.row + 1j * self.left)
        return start, np.searchsorted(keys, self.row + 1j * self.right, "right")

    def misfit(self, values: Array, survey: _Survey, tops: Array) -> tuple[Array, Array]:
        """Return each panel's error and its highest log density.

        The error is the larger of the last Legendre terms and the misses at the survey's points.
        """
        start, stop = self.points(survey)
        panel, place = runs(stop - start)
        point = start[panel] + place
        seen = np.maximum(survey.heights[point] - tops[panel], _FLOOR)
        local = 2 * (survey.z[point] - self.left[panel]) / (self.right - self.left)[panel] - 1
        fitted = polynomial.polyval(local, powers(values)[:, panel], tensor=False)
        error, highest = np.abs(values @ TO_SERIES[:, -2:]).sum(1), values.max(1)
        np.maximum.at(error, panel, np.abs(fitted - seen))
        np.maximum.at(highest, panel, seen)
        return error, highest

    def split(self, rough: Mask, error: Array, survey: _Survey) -> _Pending:
        """Split the rough panels at their median survey point, which suits the density's shape."""
        row, left, right = self.row[rough], self.left[rough], self.right[rough]
        start, stop = (indices[rough] for indices in self.points(survey))
        middle = survey.z[np.minimum((start + stop) // 2, len(survey.z) - 1)]
        halved = ~((stop > start) & (left < middle) & (middle < right))
        middle = np.where(halved, left / 2 + right / 2, middle)
        before = np.tile(np.where(halved, error[rough], np.inf), 2)
        return _Pending(np.tile(row, 2), np.append(left, middle), np.append(middle, right), before)


def _fit(curve: Curves, survey: _Survey) -> Rows:
    """Split panels until a polynomial fits each, and passes through the survey's points on it."""
    depth, steepest, tolerance, loosest, budget, resolved = survey.precision
    start, end = survey.panels()
    pending = _Pending(survey.row[start], survey.z[start], survey.z[end], np.full(len(end), np.inf))
    shifts, negligible = np.where(survey.tops > -np.inf, survey.tops, 0), survey.negligible.copy()
    counts, converged, done = np.bincount(pending.row), survey.within_budget.copy(), []
    while True:
        row, left, right, before = pending
        values, tops, widths = curve(row[:, None], gauss(left, right)[0]), shifts[row], right - left
        np.maximum.at(negligible, row, values.min(1) + np.log(widths) - depth)
        values = np.maximum(values - tops[:, None], _FLOOR)
        error, highest = pending.misfit(values, survey, tops)

        # From 1 for the panel with the most mass to 0 for one at the full depth.
        weight = np.clip((highest + tops + np.log(widths) - negligible[row]) / depth, 0, 1)
        fall, rounding = highest - values.min(1), _ROUNDING * np.abs(tops)
        grain = np.exp(np.maximum(resolved[0] - left, right - resolved[1]))  # of z, near a bound
        unavoidable = 10 * (rounding + fall * (np.spacing(np.abs(left)) + grain) / widths)
        poor = error > tolerance**weight * loosest ** (1 - weight) + unavoidable
        # Halving does not help noise. Unlike a kink, that shows in both halves.
        poor &= ~((error < 1e-3) & (np.minimum(error, np.roll(error, len(row) // 2)) > before / 8))
        poor |= fall > 2 * steepest + 200 * rounding
        rough = poor & (weight > 0) & (highest > _FLOOR) & (widths > 64 * np.spacing(np.abs(left)))
        rough &= widths > np.minimum(grain, 1)
        converged[row[rough & (counts[row] >= budget) & (weight > 0.5)]] = False
        rough &= counts[row] < budget

        # A polynomial that fits this badly may swing far above the density, so use the mean.
        oscillating = poor & (error > 1)
        values[oscillating] = log_sum_exp(values[oscillating] + np.log(WEIGHTS / 2))[:, None]
        done.append((row[~rough], left[~rough], right[~rough], values[~rough]))
        if not rough.any():
            break
        counts += np.bincount(row[rough], minlength=len(counts))
        pending = pending.split(rough, error, survey)

    row, left, right, values = map(np.concatenate, zip(*done, strict=True))
    order = np.lexsort((left, row))
    row, left, right, values = row[order], left[order], right[order], values[order]
    terms, first = values + np.log(gauss(left, right)[1]), row_starts(row)
    peaks = np.maximum.reduceat(terms.max(1), first)
    totals = peaks + np.log(np.add.reduceat(np.exp(terms - peaks[row, None]).sum(1), first))
    return Rows(row, left, right, values - totals[row, None], survey.tops + totals, converged)
