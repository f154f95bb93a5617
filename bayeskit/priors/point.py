"""Parameter values, and the map from the real line onto a parameter's range."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from bayeskit.numerics import Array, Numeric, quietly

LOG_ZERO = -1e300  # finite, so that 0 * log(0) is 0


class Point(NamedTuple):
    """A value with log(x) and log(1 - x), which stay exact where x rounds to 0 or 1."""

    x: Numeric
    log: Numeric
    log1m: Numeric

    @staticmethod
    @quietly
    def at(x: Numeric) -> Point:
        x = np.float64(x) if isinstance(x, float) else x
        return Point(x, np.maximum(np.log(x), LOG_ZERO), np.maximum(np.log1p(-x), LOG_ZERO))

    def map(self, function: Callable[[Numeric], Numeric]) -> Point:
        """Index or reshape all three alike."""
        return Point(function(self.x), function(self.log), function(self.log1m))


def _is(bound: Numeric, value: float) -> bool:
    """False for a bound that is itself an unknown."""
    return isinstance(bound, float) and bound == value


@quietly
def constrain(z: Numeric, lower: Numeric, upper: Numeric) -> tuple[Point, Numeric]:
    """The point in (lower, upper) that the real ``z`` stands for, and the log Jacobian."""
    if _is(lower, -np.inf) and _is(upper, np.inf):
        return Point.at(z), 0.0
    if _is(lower, -np.inf):
        return Point.at(upper - np.exp(-z)), -z
    if _is(upper, np.inf):
        point = Point.at(lower + np.exp(z))
        return point._replace(log=z) if _is(lower, 0) else point, z
    log_width, log_below, log_above = np.log(upper - lower), log_expit(z), log_expit(-z)
    point = Point.at(lower * expit(-z) + upper * expit(z))
    if _is(lower, 0):
        point = point._replace(log=log_width + log_below)
    if _is(upper, 1):
        point = point._replace(log1m=log_width + log_above)
    return point, log_width + log_below + log_above


def confine(mean: Numeric, sd: Numeric, lower: float, upper: float) -> tuple[Numeric, Numeric]:
    """Roughly, the centre and width on the unconstrained scale of a normal cut to these bounds."""
    centre, variance = 0.0, 0.0
    for sign, bound in ((1, lower), (-1, upper)):
        if np.isfinite(bound):
            peak = np.arcsinh(sign * (mean - bound) / sd / 2)  # of the log distance, in sds
            centre, variance = centre + sign * (peak + np.log(sd)), variance + expit(-2 * peak)
    return centre, np.sqrt(variance)


@quietly
def unconstrain(x: Numeric, lower: Numeric, upper: Numeric) -> Array:
    """The inverse of `constrain`; values on or past a bound go to infinity."""
    x = np.clip(x, lower, upper)
    if _is(lower, -np.inf):
        return x if _is(upper, np.inf) else -np.log(upper - x)
    return np.log(x - lower) - (0 if _is(upper, np.inf) else np.log(upper - x))
