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
from bayeskit.numerics.blas import one_blas_thread
from bayeskit.numerics.climbing import (
    MOST_DENSE,
    Density,
    Mode,
    ascend,
    curvature,
    find_peak,
    finite,
    is_at_floor,
    is_jagged,
    is_peak,
    maximise,
    peaks,
    profile,
)
from bayeskit.numerics.integration import Breakpoint, Refinement, cells, crossings, integral, refine
from bayeskit.numerics.interpolation import Interpolant
from bayeskit.numerics.level_sets import level_set
from bayeskit.numerics.point import LOG_ZERO, PrecisePoint, constrain, unconstrain, unconstrained
from bayeskit.numerics.quadrature import COARSE, FARTHEST, FULL, Curves, Panels, Precision, tabulate
from bayeskit.numerics.roots import crossing, first_count, first_true, roots_between
from bayeskit.numerics.rows import (
    ORDER,
    TO_SERIES,
    WEIGHTS,
    Normals,
    Rows,
    gauss,
    gauss_between,
    log_normal,
    powers,
)
from bayeskit.numerics.tails import tail_power, tail_shape
