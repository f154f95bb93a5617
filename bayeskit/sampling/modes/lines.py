"""Read the log density along lines, for the valleys between two peaks and for further peaks."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bayeskit.numerics import Array, Density, Indices, Mode, ascend

_MIN_VALLEY_DEPTH = 0.7  # nats; a shallower dip does not hold NUTS back
_LINE_FRACTIONS = np.union1d(expit(np.linspace(-24, 24, 25)), np.linspace(0.1, 0.9, 9))
MOST_POINTS = 40_000  # on one line
_HALVINGS = 12
_CHUNK = 2**20  # numbers in the points that are evaluated together
_NEGLIGIBLE_DROP = 50.0  # nats below the line's highest point
# Distances from the mode in sds. They are dense where outlying data could make a second mode.
_OUTLYING = np.geomspace(4, 100, 41)
_AROUND = np.r_[np.sinh(np.linspace(-12, 12, 33)), _OUTLYING, -_OUTLYING]


def valley(density: Density, first: Array, second: Array) -> tuple[Array, float]:
    """Return the lowest point on the line between two others, and its log density."""
    line = first + _LINE_FRACTIONS[:, None] * (second - first)
    heights = density(line)[0]
    return line[heights.argmin()], heights.min()


def are_joined(density: Density, first: Mode, second: Mode, bends: int = 4) -> bool:
    """Return whether a path with no valley joins two modes, straight or along a level ridge."""
    level = min(first.height, second.height) - _MIN_VALLEY_DEPTH
    if valley(density, first.z, second.z)[1] > level:
        return True
    if not bends or abs(first.height - second.height) > _MIN_VALLEY_DEPTH:
        return False
    middle = ascend(density, (first.z + second.z) / 2, np.minimum(first.widths, second.widths))
    return middle.height > level and all(
        are_joined(density, end, middle, bends - 1) for end in (first, second)
    )


def leads_to(density: Density, start: Array, mode: Mode) -> bool:
    """Return whether an ascent from ``start`` ends at this mode."""
    end = ascend(density, start, mode.axes)
    return end.height > mode.height - _MIN_VALLEY_DEPTH and are_joined(density, end, mode)


class Line(NamedTuple):
    peaks: list[Mode]  # other than the one that the line was drawn through
    unresolved: Array  # (low, high) rows: where the ripples are finer than the scan


def scan(density: Density, mode: Mode, axis: int, grid: Array) -> Line:
    """Return the other peaks on the line through ``mode`` along ``axis``.

    The scan starts from ``grid`` and from points around the mode, and bisects each unresolved
    interval.
    """
    widths = mode.widths

    def evaluate(places: Array) -> Array:
        parts = []
        for chunk in np.array_split(places, 1 + len(places) * len(widths) // _CHUNK):
            rows = np.tile(mode.z, (len(chunk), 1))
            rows[:, axis] = chunk
            heights, slopes = density(rows)
            parts.append([chunk, heights, slopes[:, axis].copy()])
        return np.hstack(parts)

    table = evaluate(np.union1d(grid, mode.z[axis] + widths[axis] * _AROUND))
    for _ in range(_HALVINGS):
        unresolved = _unresolved_intervals(*table)
        if not 0 < len(unresolved) < MOST_POINTS - table.shape[1]:
            break
        middles = (table[0, unresolved] + table[0, unresolved + 1]) / 2
        table = np.insert(table, unresolved + 1, evaluate(middles), axis=1)

    x, heights, slopes = table
    # A peak far narrower than the scan shows only in the height of the one point that is on it.
    rises = np.nan_to_num(np.diff(heights), nan=0, posinf=0, neginf=0)
    goes_up, comes_down = (slopes[:-1] > 0) | (rises > 1), (slopes[1:] <= 0) | (rises < -1)
    peaks = []
    for left in np.flatnonzero(goes_up & comes_down):
        top = left + np.argmax(heights[left : left + 2])
        if abs(x[top] - mode.z[axis]) > widths[axis] / 2:
            place, scales = mode.z.copy(), widths.copy()
            place[axis], scales[axis] = x[top], x[left + 1] - x[left]
            peaks.append(Mode(place, heights[top], scales))
    unresolved = _unresolved_intervals(*table)
    return Line(peaks, np.column_stack([x[unresolved], x[unresolved + 1]]))


def _unresolved_intervals(x: Array, heights: Array, slopes: Array) -> Indices:
    """Return the intervals that could hide a high peak, judging by the values at their ends."""
    rise, left, right = np.diff(heights), slopes[:-1] * np.diff(x), slopes[1:] * np.diff(x)
    steepest = np.maximum(np.abs(left), np.abs(right))
    highest = np.maximum(heights[:-1], heights[1:]) - heights.max()
    # A sudden steepening may be the foot of a narrow peak, except far down an exponential wall.
    gradual = (steepest**2 < 4 * left * right) | (highest < -1e4)
    monotone = gradual & (left * right > 0) & ((left - rise) * (rise - right) >= 0)
    parabolic = np.abs((left + right) / 2 - rise) < 0.1 + 0.1 * np.abs(rise)
    resolved = monotone | (parabolic & (gradual | (steepest < 4)))
    promising = highest + steepest > -_NEGLIGIBLE_DROP
    return np.flatnonzero(~resolved & promising & np.isfinite(rise))
