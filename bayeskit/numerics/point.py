"""Parameter values, and the map from the real line onto a parameter's range."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from bayeskit.numerics.arrays import Array, Floats, Indices, Mask, quietly

LOG_ZERO = -1e300  # finite, so that 0 * log(0) is 0


class PrecisePoint(NamedTuple):
    """A value with log(x) and log(1 - x), which stay exact where x rounds to 0 or 1."""

    x: Array
    log: Array
    log1m: Array

    @staticmethod
    @quietly
    def at(x: Floats) -> PrecisePoint:
        # Python's own floats raise where NumPy's overflow.
        x = np.array(x, float)[()] if isinstance(x, float | int) else x
        return PrecisePoint(x, np.maximum(np.log(x), LOG_ZERO), np.maximum(np.log1p(-x), LOG_ZERO))

    @property
    def log_odds(self) -> Array:
        return self.log - self.log1m

    def exceeds(self, other: PrecisePoint) -> Mask:
        """Compare by the logs, which still differ where two rates round to the same float."""
        return (self.log > other.log) | (self.log1m < other.log1m)

    def map(self, function: Callable[[Array], Array]) -> PrecisePoint:
        """Apply one indexing or reshaping function to the value and to both logs."""
        return PrecisePoint(function(self.x), function(self.log), function(self.log1m))

    def at_index(self, index: Indices) -> PrecisePoint:
        return PrecisePoint(self.x[index], self.log[index], self.log1m[index])


def _is(bound: Floats, value: float) -> bool:
    """Whether a bound is this number. An array of bounds, from a hyperprior, never is."""
    return isinstance(bound, float) and bound == value


@quietly
def constrain(z: Array, lower: Floats, upper: Floats) -> tuple[PrecisePoint, Floats]:
    """Map the real ``z`` into (lower, upper), and return that point and the log Jacobian."""
    if _is(lower, -np.inf) and _is(upper, np.inf):
        return PrecisePoint.at(z), 0.0
    if _is(lower, -np.inf):
        return PrecisePoint.at(upper - np.exp(-z)), -z
    if _is(upper, np.inf):
        point = PrecisePoint.at(lower + np.exp(z))
        return point._replace(log=z) if _is(lower, 0) else point, z
    log_width, log_below, log_above = np.log(upper - lower), log_expit(z), log_expit(-z)
    point = PrecisePoint.at(lower * expit(-z) + upper * expit(z))
    if _is(lower, 0):
        point = point._replace(log=log_width + log_below)
    if _is(upper, 1):
        point = point._replace(log1m=log_width + log_above)
    return point, log_width + log_below + log_above


@quietly
def unconstrain(x: Floats, lower: Floats, upper: Floats) -> Array:
    """Invert `constrain`. Values on or past a bound go to infinity."""
    x = np.clip(x, lower, upper)
    if _is(lower, -np.inf):
        return x if _is(upper, np.inf) else -np.log(upper - x)
    return np.log(x - lower) - (0 if _is(upper, np.inf) else np.log(upper - x))


@quietly
def unconstrained(at: PrecisePoint, lower: float, upper: float) -> Array:
    """Return `unconstrain` of a point, using its logs to stay accurate near 0 and 1."""
    if np.isinf(lower):
        return unconstrain(at.x, lower, upper)
    below = at.log if lower == 0 else np.log(at.x - lower)
    above = at.log1m if upper == 1 else 0 if np.isinf(upper) else np.log(upper - at.x)
    return np.fmax(below, LOG_ZERO) - np.fmax(above, LOG_ZERO)
