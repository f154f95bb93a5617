"""Climb to the peaks of a function, and make Laplace's approximation there.

`find_peak` is the way in for a log density with a gradient, and `profile` repeats it along one
coordinate. Throughout, ``z`` is a point, its "height" is the log density there, and its "slope" is
the gradient. `peaks` and `maximise` serve a function of one variable that has no gradient.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from bayeskit.numerics.arrays import Array, Indices, Interval, Mask, quietly

# The log density and its gradient, at one point or at each row of an array.
type Density = Callable[[Array], tuple[Any, Array]]

MOST_DENSE = 150  # coordinates, past which only the Hessian's diagonal is measured
_BATCHES = 31  # in which the coordinates of a larger model are stepped together
_MOST_ROUNDS, _MOST_NEWTON_STEPS, _MOST_TUNINGS = 10, 5, 40
_NO_GAIN = 0.01  # nats
_LEAST_BEND, _IDEAL_BEND, _MOST_BEND = 0.01, 0.1, 1.0  # the square of a step, in sds
_NO_COLUMNS: Indices = np.empty(0, int)


class Mode(NamedTuple):
    """A point, usually a peak, with the normal approximation to the density around it."""

    z: Array
    height: float  # the log density
    axes: Array  # a row for each principal axis, one sd long; or the sds alone

    @property
    def widths(self) -> Array:
        """The marginal sd of each coordinate."""
        return np.sqrt((self.axes**2).sum(0)) if self.axes.ndim == 2 else self.axes

    @property
    def log_mass(self) -> float:
        """Laplace's log mass, up to a constant. It is rough, but shows a mode to be negligible."""
        axes = self.axes
        return self.height + (np.linalg.slogdet(axes)[1] if axes.ndim == 2 else np.log(axes).sum())


def finite(density: Density, floor: Array | None = None) -> Density:
    """Return the density, made -inf below ``floor`` and where it or its gradient is not finite."""

    def guarded(z: Array) -> tuple[Any, Array]:
        height, slope = density(z)
        usable = np.isfinite(height + np.vecdot(slope, slope))
        if floor is not None:
            usable &= (z >= floor).all(-1)
        return np.where(usable, height, -np.inf)[()], slope

    return guarded


@quietly
def find_peak(density: Density, start: Array, axes: Array, held: Indices = _NO_COLUMNS) -> Mode:
    """Return the mode above ``start``, with the ``held`` coordinates fixed.

    ``axes`` are a guess at the mode's. In the result each held coordinate has a unit axis, so the
    log mass is that of the other coordinates given those.

    Each round takes Newton's steps with the axes that it has, and then measures them anew. Near a
    peak one round is enough, and takes less time than SciPy's optimiser does to start. Where
    Newton's steps lead nowhere, `ascend` takes over.
    """
    z, (height, slope) = start, density(start)
    steps = _conditional_sds(axes) * _IDEAL_BEND**0.5
    steps[held] = 0
    if not (height > -math.inf and steps.any()):
        return Mode(z, height, np.ones(len(z)))
    free = steps > 0
    z, height, slope = _newton(density, Mode(z, height, axes), slope, free)
    for _ in range(_MOST_ROUNDS):
        axes, steps = _measured_axes(density, z, steps)
        pull = _along(axes, slope * free)
        before, promised = height, float(pull @ pull) / 2
        if promised < _NO_GAIN / 2:
            break
        z, height, slope = _newton(density, Mode(z, height, axes), slope, free)
        if abs(height - before - promised) < min(promised / 4, 5 * _NO_GAIN):
            break  # the density is a parabola, and this is its top
        if height < before + promised / 4:
            z, height, _ = ascend(density, z, axes, held)
            slope = density(z)[1]
        if height < before + _NO_GAIN:
            break
    return Mode(z, height, axes)


