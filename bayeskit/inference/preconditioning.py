"""A `preconditioner`'s change of coordinates and its gradient, to compile into a log density."""

import math

import numpy as np

from bayeskit.compile_cache import cached_njit
from bayeskit.inference.preconditioner import (
    AXES,
    CENTRE,
    FAR,
    HIGH,
    LEFT,
    LEFT_POWER,
    LOW,
    RIGHT,
    RIGHT_POWER,
    SCALE,
)
from bayeskit.numerics import Array

# The rows of what `forward` returns: the coordinates, the log Jacobian, and what `backward` needs.
Z, LOG_JACOBIAN, Z_SLOPE, BOX_SLOPE, CURVE_SLOPE, CURVE_BEND = range(6)


@cached_njit
def _softplus(x: float) -> tuple[float, float]:
    """And its slope."""
    small = math.exp(-abs(x))
    return max(x, 0.0) + math.log1p(small), (1.0 if x > 0 else small) / (1 + small)


@cached_njit
def _side(u: float, scale: float, power: float) -> tuple[float, float, float]:
    """A curve that fades out as u turns negative, and its first two derivatives."""
    distance, share = _softplus(u)
    grown = math.expm1(power * math.log1p(distance))
    slope = scale * (1 + grown) / (1 + distance) * share
    return scale * grown / power, slope, slope * ((power - 1) * share / (1 + distance) + 1 - share)


@cached_njit
def forward(table: Array, u: Array) -> Array:
    size = len(u)
    work = np.zeros((6, size))
    for i in range(size):
        curve, work[CURVE_SLOPE, i] = u[i], 1.0
        if len(table) <= LEFT:
            work[Z, i] = curve
            continue
        if table[LEFT, i]:
            left = _side(-u[i], table[LEFT, i], table[LEFT_POWER, i])
            right = _side(u[i], table[RIGHT, i], table[RIGHT_POWER, i])
            curve, slope = right[0] - left[0], left[1] + right[1]
            work[CURVE_SLOPE, i], work[CURVE_BEND, i] = slope, (right[2] - left[2]) / slope
            work[LOG_JACOBIAN, i] = math.log(slope)
        for j in range(size):
            work[Z, j] += curve * table[AXES + i, j]
    for j in range(size):
        free, work[Z_SLOPE, j] = work[Z, j], table[SCALE, j]
        if len(table) > LOW and (table[LOW, j] > -FAR or table[HIGH, j] < FAR):
            under, low_share = _softplus(table[LOW, j] - free)
            over, high_share = _softplus(free - table[HIGH, j])
            free += under - over
            work[Z_SLOPE, j] *= 1 - low_share - high_share
            work[LOG_JACOBIAN, j] -= under + over
            work[BOX_SLOPE, j] = low_share - high_share
        work[Z, j] = table[CENTRE, j] + table[SCALE, j] * free
    return work


@cached_njit
def backward(table: Array, work: Array, gradient: Array) -> Array:
    """From the gradient in the target's coordinates to that in the sampler's, Jacobian included."""
    size = len(gradient)
    result = np.zeros(size)
    for i in range(size):
        if len(table) <= LEFT:
            result[i] = gradient[i] * work[Z_SLOPE, i] + work[BOX_SLOPE, i]
            continue
        for j in range(size):
            result[i] += table[AXES + i, j] * (gradient[j] * work[Z_SLOPE, j] + work[BOX_SLOPE, j])
        result[i] = result[i] * work[CURVE_SLOPE, i] + work[CURVE_BEND, i]
    return result


@cached_njit
def place(table: Array, rows: Array) -> Array:
    for row in rows:
        work = forward(table, row)
        for j in range(len(row)):
            row[j] = work[Z, j]
    return rows
