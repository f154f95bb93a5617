"""Fitting a preconditioner to one mode and its box."""

from __future__ import annotations

import math

import numpy as np

from bayeskit.inference.modes.climbing import Mode
from bayeskit.inference.preconditioner import AXES, FAR, LEFT, RIGHT, Preconditioner, box_cox
from bayeskit.inference.target import Target
from bayeskit.numerics import Array

_UNCORRELATED = 0.15
_POWERS = np.linspace(0.1, 2.5, 25)


def boxed(mode: Mode, box: Array) -> Preconditioner:
    """Whitens Laplace's approximation, and confines the sampler between the (low, high) rows."""
    widths = mode.widths
    if mode.axes.ndim == 2:
        # A scale is also how soft the box's walls are. A far wall must be soft for a heavy tail,
        # in which NUTS takes long strides, yet not so soft that it is felt at the mode.
        reach = np.abs(box - mode.z).min(0)
        softest = np.nan_to_num(reach / (2 + np.log1p(reach / widths)))
        widths = np.maximum(widths / 2, softest)
    scales = np.minimum(widths, (box[1] - box[0]) / 8)
    rows = [mode.z, scales, *np.clip((box - mode.z) / scales, -FAR, FAR)]
    if mode.axes.ndim == 2:
        rows += [*np.outer([0, 1, 0, 1], np.ones(len(scales))), *_aligned(mode) / scales]
    return Preconditioner(np.array(rows))


def _aligned(mode: Mode) -> Array:
    """Principal axes, except that a coordinate that is all but uncorrelated is its own axis.

    A heavy tail runs along a coordinate, and far out even a slight tilt would leave it.
    """
    standard, axes = mode.axes / mode.widths, np.eye(len(mode.z))
    linked = np.abs(standard.T @ standard - axes).max(0) > _UNCORRELATED
    _, lengths, directions = np.linalg.svd(standard[:, linked], full_matrices=False)
    axes[np.ix_(linked, linked)] = lengths[:, None] * directions
    return axes * mode.widths


def curved(target: Target, straight: Preconditioner) -> Preconditioner:
    """Bend each side of each axis until the density falls as a normal curve does at 2 and 5 sds."""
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
            power = np.interp(far / near, box_cox(5, _POWERS) / box_cox(2, _POWERS), _POWERS)
            table[row : row + 2, axis] = near / box_cox(2, power), power
    return Preconditioner(table)
