"""Elementwise root finding: by SciPy within a narrow bracket, and by bisection across any range.

SciPy's solvers need a finite bracket and halve its length, so they take a thousand steps to reach
a quantile of 1e-300. Halving the number of floats in the bracket takes at most 64.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from bayeskit.numerics.arrays import Array, Floats, Indices, Mask, quietly

_UNIT_SPACING = 1.5 * 2.0**52  # the floats around this one are the whole numbers
_TOLERANCES = {"xatol": 1e-9, "fatol": 0.0}  # relative to the first bracket
_NEARLY_LINEAR = 5.0  # nats across a bracket, below which interpolation beats bisection
_SIGNIFICAND_AND_EXPONENT = np.iinfo(np.int64).max

type _Ranks = NDArray[np.int64]


@quietly
def roots_between(function: Callable[[Indices, Array], Array], low: Array, high: Array) -> Array:
    """Find where ``function(index, x)`` changes sign, within each finite bracket.

    A row of the result holds the root between the ends of a far narrower bracket.
    """

    def place(share: Array, index: Indices) -> Array:
        return (low[index] * (1 - share) + high[index] * share).clip(low[index], high[index])

    def signed(share: Array, index: Indices) -> Array:
        values = function(index, place(share, index))
        # Zero and NaN count as negative, so that a level stretch is not taken for the root.
        return np.where(values > 0, values, np.fmin(values, -1e-300)).clip(-1e300, 1e300)

    roots, index = np.column_stack([low, low, low]), np.flatnonzero(low < high)
    if index.size:
        from scipy.optimize.elementwise import find_root

        found = find_root(signed, (0.0, 1.0), args=(index,), tolerances=_TOLERANCES)
        (start, end), (at_start, at_end) = found.bracket, np.abs(found.f_bracket)
        # A secant step doubles the digits, or picks an end if rounding hid the change of sign.
        root = start + (end - start) * at_start / (at_start + at_end)
        roots[index] = place(np.array([start, root, end]), index).T
    return roots


def first_true(test: Callable[[Array], Mask], false_at: Floats, true_at: Floats) -> Array:
    """Return the first float that passes ``test`` on the way from ``false_at`` to ``true_at``."""
    low, high = _rank(false_at), _rank(true_at)
    while True:
        middle = _middle(low, high)
        if np.all((middle == low) | (middle == high)):
            return _float(high)
        passed = test(_float(middle))
        low, high = np.where(passed, low, middle), np.where(passed, middle, high)


def first_count(test: Callable[[Array], Mask], false_at: Array, true_at: Array) -> Array:
    """Return the first whole number that passes ``test``, from ``false_at`` to ``true_at``."""
    shift = _UNIT_SPACING
    return first_true(lambda x: test(x - shift), false_at + shift, true_at + shift) - shift


@quietly
def crossing(function: Callable[[Array], Array], negative_at: Array, positive_at: Array) -> Array:
    """Find where a costly function, on a log scale, turns positive between two ends.

    An end at which the function has the wrong sign is itself the answer. The bracket is bisected
    until the function is nearly linear in it, and then interpolated by Anderson and Björck's false
    position. Whatever that leaves unsettled, such as a jump, goes to `first_true`.
    """
    older, newer = np.array(negative_at, float), np.array(positive_at, float)
    at_older, at_newer = function(np.array([older, newer]))
    newer = np.where(at_older < 0, newer, older)
    done = (older == newer) | (at_newer <= 0)
    tolerance, flat = np.full(older.shape, np.nan), np.zeros(older.shape, bool)
    for _ in range(48):
        if done.all():
            return newer
        gap = np.abs(at_newer - at_older)
        linear = np.isfinite(older - newer) & (gap < _NEARLY_LINEAR) & ~flat
        tolerance = np.where(np.isnan(tolerance) & linear, 1e-11 * gap, tolerance)
        guess = newer + (older - newer) * np.abs(at_newer) / gap
        if not (linear | done).all():
            guess = np.where(linear, guess, _float(_middle(_rank(older), _rank(newer))))
        guess = np.where(done, newer, guess)
        value = function(guess)
        crossed, flat = (value > 0) != (at_newer > 0), value == at_newer
        # An end that stays put counts for less each time, so that the next guess passes the root.
        damping = np.where(np.abs(value) < np.abs(at_newer), 1 - value / at_newer, 0.5)
        at_older = np.where(crossed, at_newer, np.where(linear, at_older * damping, at_older))
        older, newer, at_newer = np.where(crossed, newer, older), guess, value
        done = done | (np.abs(value) <= tolerance)
    bracket = np.where(done, newer, np.where(at_newer > 0, [older, newer], [newer, older]))
    return first_true(lambda x: function(x) > 0, *bracket)


def _rank(x: Floats) -> _Ranks:
    """Map floats to integers in order, so that adjacent floats differ by 1."""
    return _reverse_negatives(np.array(x, float).view(np.int64))


def _float(rank: _Ranks) -> Array:
    return _reverse_negatives(rank).view(np.float64)


def _reverse_negatives(bits: _Ranks) -> _Ranks:
    """Flip the bits of negative floats, which run backwards when read as integers."""
    return np.asarray(bits ^ ((bits >> 63) & _SIGNIFICAND_AND_EXPONENT))


def _middle(low: _Ranks, high: _Ranks) -> _Ranks:
    """Return the mean of two ranks, without overflow."""
    return (low >> 1) + (high >> 1) + (low & high & 1)
