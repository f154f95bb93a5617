"""Quadrature, root finding and interpolation that hold at any scale."""

from bayeskit.numerics.arrays import (
    LOG_SQRT_2PI,
    POSITIVE,
    REAL,
    UNIT,
    Array,
    Floats,
    Indices,
    Interval,
    Mask,
    elementwise,
    in_chunks,
    inside,
    log_sum_exp,
    quietly,
    shares,
    significant,
    within,
)
from bayeskit.numerics.maxima import maximise, peaks
from bayeskit.numerics.roots import crossing, first_count, first_true

__all__ = [
    "LOG_SQRT_2PI",
    "POSITIVE",
    "REAL",
    "UNIT",
    "Array",
    "Floats",
    "Indices",
    "Interval",
    "Mask",
    "crossing",
    "elementwise",
    "first_count",
    "first_true",
    "in_chunks",
    "inside",
    "log_sum_exp",
    "maximise",
    "peaks",
    "quietly",
    "shares",
    "significant",
    "within",
]
