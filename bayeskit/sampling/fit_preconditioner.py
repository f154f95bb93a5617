"""Fit a preconditioner to one mode and its box."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import boxcox1p

from bayeskit.numerics import Array, Mode, ascend, find_peak, finite, is_peak
from bayeskit.sampling.centring import PartialCentring
from bayeskit.sampling.find_modes import funnel_floor
from bayeskit.sampling.modes.boxes import Part
from bayeskit.sampling.parameterisation import may_funnel, partial_centring
from bayeskit.sampling.preconditioner import Preconditioner, uncentred
from bayeskit.sampling.table_layout import AXES, FAR, LEFT, RIGHT
from bayeskit.sampling.target import Target

_UNCORRELATED = 0.15
_MOST_CURVED = 30  # coordinates
_BREAK_EVEN = 30  # coordinates, at which a rotation costs about as much as a gradient
_POWERS = np.linspace(0.1, 2.5, 25)


def fit_preconditioner(target: Target, part: Part) -> Preconditioner:
    """Return a map from the sampler's coordinates, where the part is nearly standard normal."""
    if centring := partial_centring(target, part):
        mode = _partly_centred_mode(target, part, centring)
        whitening = centring.after(_whitened_in_box(mode, part.box))
    else:
        whitening = _whitened_in_box(part.mode, part.box)
    if whitening.is_rotated and target.size <= _MOST_CURVED:
        return _curved(target, whitening)
    return whitening


def _partly_centred_mode(target: Target, part: Part, centring: PartialCentring) -> Mode:
    """Return the part's mode in partly centred coordinates.

    If those remove the funnel of every level, the curvature at the peak describes the bulk, so it
    is measured.
    """
    mode = part.mode
    z, sds = mode.z * centring.factors(mode.z), mode.widths.copy()
    sds[centring.groups] = 1
    partly_centred = (np.isin(level, centring.groups).any() for level in target.levels)
    if all(partly_centred) and not (may_funnel(target) or part.shelf):
        floor = funnel_floor(target, z[None])
        density = finite(target.density(centring.preconditioner), floor)
        peak = find_peak(density, ascend(density, z, sds).z, sds)
        if is_peak(density, peak, floor) and part.holds(peak.z):
            return peak if _is_worth_rotating(peak) else peak._replace(axes=peak.widths)
    return Mode(z, mode.height, sds)


def _is_worth_rotating(mode: Mode) -> bool:
    """Return whether correlations would cost NUTS more than a rotation at every step does."""
    return bool(np.linalg.cond(mode.axes / mode.widths) > len(mode.z) / _BREAK_EVEN)


def _whitened_in_box(mode: Mode, box: Array) -> Preconditioner:
    """Return a preconditioner that whitens Laplace's approximation and stays within the box."""
    widths = mode.widths
    if mode.axes.ndim == 2:
        # A scale is also how soft the box's walls are. A far wall must be soft for a heavy tail,
        # in which NUTS takes long strides, yet not so soft that it is felt at the mode.
        reach = np.abs(box - mode.z).min(0)
        softest = np.nan_to_num(reach / (2 + np.log1p(reach / widths)))
        widths = np.maximum(widths / 2, softest)
    scales = np.minimum(widths, (box[1] - box[0]) / 8)
    rows = [mode.z, scales, *uncentred(len(scales)), *np.clip((box - mode.z) / scales, -FAR, FAR)]
    if mode.axes.ndim == 2:
        rows += [*np.outer([0, 1, 0, 1], np.ones(len(scales))), *_aligned_axes(mode) / scales]
    return Preconditioner(np.array(rows))


def _aligned_axes(mode: Mode) -> Array:
    """Return the principal axes, except that a nearly uncorrelated coordinate is its own axis.

    A heavy tail runs along a coordinate, and far out even a slight tilt would leave it.
    """
    standard, axes = mode.axes / mode.widths, np.eye(len(mode.z))
    linked = np.abs(standard.T @ standard - axes).max(0) > _UNCORRELATED
    _, lengths, directions = np.linalg.svd(standard[:, linked], full_matrices=False)
    axes[np.ix_(linked, linked)] = lengths[:, None] * directions
    return axes * mode.widths


def _curved(target: Target, straight: Preconditioner) -> Preconditioner:
    """Bend each half-axis so that the density falls as a normal's does at 2 and at 5 sds."""
    table, probe, origin = straight.table.copy(), straight.table.copy(), np.zeros(straight.size)
    density = target.density(Preconditioner(probe))
    top = density(origin)[0]

    def reach(axis: int, sign: int, drop: float) -> float:
        low, high = -7.0, 11.0  # log distance, in sds
        for _ in range(10):
            middle = (low + high) / 2
            probe[AXES + axis] = table[AXES + axis] * math.exp(middle)
            origin[axis] = sign
            low, high = (middle, high) if density(origin)[0] > top - drop else (low, middle)
        origin[axis] = 0
        return math.exp((low + high) / 2)

    for axis in range(straight.size):
        for row, sign in ((LEFT, -1), (RIGHT, 1)):
            near, far = reach(axis, sign, 2**2 / 2), reach(axis, sign, 5**2 / 2)
            power = np.interp(far / near, boxcox1p(5, _POWERS) / boxcox1p(2, _POWERS), _POWERS)
            table[row : row + 2, axis] = near / boxcox1p(2, power), power
    return Preconditioner(table)
