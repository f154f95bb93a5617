"""Finding a target's modes, and giving each a preconditioner of its own.

NUTS cannot cross a deep valley, and R-hat cannot see a mode that no chain visited. So the modes
are found first, by climbing from every place that the prior or the data point to.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bayeskit.inference.nuts import Gradient
from bayeskit.inference.preconditioner import (
    AXES,
    FAR,
    HIGH,
    LEFT,
    LOW,
    RIGHT,
    SCALE,
    Preconditioner,
    box_cox,
)
from bayeskit.inference.target import Target
from bayeskit.numerics import Array, quietly

_MOST_STARTS, _MOST_CLIMBS = 4000, 64
_VALLEY = 0.7  # nats; a shallower dip does not hold NUTS back
_POWERS = np.linspace(0.1, 2.5, 25)
_ALONG = np.union1d(expit(np.linspace(-24, 24, 25)), np.linspace(0.1, 0.9, 9))


class Mode(NamedTuple):
    z: Array
    height: float
    axes: Array  # a row for each principal axis, one sd long

    @property
    def widths(self) -> Array:
        return np.sqrt((self.axes**2).sum(0))

    @property
    def log_mass(self) -> float:
        """Laplace's approximation: rough, but enough to tell a negligible mode."""
        return self.height + np.linalg.slogdet(self.axes)[1]


def starts(target: Target, peaks: Mapping[str, Array]) -> Array:
    """Every combination of the prior's middle and the data's hints, for each unknown."""
    options = {}
    for name, prior in target.unknowns.items():
        hints = target.model.hints(name)
        middle = prior.median() if prior.proper and not prior.hyperpriors else np.nan
        values = np.array([*peaks.get(name, [middle]), *hints])
        lower, upper = prior.support
        options[name] = np.unique(np.where((lower < values) & (values < upper), values, middle))
    rows = list(itertools.islice(itertools.product(*options.values()), _MOST_STARTS))
    return target.coordinates(
        dict(zip(options, np.array(rows).T, strict=True)), np.zeros((len(rows), target.size))
    )


def finite(density: Gradient) -> Gradient:
    """With a height of -inf wherever the density or its gradient fails."""

    def guarded(z: Array) -> tuple[float, Array]:
        height, slope = density(z)
        return height if math.isfinite(height + slope.sum()) else -math.inf, slope

    return guarded


@quietly
def find(density: Gradient, places: Array) -> list[Mode]:
    """Modes with a valley between them, highest first."""
    heights = np.array([density(z)[0] for z in places])
    order = np.argsort(-heights, kind="stable")[: np.isfinite(heights).sum()]
    if len(order) > _MOST_CLIMBS:  # the best, and a spread of the rest
        best = _MOST_CLIMBS * 3 // 4
        rest = np.linspace(best, len(order) - 1, _MOST_CLIMBS - best).astype(int)
        order = np.r_[order[:best], order[rest]]
    summits = [_climb(density, places[index]) for index in order]
    modes: list[Mode] = []
    for mode in sorted(summits, key=lambda mode: -mode.height):
        if any((np.abs(mode.z - other.z) < other.widths / 2).all() for other in modes):
            continue
        if all(_valley(density, mode, other)[1] < mode.height - _VALLEY for other in modes):
            modes.append(mode)
    return modes


def _climb(density: Gradient, z: Array) -> Mode:
    """Newton's method, with the curvature measured over steps that suit the local scale."""
    steps = np.full(len(z), 0.3)
    height, slope = density(z)
    for _ in range(200):
        values, vectors = np.linalg.eigh(_curvature(density, z, steps))
        axes = (vectors / np.sqrt(np.maximum(np.abs(values), 1e-9))).T * steps
        move = axes.T @ (axes @ slope)
        if not slope @ move > 1e-2:
            break
        best, reach = (height, slope, z), 1.0
        for _ in range(60):  # shrink until the move helps, or grow while it does
            trial = (*density(z + reach * move), z + reach * move)
            improved = trial[0] > best[0]
            best = trial if improved else best
            if improved != (reach >= 1) and best[0] > height:
                break
            reach *= 2 if improved else 0.25
        if not best[0] > height + 1e-4:
            break
        height, slope, z = best
    return Mode(z, height, axes)


