"""Where a user's model has its mass, found with no hints about its likelihood.

R-hat cannot see a mode that no chain visited. So the density is climbed from places spread more
widely than the prior, and then from every rise along lines through the best summit.
"""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bayeskit.errors import InputError
from bayeskit.inference import modes
from bayeskit.inference.nuts import Gradient
from bayeskit.inference.target import Target
from bayeskit.numerics import Array, peaks, quietly

_STARTS, _LINES, _MOST_STEPS = 12, 16, 500
_SPREAD = 2.0  # times the prior's
_ALONG = np.sinh(np.linspace(-11, 11, 161))  # widths from a summit
_NEWTON_ALONE, _NEWTON = 12, 150  # coordinates, up to which its curvature is worth the cost
_NEGLIGIBLE = 20.0  # nats of mass below the largest summit
_ROUGH = 5.0  # nats within a tenth of a width of a summit
_NECK = 12.0  # a scale whose log has fallen this far is sliding down a funnel


@dataclass(frozen=True, eq=False)
class Linear:
    """Coordinates about a summit. ``axes`` is a matrix, or the diagonal of one."""

    centre: Array
    axes: Array

    @property
    def widths(self) -> Array:
        return np.linalg.norm(self.axes, axis=0) if self.axes.ndim == 2 else self.axes


class _Summit(NamedTuple):
    frame: Linear
    log_mass: float


@quietly
def frames(target: Target) -> list[Linear]:
    """One for each summit that could hold any mass, the heaviest first."""
    size = target.size
    # A centred hierarchy has no summit, only a neck.
    scout = replace(target, switched=not target.switched) if target.centred else target
    density, layered = modes.finite(scout.density()), bool(target.group_level)
    places = _starts(scout, size)
    if all(density(z)[0] == -math.inf for z in places):
        raise InputError(
            "The model's density is zero, or has no gradient, wherever its priors point. Are the "
            "data possible under it? pm_model.debug() names the variable at fault."
        )
    floor = np.minimum(*places[:2]) - _NECK if layered else -np.inf

    def climb(starts: list[Array]) -> list[_Summit]:
        found = [s for s in _summits(density, starts) if (s.frame.centre > floor).all()]
        return sorted(found, key=lambda summit: -summit.log_mass)

    summits = climb(places)
    if summits and (rises := _rises(density, summits[0].frame)):
        summits = climb([summit.frame.centre for summit in summits] + rises)
    kept = [frame for frame, log_mass in summits if log_mass > summits[0].log_mass - _NEGLIGIBLE]
    if layered or target.centred:  # the curvature at the top says little about the bulk
        kept = [Linear(frame.centre, np.minimum(frame.widths, 1)) for frame in kept]
    kept = kept or [Linear(max(places[:2], key=lambda z: density(z)[0]), np.ones(size))]
    return [_recentred(frame, scout, target) for frame in kept] if target.centred else kept


def _starts(target: Target, size: int) -> list[Array]:
    """The priors' middle, the model's own start, and a Latin hypercube shared between them."""
    own = np.nan_to_num(target.initial_point())
    plain = {n: p for n, p in target.unknowns.items() if p.proper and not p.hyperpriors}
    middles = {name: np.array([prior.median()]) for name, prior in plain.items()}
    both = np.vstack([target.coordinates(middles, own[None]), own])
    scores = ndtri((np.arange(_STARTS) + 0.5) / _STARTS)
    spread = np.random.default_rng(0).permuted(np.tile(scores, (size, 1)), axis=1).T
    scattered = np.resize(both, spread.shape) + _SPREAD * spread
    if size == 1 and plain:  # its coordinate is not in units of the prior's spread
        wide = {name: prior.quantile(ndtr(_SPREAD * scores)) for name, prior in plain.items()}
        scattered = np.vstack([scattered, target.coordinates(wide, scattered)])
    return [*both, *scattered]


def _summits(density: Gradient, starts: list[Array]) -> list[_Summit]:
    size = len(starts[0])
    if size > _NEWTON_ALONE:
        ends = _distinct(density, [_ascend(density, z) for z in starts])
        if size > _NEWTON or not ends:
            return [_Summit(Linear(z, np.full(size, 0.1)), density(z)[0]) for z in ends]
        starts = ends
    found = [mode for mode in modes.find(density, np.array(starts)) if _is_sound(density, mode)]
    return [_Summit(Linear(mode.z, mode.axes), mode.log_mass) for mode in found]


def _is_sound(density: Gradient, mode: modes.Mode) -> bool:
    """False where a climb only ended because the density outgrew floating point."""
    nearby = np.array([density(mode.z + step / 10)[0] for step in (*mode.axes, *-mode.axes)])
    return bool((np.abs(nearby - mode.height) < _ROUGH).all())


def _ascend(density: Gradient, z: Array) -> Array:
    """Limited-memory BFGS. SciPy's is many times slower when its BLAS threads share a core."""
    height, slope = density(z)
    memory: deque[tuple[Array, Array]] = deque(maxlen=8)
    for _ in range(_MOST_STEPS if height > -math.inf else 0):
        move = _quasi_newton(slope, memory)
        for _ in range(40):
            higher, next_slope = density(z + move)
            if higher > height + 1e-4 * (move @ slope):
                break
            move = move / 3
        if not higher > height + 1e-7:
            break
        if (bend := move @ (slope - next_slope)) > 0:
            memory.append((move / bend**0.5, (slope - next_slope) / bend**0.5))
        z, height, slope = z + move, higher, next_slope
    return z


def _quasi_newton(slope: Array, memory: deque[tuple[Array, Array]]) -> Array:
    """``memory`` holds steps and changes of slope, scaled so that each pair's product is 1."""
    if not memory:
        return slope / max(np.abs(slope).max(), 1)
    shares = []
    for step, change in reversed(memory):
        shares.append(step @ slope)
        slope = slope - shares[-1] * change
    move = slope / (memory[-1][1] @ memory[-1][1])
    for step, change in memory:
        move = move + (shares.pop() - change @ move) * step
    return move


def _distinct(density: Gradient, ends: list[Array]) -> list[Array]:
    """Those with a valley between them and every higher one."""
    kept: list[Array] = []
    for height, z in sorted(((density(z)[0], z) for z in ends), key=lambda end: -end[0]):
        lines = (np.linspace(z, other, 17) for other in kept)
        valleys = (min(density(between)[0] for between in line) for line in lines)
        if height > -math.inf and all(valley < height - 1 for valley in valleys):
            kept.append(z)
    return kept


def _rises(density: Gradient, frame: Linear) -> list[Array]:
    """The highest other peaks on lines through a summit, one along each leading coordinate."""
    rises = []
    for axis, width in enumerate(frame.widths[:_LINES]):
        line = np.tile(frame.centre, (len(_ALONG), 1))
        line[:, axis] += width * _ALONG
        heights = np.array([density(z)[0] for z in line])
        for index in peaks(heights):
            between = heights[slice(*sorted([index, len(line) // 2]))]
            if between.min(initial=np.inf) < heights[index] - 1:
                rises.append((heights[index], line[index]))
    return [z for _, z in sorted(rises, key=lambda rise: -rise[0])[: 2 * _STARTS]]


def _recentred(frame: Linear, scout: Target, target: Target) -> Linear:
    noise = np.random.default_rng(0).uniform(-1, 1, (32, len(frame.centre)))
    z = scout.to_centred(frame.centre + np.vstack([0 * noise[0], noise]) * frame.axes)
    return Linear(z[0], np.maximum(np.median(np.abs(z - z[0]), 0), 1e-300))
