"""The outcomes at which a function is on one side of a level."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayeskit.numerics.arrays import Array, Interval, Mask, quietly
from bayeskit.numerics.roots import crossing, first_count

_ROUNDING = 1e-9
_ROUNDS = 40  # halvings of the gaps around a local extremum
_FAINT = 1e-3  # an extremum this shallow, relative to its distance from the level, cannot reach it


@quietly
def level_set(
    height: Callable[[Array], Array],
    level: float,
    relation: Callable[[Array, float], Mask],
    grid: Array,
    whole: bool,
) -> list[Interval]:
    """Return the intervals (low, high] of outcomes where ``relation(height(x), level)`` holds.

    Heights are on a log scale, and ``whole`` says that the outcomes are counts. ``grid`` must show
    each rise and fall of the height, but need not have a point in every interval. Whatever holds at
    either end of the grid is taken to hold beyond it.
    """
    grid = np.unique(grid)
    if whole:  # an extremum shows only between two points, so each end needs its neighbour
        grid = np.union1d(grid, np.clip(grid[[0, -1]] + [1, -1], grid[0], grid[-1]))
    grid, heights = _refined_at_extrema(height, level, grid, whole)
    holds = relation(heights, level)
    flips = np.flatnonzero(holds[:-1] != holds[1:])
    outside, inside = grid[flips + holds[flips]], grid[flips + ~holds[flips]]

    def margin(outcomes: Array) -> Array:
        """The distance from the level, positive where the relation holds."""
        values = height(outcomes.ravel()).reshape(outcomes.shape)
        distance = np.fmin(np.abs(values - level), np.inf)
        return np.where(relation(values, level), distance, -distance)

    if whole:
        # An interval is open below, so its lower end is the count before its first.
        ends = first_count(lambda x: relation(height(x), level), outside, inside) - ~holds[flips]
    else:
        ends = crossing(margin, outside, inside) if flips.size else inside
    edges = [-np.inf, *ends.tolist(), np.inf][0 if holds[0] else 1 :]
    return list(zip(edges[::2], edges[1::2], strict=False))


def _middle(low: Array, high: Array, whole: bool) -> Array:
    return np.floor(low / 2 + high / 2) if whole else low / 2 + high / 2


def _refined_at_extrema(
    height: Callable[[Array], Array], level: float, grid: Array, whole: bool
) -> tuple[Array, Array]:
    """Return a finer grid and its heights, closing in on extrema that might cross the level."""
    heights = height(grid)
    for _ in range(_ROUNDS):
        here = heights[1:-1]
        # How far each point stands out from its two neighbours, towards the level.
        leads = np.sign(level - here) * (here - np.array([heights[:-2], heights[2:]]))
        sharp = leads.max(0) > _FAINT * np.abs(level - here) + _ROUNDING
        extrema = (leads[0] > 0) & (leads[1] >= 0) & sharp
        gaps = np.add.outer(np.flatnonzero(extrema), [0, 1]).ravel()
        added = np.setdiff1d(_middle(grid[gaps], grid[gaps + 1], whole), grid)
        if not added.size:
            break
        at = np.searchsorted(grid, added)
        grid, heights = np.insert(grid, at, added), np.insert(heights, at, height(added))
    return grid, heights