def _curvature(density: Gradient, z: Array, steps: Array) -> Array:
    """Minus the Hessian, in units of ``steps``, which are tuned in place to a fraction of an sd."""
    matrix = np.eye(len(z))
    for axis, direction in enumerate(np.eye(len(z))):
        least = 16 * math.ulp(z[axis])
        for attempts_left in range(40, -1, -1):
            step = steps[axis] = max(steps[axis], least)
            behind, ahead = (density(z + sign * step * direction)[1] for sign in (-1, 1))
            change = (behind - ahead) * step / 2
            bend = abs(change[axis]) if math.isfinite(change.sum()) else math.inf
            if 0.01 < bend < 1 or not attempts_left or (bend >= 1 and step == least):
                break
            # Later attempts move less, so that the search cannot hop across a kink for ever.
            most = 1.5 + attempts_left**2 / 100
            steps[axis] *= min(max(math.sqrt(0.1 / (bend + 1e-300)), 1 / most), most)
        matrix[axis] = (change if math.isfinite(bend) else direction) / step
    matrix = matrix * steps
    return (matrix + matrix.T) / 2


def _valley(density: Gradient, first: Mode, second: Mode) -> tuple[Array, float]:
    """The lowest point on the line between two modes."""
    line = first.z + _ALONG[:, None] * (second.z - first.z)
    heights = [density(z)[0] for z in line]
    return line[np.argmin(heights)], min(heights)


def fences(density: Gradient, modes: list[Mode], box: Array) -> list[tuple[Mode, Array]]:
    """Divide a (low, high) box among the modes, cutting across the clearest gap each time."""
    if len(modes) == 1:
        return [(modes[0], box)]

    def clearance(axis: int, below: Mode, above: Mode) -> float:
        return (above.z[axis] - below.z[axis]) / (above.widths[axis] + below.widths[axis])

    gaps = [
        (axis, below, above)
        for axis in range(box.shape[1])
        for below, above in itertools.pairwise(sorted(modes, key=lambda mode: mode.z[axis]))
    ]
    axis, below, above = max(gaps, key=lambda gap: clearance(*gap))
    cut = _valley(density, below, above)[0][axis]
    lower, upper = box.copy(), box.copy()
    lower[1, axis] = upper[0, axis] = cut
    return [
        *fences(density, [mode for mode in modes if mode.z[axis] <= below.z[axis]], lower),
        *fences(density, [mode for mode in modes if mode.z[axis] > below.z[axis]], upper),
    ]


@quietly
def preconditioner(target: Target, mode: Mode, box: Array) -> Preconditioner:
    """Bend each side of each axis until the density falls as a normal curve does at 2 and 5 sds."""
    table = Preconditioner.dense(mode.z, mode.axes).table
    table[SCALE] = np.minimum(mode.widths, (box[1] - box[0]) / 4) / 2
    table[[LOW, HIGH]] = np.clip((box - mode.z) / table[SCALE], -FAR, FAR)
    table[AXES:] = mode.axes / table[SCALE]
    probe, origin = table.copy(), np.zeros(len(mode.z))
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

    for axis in range(len(mode.z)):
        for row, sign in ((LEFT, -1), (RIGHT, 1)):
            near, far = reach(axis, sign, 2**2 / 2), reach(axis, sign, 5**2 / 2)
            power = np.interp(far / near, box_cox(5, _POWERS) / box_cox(2, _POWERS), _POWERS)
            table[row : row + 2, axis] = near / box_cox(2, power), power
    return Preconditioner(table)
