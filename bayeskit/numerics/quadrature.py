"""Adaptive quadrature of a log density, with relative accuracy far into the tails."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike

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
from bayeskit.numerics.maxima import peaks
from bayeskit.numerics.point import Point, constrain, unconstrain
from bayeskit.numerics.roots import crossing

_ORDER = 16
_NODES, _WEIGHTS = legendre.leggauss(_ORDER)
_TO_SERIES = np.linalg.inv(legendre.legvander(_NODES, _ORDER - 1)).T.astype(float)
_DEPTH = 750.0  # nats below the peak at which a probability underflows
_STEEPEST = 10.0  # nats across one panel
_MAX_PANELS = 30_000

type _Function = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Panels:
    """A density cut into panels on the unconstrained scale, its log a polynomial on each."""

    support: Interval
    edges: Array
    series: Array  # Legendre coefficients of the normalised log density, one row per panel
    masses: Array
    log_total: float  # log integral of the density as it was given
    summits: Array  # where the local maxima lie

    @staticmethod
    @quietly
    def of(
        log_density: Callable[[Point], Floats],
        support: Interval,
        near: Array,
        budget: int = _MAX_PANELS,
    ) -> Panels:
        """Tabulate a density; ``near`` holds values in the basin of each possible mode."""

        def curve(z: Array) -> Array:
            point, log_jacobian = constrain(z, *support)
            values = log_density(point) + log_jacobian + np.zeros_like(z)
            return np.where(np.isfinite(values), values, -np.inf)

        grid, heights = _survey(curve, unconstrain(near, *support), budget)
        top = heights.max()
        if not np.isfinite(top):
            raise InferenceError("The density is zero, or overflows, wherever it was evaluated.")
        edges, values = _refine(curve, grid, heights, budget)
        log_masses = log_sum_exp(values - top + np.log(_nodes(edges[:-1], edges[1:])[1]))
        rest = log_sum_exp(log_masses)
        series = np.maximum(values - top - rest, -3 * _DEPTH) @ _TO_SERIES
        masses = np.exp(log_masses - rest)
        return Panels(support, edges, series, masses, float(top + rest), grid[peaks(heights)])

    def place(self, z: Array) -> Array:
        return np.clip(constrain(z, *self.support)[0].x, *self.support)

    @quietly
    def _locate(self, x: ArrayLike | Point) -> Array:
        """The inverse of `place`. A rate given as a point keeps its digits near 0 and 1."""
        if not isinstance(x, Point):
            return np.clip(unconstrain(np.asarray(x, float), *self.support), *self.edges[[0, -1]])
        lower, upper = self.support
        below = x.log if lower == 0 else np.log(np.maximum(x.x - lower, 0))
        above = x.log1m if upper == 1 else np.log(np.maximum(upper - x.x, 0))
        return np.clip(below - above, *self.edges[[0, -1]])

    @cached_property
    def outline(self) -> Point:
        """The panels' edges, as far out as there is mass to speak of, and the bounds."""
        edges = np.r_[-1e299, self.trimmed(1e-14).edges, 1e299]
        return constrain(edges, *self.support)[0]

    def _panel(self, z: Array) -> Indices:
        return np.clip(np.searchsorted(self.edges, z) - 1, 0, len(self.masses) - 1)

    def _log_density(self, z: Array) -> Array:
        """At rows of points, each row within one panel."""
        panel = self._panel(z[..., z.shape[-1] // 2])[..., None]
        left, right = self.edges[panel], self.edges[panel + 1]
        series = np.moveaxis(self.series[panel], -1, 0)
        within = 2 * (z - left) / (right - left) - 1
        return np.asarray(legendre.legval(within, series, tensor=False), float)

    def _mass(self, left: Array, right: Array) -> Array:
        z, weights = _nodes(left, right)
        return (weights * np.exp(self._log_density(z))).sum(-1)

    @cached_property
    def _below(self) -> Array:
        return np.concatenate([[0], np.cumsum(self.masses)])

    @cached_property
    def _above(self) -> Array:
        return np.concatenate([np.cumsum(self.masses[::-1])[::-1], [0]])

    def _tail(self, z: Array, upper: bool) -> Array:
        panel = self._panel(z)
        if upper:
            return self._above[panel + 1] + self._mass(z, self.edges[panel + 1])
        return self._below[panel] + self._mass(self.edges[panel], z)

    def tail(self, x: Array | Point, upper: bool) -> Array:
        return np.clip(self._tail(self._locate(x), upper), 0, 1)

    @quietly
    def tail_quantile(self, q: Array, upper: bool) -> Array:
        """The values with probability ``q`` below them or, with ``upper``, above them."""
        sign = -1 if upper else 1
        ranks = np.searchsorted(-self._above if upper else self._below, sign * q)
        panel = np.clip(ranks - 1, 0, len(self.masses) - 1)
        outer, inner = self.edges[panel + upper], self.edges[panel + (not upper)]
        return self.place(crossing(lambda z: np.log(self._tail(z, upper) / q), outer, inner))

    @quietly
    def log_nodes(self, breaks: ArrayLike | Point = ()) -> tuple[Point, Array]:
        """Points and log weights that integrate a function which is smooth between ``breaks``.

        Each row of ``breaks`` gets its own row of points.
        """
        extra = self._locate(breaks)
        own = np.broadcast_to(self.edges, (*extra.shape[:-1], len(self.edges)))
        edges = np.sort(np.concatenate([own, np.nan_to_num(extra, nan=self.edges[0])], -1), -1)
        z, weights = _nodes(edges[..., :-1], edges[..., 1:])
        flat = (*z.shape[:-2], -1)
        log_weights = np.log(weights) + self._log_density(z)
        return constrain(z.reshape(flat), *self.support)[0], log_weights.reshape(flat)

    def trimmed(self, tail: float) -> Panels:
        """Without the panels that hold only the last ``tail`` of the mass at either end."""
        first, last = np.flatnonzero((self._below[1:] > tail) & (self._above[:-1] > tail))[[0, -1]]
        kept = slice(first, last + 1)
        edges, series, masses = self.edges[first : last + 2], self.series[kept], self.masses[kept]
        return Panels(self.support, edges, series, masses, self.log_total, self.summits)

    def expect(self, function: _Function) -> float:
        """The mean of a function; NaN if it outgrows the density, in a tail or at a pole."""
        for tail in (1e-40, 1e-300):
            edges = self.trimmed(tail).edges
            total, size = self._integral(function, edges)
            rim = tail * np.abs(function(inside(self.place(edges[[0, -1]]), self.support))).max()
            if not rim >= 1e-10 * size:
                break
        return total if np.isfinite(total) and not rim > 1e-4 * size else np.nan

    def _integral(self, function: _Function, edges: Array) -> tuple[float, float]:
        """Of the function and, roughly, of its size. Kinks and jumps are found by halving."""
        left, right = edges[:-1], edges[1:]
        total = size = 0.0
        for rounds_left in range(40, -1, -1):
            z, weights = _nodes(left, right)
            # The ends are looked at too: a jump can hide between an end and its nearest node.
            values = function(inside(self.place(np.c_[z, left, right]), self.support))
            weights = weights * np.exp(self._log_density(z))
            terms = values[:, :-2] * weights
            size = size or np.abs(terms).sum()
            ends = legendre.legval([-1, 1], (values[:, :-2] @ _TO_SERIES).T)
            rough = np.abs(ends - values[:, -2:]).sum(1) * weights.sum(1) > 1e-11 * size
            if rounds_left == 0 and np.abs(terms[rough]).sum() > 1e-3 * size:
                return np.nan, size
            rough &= rounds_left > 0 and len(left) < _MAX_PANELS / 10
            total += terms[~rough].sum()
            if not rough.any():
                break
            left, right = _halve(left[rough], right[rough])
        return float(total), size


def _nodes(left: Array, right: Array) -> tuple[Array, Array]:
    half = ((right - left) / 2)[..., None]
    return np.asarray(left)[..., None] + half * (1 + _NODES), half * _WEIGHTS


def _halve(left: Array, right: Array) -> tuple[Array, Array]:
    middle = (left + right) / 2
    return np.concatenate([left, middle]), np.concatenate([middle, right])


def _relevant(grid: Array, heights: Array) -> Mask:
    """Which gaps between grid points may hold mass that does not underflow."""
    bound = np.maximum(heights[:-1], heights[1:]) + np.log(np.diff(grid))
    return bound > np.max(np.minimum(heights[:-1], heights[1:]) + np.log(np.diff(grid))) - _DEPTH


def _survey(curve: _Function, near: Array, budget: int) -> tuple[Array, Array]:
    """A grid that has climbed every peak and has no steep step where the density matters."""
    near = np.unique(near[np.abs(near) < 1e150])
    near = near if near.size else np.zeros(1)
    unit = np.diff(near).min() if near.size > 1 else 1.0
    ladder = np.exp(np.arange(np.log(min(unit, 1.0)), np.log(1e150), np.log(6)))
    grid = np.unique(np.concatenate([near[0] - ladder, near, near[-1] + ladder]))
    heights = curve(grid)
    for climbing in (True, False):
        while len(grid) < budget:
            step = np.abs(np.diff(heights))
            if climbing:
                top = peaks(heights)
                split = np.isin(np.arange(len(step)), [top - 1, top]) & (step > 0.5)
            else:
                split = _relevant(grid, heights) & (step > _STEEPEST)
            added = np.linspace(grid[:-1][split], grid[1:][split], 5)[1:-1]
            added = np.setdiff1d(added, grid)
            if not added.size:
                break
            at = np.searchsorted(grid, added)
            grid, heights = np.insert(grid, at, added), np.insert(heights, at, curve(added))
    return grid, heights


def _refine(curve: _Function, grid: Array, heights: Array, budget: int) -> tuple[Array, Array]:
    """Halve panels until a polynomial fits each. Returns edges, and the curve at the nodes."""
    first, last = np.flatnonzero(_relevant(grid, heights))[[0, -1]]
    left, right = grid[first : last + 1], grid[first + 1 : last + 2]
    top = heights.max()
    tolerance = 1e-8 + 1e-14 * abs(top)  # the curve's own rounding error sets a floor
    starts: list[Array] = []
    rows, before = [], np.full(len(left), np.inf)
    while len(left):
        values = curve(_nodes(left, right)[0])
        error = np.abs(np.maximum(values - top, -3 * _DEPTH) @ _TO_SERIES[:, -2:]).sum(1)
        noisy = (error < 1e-3) & (error > 0.8 * before)  # halving no longer helps
        rough = (error > tolerance) & ~noisy & (values.max(1) > top - _DEPTH)
        rough &= right - left > 64 * np.spacing(np.abs(left))
        count = sum(map(len, starts)) + len(left)
        rough &= len(starts) < 50 and count < budget
        starts.append(left[~rough])
        rows.append(values[~rough])
        (left, right), before = _halve(left[rough], right[rough]), np.tile(error[rough], 2)
    order = np.argsort(np.concatenate(starts))
    return np.append(np.concatenate(starts)[order], grid[last + 1]), np.concatenate(rows)[order]
