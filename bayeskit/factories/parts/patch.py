"""A polynomial that stands in for a costly log likelihood of (mu, tau) around its peak.

With many groups, nearly every step of NUTS lands in one small box where the log likelihood is very
smooth. A patch is that box, (low mu, low tau, high mu, high tau), then the Chebyshev coefficients.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from bayeskit.numerics import Array, ascend, quietly

NO_PATCH = np.zeros(4)  # an empty box

_DROP = 30.0  # nats below the peak at the box's edges, along each axis
_TOLERANCE = 1e-5  # in the log likelihood, which the exact posterior reads from it too
_SIZES = (7, 13)  # nodes along each axis

type _Function = Callable[[float, float], Array]  # gives the value, and its two slopes


@quietly
def patch(function: _Function, start: Array, step: float) -> Array:
    """Fit a patch around the peak of ``function``, or return `NO_PATCH` if none is accurate.

    The search for the peak begins at ``start``, and ``step`` is a rough standard error.
    """

    def density(z: Array) -> tuple[float, Array]:  # the likelihood is even in tau
        value, in_mu, in_tau = function(z[0], max(abs(z[1]), step / 1000))
        return value, np.array([in_mu, np.sign(z[1]) * in_tau])

    (mu, tau), height, _ = ascend(density, start, np.full(2, step), iterations=30)
    peak, floor = np.array([mu, abs(tau)]), height - _DROP

    def reach(direction: Array) -> float:
        for distance in step * 1.4 ** np.arange(3, 16):
            mu, tau = peak + distance * direction
            if tau <= 0 or function(mu, tau)[0] < floor:
                break
        return distance

    low = np.maximum(peak - [reach(-axis) for axis in np.eye(2)], [-np.inf, 0])
    high = peak + np.array([reach(axis) for axis in np.eye(2)])
    for size in _SIZES:
        if (series := _series(function, low, high, size)) is not None:
            return np.concatenate([low, high, series.ravel()])
    return NO_PATCH


def _series(function: _Function, low: Array, high: Array, size: int) -> Array | None:
    """Fit Chebyshev coefficients by least squares, or return None if they miss the tolerance.

    Fitting the slopes as well as the values takes a third of the evaluations.
    """
    nodes, half, degree = chebyshev.chebpts1(size), (high - low) / 2, 2 * size - 2
    mus, taus = low[:, None] + np.outer(half, nodes + 1)
    values, in_mu, in_tau = np.transpose([function(mu, tau) for mu in mus for tau in taus])
    level = values.max()  # a large constant would cost digits

    # Slopes are taken over the gap between nodes, so that they count about as much as values.
    basis = chebyshev.chebvander(nodes, degree)
    slopes = basis[:, :-1] @ chebyshev.chebder(np.eye(degree + 1)) / degree
    design = np.vstack([np.kron(basis, basis), np.kron(slopes, basis), np.kron(basis, slopes)])
    targets = np.r_[values - level, in_mu * half[0] / degree, in_tau * half[1] / degree]
    degrees = np.add.outer(*[np.arange(degree + 1)] * 2)
    design, series = design[:, degrees.ravel() <= degree], np.zeros(degrees.shape)
    series[degrees <= degree] = fitted = np.linalg.solve(design.T @ design, design.T @ targets)
    error = max(np.abs(design @ fitted - targets).max(), np.abs(series[degrees == degree]).sum())
    series[0, 0] += level
    return series if error < _TOLERANCE else None
