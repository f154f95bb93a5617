"""Quadrature, root finding and interpolation that hold at any scale.

Densities are integrated on the unconstrained scale (`point`), cut into panels: intervals on each of
which the log density is a polynomial.

- `quadrature` tabulates densities. Its `Panels` holds one, and is the usual way in.
- `rows` holds many such densities, a row of panels each.
- `integration` integrates any other function, which may have jumps and kinks.
- `roots`, `level_sets` and `interpolation` work on functions of one variable.
- `climbing` finds peaks, and the curvature there.
- `tails` measures how fast a log density falls far out.
- `arrays` has the shared types and log arithmetic, and `blas` limits threads.
"""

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
    normal_scores,
    quietly,
    shares,
    significant,
    within,
)
from bayeskit.numerics.climbing import maximise, peaks
from bayeskit.numerics.roots import crossing, first_count, first_true, roots_between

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
    "normal_scores",
    "peaks",
    "quietly",
    "roots_between",
    "shares",
    "significant",
    "within",
]