def profile(
    density: Density,
    peak: Mode,
    column: int,
    offsets: Iterable[float],
    held: Indices = _NO_COLUMNS,
    drift: Array | None = None,
) -> Iterator[Mode]:
    """Yield the peak over the other coordinates as ``column`` moves by each offset from ``peak``.

    Their log masses trace the column's marginal density, by Laplace's method. ``drift`` is a guess
    at how far each coordinate first moves for a unit of this one.
    """
    last, held = peak, np.append(held, column)
    drift = np.zeros(len(peak.z)) if drift is None else drift
    for offset in offsets:
        place = peak.z[column] + offset
        stride = place - last.z[column]
        # The others keep drifting, as on a ridge, or have come to rest, as on a plateau.
        starts = np.array([last.z + stride * drift, last.z])
        starts[:, column] = place
        stop = find_peak(density, starts[density(starts)[0].argmax()], last.axes, held)
        yield stop
        last, drift = stop, (stop.z - last.z) / stride


def ascend(
    density: Density, start: Array, axes: Array, held: Indices = _NO_COLUMNS, iterations: int = 200
) -> Mode:
    """Return the highest point of one L-BFGS-B run, preconditioned by ``axes``, which it keeps."""
    from scipy.optimize import minimize

    moves = _holding_fixed(axes, held) if len(held) else axes
    best, first = start, density(start)[0]
    highest, floor = first, first - abs(first) - 1e3

    def objective(u: Array) -> tuple[float, Array]:
        nonlocal best, highest
        z = start + _along(moves.T, u)
        height, slope = density(z)
        if height > highest:
            best, highest = z, height
        # The line search cannot back away from an infinite or enormous value.
        return (-height, -_along(moves, slope)) if height > floor else (-floor, np.zeros(len(u)))

    if first > -math.inf:
        options = {"maxiter": iterations, "gtol": 0.02, "ftol": 1e-13, "maxls": 40}
        minimize(objective, np.zeros(len(axes)), jac=True, method="L-BFGS-B", options=options)
    return Mode(best, highest, axes)


def curvature(density: Density, z: Array, steps: Array) -> Array:
    """Return minus the Hessian in units of the ``steps``, over the coordinates that have a step.

    It takes central differences of the gradient, or one-sided ones where the density is zero on the
    other side. Past `MOST_DENSE` coordinates only the diagonal is returned. They are then stepped
    in batches, since coordinates far apart in a large model rarely interact.
    """
    moved = np.flatnonzero(steps)
    each, dense = np.arange(len(moved)), len(moved) <= MOST_DENSE
    batches, signed = each, steps[moved]
    if not dense:
        batches = each % _BATCHES
        signed *= np.random.default_rng(0).choice([-1, 1], len(each))
    count = len(moved) if dense else _BATCHES
    rows = np.zeros((2 * count + 1, len(z)))
    rows[batches, moved], rows[count + batches, moved] = -signed, signed
    heights, slopes = density(z + rows)
    outside = ~(heights > -np.inf)
    heights[outside], slopes[outside] = heights[-1], slopes[-1]
    sides = 2.0 - outside[:count] - outside[count:-1]
    bends = (slopes[:count] - slopes[count:-1])[:, moved] * signed / sides[:, None]
    if not dense:
        return bends[batches, each]
    bends = (bends + bends.T) / 2
    # The slopes alone would not show a bound, nor a step that has left a narrow peak altogether.
    drops = 2 * heights[-1] - heights[:count] - heights[count:-1] - 1e-12 * abs(heights[-1])
    unseen = each[drops > np.maximum(4 * np.abs(bends.diagonal()), _LEAST_BEND)]
    bends[unseen, unseen] = drops[unseen]
    return bends


def is_peak(density: Density, mode: Mode, floor: Array | None = None) -> bool:
    """Return False if a climb ended in a funnel, at a bound, or at the limits of floating point."""
    if is_at_floor(mode.z, floor) or is_jagged(density, mode.z):
        return False
    steps = mode.axes / 10 if mode.axes.ndim == 2 else mode.axes[None] / len(mode.z)
    nearby, slopes = density(mode.z + np.r_[-steps, steps])
    if not (np.abs(nearby - mode.height) < 5).all():
        return False
    # Once rounding has swallowed a term, the slope promises a rise that the height does not show.
    promised = np.vecdot(slopes[: len(steps)] + slopes[len(steps) :], steps)
    return bool((np.abs(promised) < np.abs(nearby[len(steps) :] - nearby[: len(steps)]) + 1).all())


def is_at_floor(z: Array, floor: Array | None) -> bool:
    """Return whether a climb that ended at ``z`` has slid down the neck of a funnel."""
    return floor is not None and bool((z < floor + 1).any())


