"""Adaptive integration of functions with jumps and kinks.

`cells` cuts panels at the breakpoints that are known. `refine` then divides them wherever a
polynomial does not fit, and `integral` adds up the result.

SciPy's integrators return only a total, whereas a design reuses the cells for thousands of
posteriors. They also evaluate one cell at a time, where each round here is one call.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import NDArray

from bayeskit.numerics.arrays import Array, Indices, Mask, quietly
from bayeskit.numerics.roots import roots_between
from bayeskit.numerics.rows import NODES, ORDER, TO_SERIES, WEIGHTS, divide, runs

# Complex numbers sort by their real part first, so each is a row and a place in that row.
type _Places = NDArray[np.complex128]
type _InRows = Callable[[Indices, Array], Array]

_CHECKS_PER_PANEL = 6  # for a crossing


class Breakpoint[T](NamedTuple):
    """An integrand may jump or bend where this function passes one of these ascending levels."""

    function: Callable[[T], Array]  # NaN passes no level
    levels: Sequence[float] = (0.0,)


class Cells(NamedTuple):
    """Parts of panels, in order."""

    panel: Indices
    left: Array
    right: Array


def cells[T](
    breakpoints: Sequence[Breakpoint[T]],
    at: Callable[[Indices, Array], T],
    row: Indices,
    left: Array,
    right: Array,
) -> Cells:
    """Cut rows of adjoining panels at the breakpoints, whose argument is ``at(row, z)``."""
    last = np.diff(row, append=-1) != 0
    starts, ends = row + 1j * left, row[last] + 1j * right[last]
    panel, checks, _ = divide(left, right, _CHECKS_PER_PANEL)
    grid = _merged(row[panel] + 1j * checks, ends)
    edges = _merged(starts, ends, crossings(breakpoints, at, grid)[:, 1])
    gaps = np.flatnonzero((np.diff(edges.real) == 0) & (np.diff(edges.imag) > 0))
    panel = np.searchsorted(starts, edges[gaps], "right") - 1
    return Cells(panel, edges.imag[gaps], edges.imag[gaps + 1])


@quietly
def crossings[T](
    breakpoints: Sequence[Breakpoint[T]], at: Callable[[Indices, Array], T], grid: _Places
) -> _Places:
    """Return each breakpoint within a sorted grid, between two close places on either side of it.

    Each function must be smooth between the breakpoints of those before it.
    """
    found = np.empty((0, 3), complex)
    for function, levels in breakpoints:

        def in_rows(row: Indices, z: Array, function: Callable[[T], Array] = function) -> Array:
            return function(at(np.broadcast_to(row, z.shape), z))

        # A pole or a jump has two sides, and the next function must be checked on both.
        checks = _merged(grid, found.ravel()) if found.size else grid
        found = np.r_[found, _crossings(in_rows, np.asarray(levels, float), checks)]
    return found


def _merged(*places: _Places) -> _Places:
    return np.sort(np.concatenate(places), kind="stable")


def _crossings(function: _InRows, levels: Array, grid: _Places) -> _Places:
    row, z = grid.real.astype(np.intp), grid.imag
    values = function(row, z)
    if (turns := _near_misses(function, levels, row, z, values)).size:
        grid = _merged(grid, turns)
        row, z = grid.real.astype(np.intp), grid.imag
        values = function(row, z)
    passed = np.searchsorted(levels, values)
    gaps = np.flatnonzero(np.diff(passed))
    gaps = gaps[(row[gaps] == row[gaps + 1]) & ~np.isnan(values[gaps] + values[gaps + 1])]
    which, step = runs(np.abs(passed[gaps + 1] - passed[gaps]))  # a gap may pass several levels
    gaps = gaps[which]
    row, level = row[gaps], levels[np.minimum(passed[gaps], passed[gaps + 1]) + step]
    low = np.where(values[gaps + 1] == level, z[gaps + 1], z[gaps])
    high = np.where(values[gaps] == level, z[gaps], z[gaps + 1])
    found = roots_between(lambda index, x: function(row[index], x) - level[index], low, high)
    return row[:, None] + 1j * found


def _near_misses(
    function: _InRows, levels: Array, row: Indices, z: Array, values: Array
) -> _Places:
    """Return the turning points near a level, where it may be crossed twice between two checks."""
    slopes = np.sign(np.diff(values))
    turns = np.flatnonzero((slopes[:-1] * slopes[1:] < 0) & (row[:-2] == row[2:]))
    signs, around = slopes[turns + 1, None], values[turns[:, None] + np.arange(3)]
    distances = signs * (around[:, 1:2] - levels)
    nearest = np.where(distances >= 0, distances, np.inf).min(1)
    rises = signs * (around[:, ::2] - around[:, 1:2])
    close = (rises.min(1) > 1e-9 * nearest) & (rises.max(1) > 0.1 * nearest)
    turns, signs = turns[close], signs[close]
    row, low, high = row[turns, None], z[turns], z[turns + 2]
    for _ in range(12 if turns.size else 0):
        candidates = np.linspace(low, high, 9, axis=1)
        best = candidates[np.arange(len(row)), np.argmin(signs * function(row, candidates), axis=1)]
        low, high = best - (high - low) / 8, best + (high - low) / 8
    return row[:, 0] + 1j * (low / 2 + high / 2)


class Refinement(NamedTuple):
    """How hard to look for the peaks, jumps and kinks that no breakpoint marks."""

    parts: int = 2  # into which a rough cell is divided
    rounds: int = 40
    # A round that makes this many cells is the last. So much roughness is taken for rounding noise.
    most_cells: float = 3000
    # How far from a cell's middle its polynomial is tested. At 1, the very end, a jump that lies
    # on an edge makes the cell look rough, so cells that were cut at jumps need a little less.
    reach: float = 1.0

    def probes(self, left: Array, right: Array) -> Array:
        """Return a column for each cell: its Gauss-Legendre nodes, and then its two ends."""
        return left + np.outer(1 + np.r_[NODES, -self.reach, self.reach], (right - left) / 2)

    def misfit(self, values: Array) -> Array:
        """Return how far the polynomial through the values at the nodes misses those at the ends.

        A jump or a peak can hide between an end and its nearest node, so the ends are the test.
        """
        to_ends = legendre.legvander([-self.reach, self.reach], ORDER - 1) @ TO_SERIES.T
        return np.abs(to_ends @ values[..., :ORDER, :] - values[..., ORDER:, :]).sum(-2)


class Refined(NamedTuple):
    """Cells in no order, with what was measured on each."""

    left: Array
    right: Array
    measures: Array
    unsettled: Mask  # still rough after the last round


def refine(
    measure: Callable[[Array, Array], Array],
    is_rough: Callable[[Array], Mask],
    left: Array,
    right: Array,
    refinement: Refinement,
) -> Refined:
    """Divide cells until none is rough.

    ``measure(probes, widths)`` sums up each new cell, with the cells on its last axis. ``is_rough``
    then judges all the cells together, since each counts only by its share of the whole.
    """
    measures, newest = measure(refinement.probes(left, right), right - left), len(left)
    for _ in range(refinement.rounds):
        if not (rough := is_rough(measures)).any() or newest >= refinement.most_cells:
            return Refined(left, right, measures, np.zeros(len(left), bool))
        _, starts, ends = divide(left[rough], right[rough], refinement.parts)
        added, newest = measure(refinement.probes(starts, ends), ends - starts), len(starts)
        left, right = np.append(left[~rough], starts), np.append(right[~rough], ends)
        measures = np.concatenate([measures[..., ~rough], added], -1)
    return Refined(left, right, measures, is_rough(measures))


class Integral(NamedTuple):
    """The result of `integral`, with an entry for each row of the function."""

    value: Array
    size: Array  # the integral of the function's absolute value
    unsettled: Array  # the part of ``size`` in cells that were still rough after the last round


@quietly
def integral(
    function: Callable[[Array], Array],
    left: Array,
    right: Array,
    refinement: Refinement,
    rtol: float = 0.0,
    atol: float = 1e-300,
    log_density: Callable[[Array], Array] = np.zeros_like,
) -> Integral:
    """Integrate each row of ``function(z)`` over some cells, under a density that they resolve."""

    def measure(z: Array, widths: Array) -> Array:
        values = function(z.ravel()).reshape(-1, *z.shape)
        weights = np.outer(WEIGHTS, widths / 2) * np.exp(log_density(z[:ORDER]))
        terms = values[:, :ORDER] * weights
        errors = refinement.misfit(values) * weights.sum(0)
        return np.array([terms.sum(1), np.abs(terms).sum(1), errors])

    def is_rough(measures: Array) -> Mask:
        _, sizes, errors = measures
        return (errors > rtol * sizes.sum(1, keepdims=True) + atol).any(0)

    *_, (values, sizes, _), unsettled = refine(measure, is_rough, left, right, refinement)
    return Integral(values.sum(1), sizes.sum(1), sizes[:, unsettled].sum(1))
