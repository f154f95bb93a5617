"""A few weighted points that stand in for many, in the sum of a smooth function over them.

A hierarchy's log likelihood adds up terms such as log(x + t) and log Γ(x + t), over each group's
variance or count x. For every t ≥ 0 at once, these are analytic in log x within π of the real line.
So a polynomial through a few Chebyshev points matches them to rounding, and the sum of that
polynomial over the groups is a weighted sum over those points.
"""

import math

import numpy as np
from numpy.polynomial import chebyshev

from bayeskit.numerics import Array

_WIDEST = math.exp(4)  # the ratio of a band's ends, which bounds the cancellation within it
_PRECISION = 36.0  # minus the log of a float's rounding error


def condensed(x: Array, weights: Array) -> tuple[Array, Array]:
    """Return a few points within the range of ``x``, and their weights, which may be negative.

    ``weights`` has a row for each sum and a column for each ``x``. Equal points are merged.
    """
    distinct, index = np.unique(x, return_inverse=True)
    merged = np.array([np.bincount(index, row) for row in weights], float)
    bands, stop = [(distinct[:0], merged[:, :0])], len(distinct)
    while stop:
        start = int(np.searchsorted(distinct, distinct[stop - 1] / _WIDEST))
        bands.append(_band(distinct[start:stop], merged[:, start:stop]))
        stop = start
    points, sums = zip(*bands, strict=True)
    return np.concatenate(points), np.hstack(sums)


def _band(x: Array, weights: Array) -> tuple[Array, Array]:
    if len(x) == 1:
        return x, weights
    logs = np.log1p((x - x[0]) / x[0])
    half_width = logs[-1] / 2
    size = math.ceil(_PRECISION / math.asinh(math.pi / half_width)) + 1  # by Bernstein's ellipse
    if len(x) <= size:
        return x, weights
    nodes = chebyshev.chebpts1(size)
    moments = weights @ chebyshev.chebvander(logs / half_width - 1, size - 1)
    at_nodes = np.linalg.solve(chebyshev.chebvander(nodes, size - 1).T, moments.T).T
    return x[0] * np.exp(half_width * (nodes + 1)), at_nodes
