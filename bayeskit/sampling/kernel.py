"""The machine code that NUTS calls: a sum of compiled terms, in a `preconditioner`'s coordinates.

It reaches the terms by their addresses, so one compile of it serves every model.
"""

import math

import numba
import numpy as np

from bayeskit.compile_cache import cached_cfunc, cached_njit, jitable
from bayeskit.internals import native_calls
from bayeskit.numerics import Array, Indices
from bayeskit.sampling.table_layout import (
    AXES,
    CENTRE,
    FAR,
    FIRST_SCALE,
    HIGH,
    LEFT,
    LEFT_POWER,
    LEVELLING,
    LOG_RATIO,
    LOW,
    RIGHT,
    RIGHT_POWER,
    SCALE,
    SECOND_SCALE,
)

# The rows of `_forward`'s work: the coordinates, the log Jacobian, and what `_backward` needs.
_Z, _LOG_JACOBIAN, _Z_SLOPE, _BOX_SLOPE, _CURVE_SLOPE, _CURVE_BEND, _GRADIENT = range(7)
_SHRINKAGE, _SHRINKAGE_SLOPE = 7, 8
# The columns of `terms`: each one's code, and the slices of the numbers and of z that it takes.
_ADDRESS, _NUMBERS_FROM, _NUMBERS_TO, _Z_FROM, _Z_TO = range(TERM_COLUMNS := 5)

_call_at, _pointer_to = native_calls()


@jitable
def _softplus(x: float) -> tuple[float, float]:
    """Return log(1 + exp(x)) and its derivative."""
    small = math.exp(-abs(x))
    return max(x, 0.0) + math.log1p(small), (1.0 if x > 0 else small) / (1 + small)


@jitable
def _side(u: float, scale: float, power: float) -> tuple[float, float, float]:
    """Return a Box-Cox curve that fades out as u turns negative, and its first two derivatives."""
    distance, share = _softplus(u)
    grown = math.expm1(power * math.log1p(distance))
    slope = scale * (1 + grown) / (1 + distance) * share
    return scale * grown / power, slope, slope * ((power - 1) * share / (1 + distance) + 1 - share)


@jitable
def _forward(table: Array, u: Array) -> Array:
    """Map the sampler's point ``u`` to the target's, and return it as a row of a work array.

    The steps are: curve, rotate, confine to the box, shift and scale, and undo partial centring.
    """
    size = len(u)
    work = np.zeros((9, size))
    for i in range(size):
        curve, work[_CURVE_SLOPE, i] = u[i], 1.0
        if len(table) <= LEFT:
            work[_Z, i] = curve
            continue
        if table[LEFT, i]:
            left = _side(-u[i], table[LEFT, i], table[LEFT_POWER, i])
            right = _side(u[i], table[RIGHT, i], table[RIGHT_POWER, i])
            curve, slope = right[0] - left[0], left[1] + right[1]
            work[_CURVE_SLOPE, i], work[_CURVE_BEND, i] = slope, (right[2] - left[2]) / slope
            work[_LOG_JACOBIAN, i] = math.log(slope)
        for j in range(size):
            work[_Z, j] += curve * table[AXES + i, j]
    for j in range(size):
        free, work[_Z_SLOPE, j] = work[_Z, j], table[SCALE, j]
        if len(table) > LOW and (table[LOW, j] > -FAR or table[HIGH, j] < FAR):
            under, low_share = _softplus(table[LOW, j] - free)
            over, high_share = _softplus(free - table[HIGH, j])
            free += under - over
            work[_Z_SLOPE, j] *= 1 - low_share - high_share
            work[_LOG_JACOBIAN, j] -= under + over
            work[_BOX_SLOPE, j] = low_share - high_share
        work[_Z, j] = table[CENTRE, j] + table[SCALE, j] * free
    for j in range(size if len(table) > FIRST_SCALE else 0):
        first, second = int(table[FIRST_SCALE, j]), int(table[SECOND_SCALE, j])
        if first >= 0:
            log_scale = work[_Z, first] + (work[_Z, second] if second >= 0 else 0.0)
            ratio = math.exp(table[LOG_RATIO, j] + 2 * log_scale)
            slab = 1 + ratio * table[LEVELLING, j]
            work[_SHRINKAGE, j] = math.sqrt(slab / (slab + ratio))
            work[_SHRINKAGE_SLOPE, j] = -ratio / (slab + ratio) / slab  # of its log
            work[_LOG_JACOBIAN, j] += math.log(work[_SHRINKAGE, j])
            work[_Z, j] *= work[_SHRINKAGE, j]
    return work


