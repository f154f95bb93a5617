"""A polynomial that stands in for a costly log likelihood of (mu, tau) around its peak.

With many groups, nearly every step of NUTS lands in one small box where the log likelihood is very
smooth. A patch is that box, (low mu, low tau, high mu, high tau), then the Chebyshev coefficients.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from bayeskit.numerics import Array, quietly
from bayeskit.numerics.interpolation import chebyshev_series

NO_PATCH = np.zeros(4)  # an empty box

_DROP = 30.0  # nats below the peak at the box's edges, along each axis
_TOLERANCE = 1e-5  # in the log likelihood, which the exact posterior reads from it too
_SIZES = (12, 24)  # coefficients along each axis

type _Function = Callable[[float, float], Array]  # gives the value, and its two slopes


@quietly
def patch(function: _Function, start: Array, step: float) -> Array:
    """``step`` is a rough standard error. Gives `NO_PATCH` unless the polynomial fits."""
    from scipy.optimize import minimize

    def depth(scaled: Array) -> tuple[float, Array]:
        value, *slopes = function(*(step * scaled))
        return -value, -step * np.array(slopes)

    limits = [(None, None), (1e-3, None)]
    found = minimize(depth, start / step, jac=True, bounds=limits, options={"maxfun": 60})
    peak, floor = step * found.x, -found.fun - _DROP

    def reach(direction: Array) -> float:
        for distance in step * 1.4 ** np.arange(3, 16):
            mu, tau = peak + distance * direction
            if tau <= 0 or function(mu, tau)[0] < floor:
                break
        return distance

    low = np.maximum(peak - [reach(-axis) for axis in np.eye(2)], [-np.inf, 0])
    high = peak + np.array([reach(axis) for axis in np.eye(2)])
    for size in _SIZES:
        nodes = chebyshev.chebpts1(size)
        mus, taus = low[:, None] + np.outer(high - low, (nodes + 1) / 2)
        values = np.array([[function(mu, tau)[0] for tau in taus] for mu in mus])
        along_mu = chebyshev_series(mus, values, low[0], high[0])
        series = chebyshev_series(taus, along_mu.T, low[1], high[1]).T
        if np.abs(series[-1]).sum() + np.abs(series[:, -1]).sum() < _TOLERANCE:
            return np.concatenate([low, high, series.ravel()])
    return NO_PATCH
