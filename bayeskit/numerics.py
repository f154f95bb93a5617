"""Small numerical tools that hold at any scale."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]
type Numeric = Any  # a float, an array, or a symbol that stands for one while compiling
type Interval = tuple[float, float]

REAL: Interval = (-np.inf, np.inf)
POSITIVE: Interval = (0.0, np.inf)
UNIT: Interval = (0.0, 1.0)

LOG_SQRT_2PI = float(np.log(2 * np.pi) / 2)
_CHUNK = 2**18  # numbers per temporary array: small enough to stay in the processor's cache


def quietly[F: Callable[..., Any]](function: F) -> F:
    """Far tails overflow and underflow by design; the results are checked instead."""
    return np.errstate(all="ignore")(function)


def within(inner: Interval, outer: Interval) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def inside(x: Numeric, support: Interval) -> Array:
    """``x``, moved off the ends of the support where rounding has put it there."""
    return np.clip(x, np.nextafter(support[0], np.inf), np.nextafter(support[1], -np.inf))


@quietly
def log_sum_exp(terms: Numeric, axis: int = -1) -> Numeric:
    """As SciPy's ``logsumexp``, at a tenth of its overhead."""
    top = np.max(terms, axis=axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    return np.log(np.exp(terms - top).sum(axis)) + top.squeeze(axis)


def shares(log_weights: Numeric) -> Array:
    weights = np.exp(np.asarray(log_weights) - np.max(log_weights))
    return weights / weights.sum()


def in_chunks(function: Callable[..., Array], cost: int, *arrays: Numeric) -> Array:
    """Apply an elementwise function that makes ``cost`` temporaries for each element."""
    if cost <= 1:
        return function(*arrays)
    full = np.broadcast_arrays(*arrays)
    flat = [array.ravel() for array in full]
    step = max(_CHUNK // cost, 1)
    starts = range(0, max(flat[0].size, 1), step)
    parts = [function(*(array[start : start + step] for array in flat)) for start in starts]
    return np.concatenate(parts).reshape(full[0].shape)


def first_true(test: Callable[[Array], Numeric], false_at: Numeric, true_at: Numeric) -> Array:
    """Where ``test`` turns true, elementwise.

    Halving the floats' ranks rather than their values reaches the last bit in 64 steps from
    any bracket, an infinite one included.
    """
    low, high = _rank(false_at), _rank(true_at)
    while True:
        middle = _between(low, high)
        if np.all((middle == low) | (middle == high)):
            return _flip(high).view(float)
        passed = test(_flip(middle).view(float))
        low, high = np.where(passed, low, middle), np.where(passed, middle, high)


@quietly
def crossing(rise: Callable[[Array], Array], outer: Array, inner: Array) -> Array:
    """Where a costly ``rise``, on a log scale, turns positive between ``outer`` and ``inner``.

    It bisects as `first_true` does until the bracket is gentle, and then interpolates (Anderson
    and Björck's false position). Whatever that leaves unsettled, such as a jump, is bisected.
    """
    ends = np.array([outer, inner], float)
    values = rise(ends)
    tolerance, done = np.full(outer.shape, np.nan), ~(values[0] <= 0)
    ends[1], done = np.where(done, outer, inner), done | (outer == inner)
    for _ in range(48):
        if done.all():
            return ends[1]
        gap = np.abs(values[1] - values[0])
        gentle = np.isfinite(ends[0] - ends[1]) & (gap < 5)
        tolerance = np.where(np.isnan(tolerance) & gentle, 1e-11 * gap, tolerance)
        between = ends[1] + (ends[0] - ends[1]) * np.abs(values[1]) / gap
        guess = np.where(done, ends[1], np.where(gentle, between, _halfway(*ends)))
        value = rise(guess)
        crossed = (value > 0) != (values[1] > 0)
        damping = np.where(np.abs(value) < np.abs(values[1]), 1 - value / values[1], 0.5)
        kept = values[0] * np.where(gentle, damping, 1)
        ends = np.array([np.where(crossed, ends[1], ends[0]), guess])
        values = np.array([np.where(crossed, values[1], kept), value])
        done = done | (np.abs(value) <= tolerance)
    bracket = np.where(done, ends[1], np.where(values[1] > 0, ends, ends[::-1]))
    return first_true(lambda x: rise(x) > 0, *bracket)


def _halfway(first: Array, second: Array) -> Array:
    """The float midway in rank."""
    return _flip(_between(_rank(first), _rank(second))).view(float)


def _rank(x: Numeric) -> Numeric:
    """Integers in the order of the floats."""
    return _flip(np.array(x, float).view(np.int64))


def _between(low: Numeric, high: Numeric) -> Numeric:
    """The middle of two ranks, without overflow."""
    return (low >> 1) + (high >> 1) + (low & high & 1)


def _flip(bits: Numeric) -> Numeric:
    return np.asarray(bits ^ ((bits >> 63) & np.iinfo(np.int64).max))


def significant(values: Iterable[float], digits: int) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in values]


def peaks(values: Array) -> NDArray[np.intp]:
    """Indices of the local maxima, ends included; of a plateau, its first point."""
    padded = np.concatenate([[-np.inf], values, [-np.inf]])
    return np.flatnonzero((values > padded[:-2]) & (values >= padded[2:]))


def maximise(function: Callable[[Array], Array], grid: Array, rounds: int = 9) -> list[Interval]:
    """(place, height) of the highest local maxima that ``grid`` brackets, highest first."""
    heights = function(grid)
    found = []
    for index in sorted(peaks(heights), key=lambda i: -heights[i])[:8]:
        places, values = grid, heights
        for _ in range(rounds):
            around = places[[max(index - 1, 0), index, min(index + 1, len(places) - 1)]]
            places = np.unique(np.linspace(around[:2], around[1:], 7))
            values = function(places)
            index = np.argmax(values)
        found.append((float(places[index]), float(values[index])))
    return sorted(found, key=lambda peak: -peak[1])