@jitable
def _backward(table: Array, work: Array, slope: Array) -> float:
    """Fill ``slope`` with the gradient in the sampler's coordinates. Return the log Jacobian."""
    size, log_jacobian = len(slope), 0.0
    for j in range(size if len(table) > FIRST_SCALE else 0):
        first, second = int(table[FIRST_SCALE, j]), int(table[SECOND_SCALE, j])
        if first >= 0:
            on_scale = (work[_GRADIENT, j] * work[_Z, j] + 1) * work[_SHRINKAGE_SLOPE, j]
            work[_GRADIENT, first] += on_scale
            if second >= 0:
                work[_GRADIENT, second] += on_scale
            work[_GRADIENT, j] *= work[_SHRINKAGE, j]
    for j in range(size):
        slope[j] = work[_GRADIENT, j] = work[_GRADIENT, j] * work[_Z_SLOPE, j] + work[_BOX_SLOPE, j]
        log_jacobian += work[_LOG_JACOBIAN, j]
    for i in range(size if len(table) > LEFT else 0):
        along = 0.0
        for j in range(size):
            along += table[AXES + i, j] * work[_GRADIENT, j]
        slope[i] = along * work[_CURVE_SLOPE, i] + work[_CURVE_BEND, i]
    return log_jacobian


@cached_njit
def densities(
    terms: Indices, numbers: Array, table: Array, rows: Array, heights: Array, slopes: Array
) -> None:
    """Fill ``heights`` and ``slopes`` with the log density and its gradient at each row."""
    for i in range(len(rows)):
        work, height = _forward(table, rows[i]), 0.0
        for k in range(len(terms)):
            first = terms[k, _Z_FROM]
            value, gradient = _call_at(
                terms[k, _ADDRESS],
                numbers[terms[k, _NUMBERS_FROM] : terms[k, _NUMBERS_TO]],
                work[_Z, first : terms[k, _Z_TO]],
            )
            height += value
            for j in range(len(gradient)):
                work[_GRADIENT, first + j] += gradient[j]
        heights[i] = height + _backward(table, work, slopes[i])


@cached_njit
def place(table: Array, rows: Array) -> Array:
    """Overwrite rows of the sampler's coordinates with the target's, and return them."""
    for i in range(len(rows)):
        work = _forward(table, rows[i])
        for j in range(rows.shape[1]):
            rows[i, j] = work[_Z, j]
    return rows


@cached_njit
def pull_back(table: Array, rows: Array, heights: Array, slopes: Array) -> None:
    """Turn the target's log densities and gradients into the sampler's at these rows, in place."""
    for i in range(len(rows)):
        work = _forward(table, rows[i])
        for j in range(rows.shape[1]):
            work[_GRADIENT, j] = slopes[i, j]
        heights[i] += _backward(table, work, slopes[i])


@cached_cfunc(
    "int64(uint64, CPointer(float64), CPointer(float64), CPointer(float64), CPointer(int64))"
)
def for_nutpie(count: int, u: Array, slope: Array, height: Array, given: Indices) -> int:
    """Evaluate `densities` at one point, as the C function that nutpie calls.

    ``given`` has the address and the length of each array that `densities` reads. The result is 1
    for what nutpie should count as a divergence, and otherwise 0.
    """
    size = np.int64(count)
    terms = numba.carray(_pointer_to(given[0]), (given[1], TERM_COLUMNS), np.int64)
    numbers = numba.carray(_pointer_to(given[2]), (given[3],), np.float64)
    table = numba.carray(_pointer_to(given[4]), (given[5], size), np.float64)
    rows, slopes = numba.carray(u, (1, size)), numba.carray(slope, (1, size))
    try:
        densities(terms, numbers, table, rows, numba.carray(height, (1,)), slopes)
    except Exception:  # such as a singular matrix
        return 1
    for j in range(size):
        if not math.isfinite(slope[j]):
            return 1
    return 0 if math.isfinite(height[0]) else 1


@cached_cfunc("int64(uint64, uint64, voidptr, voidptr, voidptr)")
def no_deterministics(size: int, count: int, u: Array, out: Array, given: Indices) -> int:
    """Do nothing. nutpie requires a function that computes deterministics after each draw."""
    return 0