def is_jagged(density: Density, z: Array) -> bool:
    """Return whether rounding swamps the density at ``z``, as in a Student t with nu over 1e13."""
    heights = density(z + np.arange(-8, 9)[:, None] * np.spacing(z))[0]
    return bool(np.ptp(heights) > 1)


def _newton(density: Density, start: Mode, slope: Array, free: Mask) -> tuple[Array, float, Array]:
    """Return the point, height and slope where Newton's steps with these axes stop gaining.

    A step costs one gradient, where measuring the axes costs two for each coordinate.
    """
    z, height, axes = start
    for _ in range(_MOST_NEWTON_STEPS if axes.ndim == 2 else 0):
        pull = axes @ (slope * free)
        if pull @ pull < _NO_GAIN:
            break
        ahead = z + pull @ axes * free
        height_ahead, slope_ahead = density(ahead)
        if not height_ahead > height:
            break
        z, height, slope = ahead, height_ahead, slope_ahead
    return z, height, slope


def _along(axes: Array, vector: Array) -> Array:
    return axes @ vector if axes.ndim == 2 else axes * vector


def _holding_fixed(axes: Array, held: Indices) -> Array:
    """Return the axes, projected so that none of them moves the ``held`` coordinates."""
    if axes.ndim == 2:
        basis = np.linalg.qr(axes[:, held])[0]
        axes = axes - basis @ (basis.T @ axes)
    axes = axes.copy()
    axes[..., held] = 0
    return axes


def _conditional_sds(axes: Array) -> Array:
    """Return each coordinate's sd given the others, or 1 where the axes do not tell."""
    sds = axes if axes.ndim == 1 else np.ones(len(axes))
    if axes.ndim == 2:
        with suppress(np.linalg.LinAlgError):
            sds = np.square(np.linalg.inv(axes)).sum(1) ** -0.5
    return np.where((sds > 0) & (sds < np.inf), sds, 1.0)


def _measured_axes(density: Density, z: Array, steps: Array) -> tuple[Array, Array]:
    """Return the principal axes at ``z``, and the steps, tuned to a fraction of an sd."""
    free, least = np.flatnonzero(steps), 16 * np.spacing(np.abs(z))
    steps = np.maximum(steps, least) * (steps > 0)
    bends, untuned = curvature(density, z, steps), free
    for left in range(_MOST_TUNINGS, 0, -1):
        sizes = np.fmin(np.abs(bends.diagonal() if bends.ndim == 2 else bends), np.inf)
        wrong = (sizes < _LEAST_BEND) | ((sizes > _MOST_BEND) & (steps > least)[untuned])
        if not wrong.any():
            break
        # Later attempts move less, so that the search cannot hop across a kink for ever.
        untuned, most = untuned[wrong], 1.5 + left**2 / 100
        factors = np.sqrt(_IDEAL_BEND / sizes[wrong]).clip(1 / most, most)
        retried = np.zeros(len(z))
        steps[untuned] = retried[untuned] = np.maximum(steps[untuned] * factors, least[untuned])
        bends = curvature(density, z, retried)
    if len(untuned) < len(free):
        bends = curvature(density, z, steps)
    if bends.ndim == 1:
        sds = np.ones(len(z))
        sds[free] = steps[free] / np.sqrt(np.fmin(np.abs(bends), _MOST_BEND).clip(_LEAST_BEND))
        return sds, steps
    if not np.isfinite(bends).all():
        bends = np.where(np.isfinite(bends), bends, np.eye(len(free)))
    values, vectors = np.linalg.eigh(bends)
    axes = np.eye(len(z))
    lengths = np.maximum(np.abs(values), 1e-9) ** -0.5
    axes[free[:, None], free] = (vectors * lengths).T * steps[free]
    return axes, steps


def peaks(values: Array) -> Indices:
    """Indices of the local maxima, ends included; of a plateau, its first point."""
    padded = np.concatenate([[-np.inf], values, [-np.inf]])
    return np.flatnonzero((values > padded[:-2]) & (values >= padded[2:]))


def maximise(function: Callable[[Array], Array], grid: Array, rounds: int = 9) -> list[Interval]:
    """Return (x, height) for the highest local maxima that ``grid`` brackets, highest first."""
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
