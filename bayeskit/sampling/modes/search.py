"""Search for modes, in rounds of climbs and line scans, until they find no new mass.

A round climbs from starts spread like the prior, and then from the peaks on lines through the
best mode that it reached. One round that meets a single mode ends the search. Otherwise rounds go
on until the modes that few of them reached hold next to no mass: by Good and Turing's argument,
that is an estimate of the mass in the modes that none has reached. A search that uses up its
gradients first is unfinished.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bayeskit.numerics import (
    Array,
    Density,
    Indices,
    Mode,
    ascend,
    find_peak,
    is_peak,
    one_blas_thread,
    quietly,
    shares,
)
from bayeskit.sampling.modes import lines
from bayeskit.sampling.modes.symmetry import Symmetry, find_symmetry

SCORES = np.linspace(-5, 5, 21)  # the normal scores at which the prior's quantiles are given
MAX_MISSED_MASS = 1e-3  # the share of the posterior that the search may overlook
_MOST_CLIMBS = 64  # from the starts given
_LEADING = 12  # how many coordinates get line scans and pinned climbs
_LEAST_ROUNDS, _MOST_ROUNDS = 3, 40
MOST_GRADIENTS = 1_000_000  # counted, not timed, so that every machine gives the same result
_RARE_SIGHTINGS, _ENOUGH_SIGHTINGS = 3, 10  # how often a mode has been reached


class Space(NamedTuple):
    """What the search must know of a model whose likelihood gives no hints."""

    quantiles: Array  # of each coordinate's prior, a row for each of `SCORES`
    variables: Mapping[str, Indices]  # each one's positions in z, in its own shape
    group_scales: Indices
    hints: Array  # rows of points that the scans pass through
    floor: Array | None = None  # a climb that gets this low has slid down a funnel


class Modes(NamedTuple):
    modes: list[Mode]  # heaviest first, with one of each set of symmetric images
    symmetry: Symmetry
    finished: bool = True


class TooRugged(Exception):
    """The density ripples along this coordinate too finely to be scanned."""


class TooSymmetric(Exception):
    """A mode has more images than can be listed."""


class _OutOfGradients(Exception):
    pass


@quietly
@one_blas_thread()
def find_modes(density: Density, starts: Array, space: Space | None = None) -> Modes:
    """Return the modes above ``starts``, and those found in the ``space``, if one is given."""
    found = _Catalogue(density, Symmetry.trivial(starts.shape[1]), space.floor if space else None)
    for z in _promising_starts(density, starts):
        found.climb(z)
    finished = space is None or _Search(found, space).run()
    return Modes(sorted(found.modes, key=lambda mode: -mode.log_mass), found.symmetry, finished)


def _promising_starts(density: Density, starts: Array) -> Array:
    """Return the highest starts, and an even spread of the rest."""
    heights = density(starts)[0]
    order = np.argsort(-heights, kind="stable")[: np.isfinite(heights).sum()]
    if len(order) > _MOST_CLIMBS:
        best = _MOST_CLIMBS * 3 // 4
        rest = np.linspace(best, len(order) - 1, _MOST_CLIMBS - best).astype(int)
        order = np.r_[order[:best], order[rest]]
    return starts[order]


def _with_gradient_budget(density: Density) -> Density:
    left = MOST_GRADIENTS

    def counted(z: Array) -> tuple[Any, Array]:
        nonlocal left
        if (left := left - z.size // z.shape[-1]) < 0:
            raise _OutOfGradients
        return density(z)

    return counted


@dataclass
class _Catalogue:
    """The distinct modes found so far. A mode keeps its index as others are added."""

    density: Density
    symmetry: Symmetry
    floor: Array | None
    modes: list[Mode] = field(default_factory=list)
    log_masses: list[float] = field(default_factory=list)

    @property
    def heaviest(self) -> Mode:
        return self.modes[np.argmax(self.log_masses)]

    def climb(self, z: Array, axes: Array | None = None) -> int | None:
        """Climb from ``z``, and return the index of the mode reached, or None if it is no peak."""
        if axes is None:
            axes = self.heaviest.axes if self.modes else np.ones(len(z))
        end = ascend(self.density, z, axes)
        if end.height == -math.inf:
            return None
        if (known := self._known_index(end)) is not None:
            return known
        mode = find_peak(self.density, end.z, end.axes)
        return self.add(mode) if is_peak(self.density, mode, self.floor) else None

    def add(self, mode: Mode) -> int:
        """Return the mode's index, adding it unless it is joined to a known one."""
        for index, z in self._neighbours(mode):
            other = self.modes[index]
            if lines.are_joined(self.density, mode._replace(z=z), other):
                if mode.height > other.height + 0.01:
                    self.modes[index], self.log_masses[index] = mode, mode.log_mass
                return index
        self.modes.append(mode)
        self.log_masses.append(mode.log_mass)
        return len(self.modes) - 1

    def _known_index(self, end: Mode) -> int | None:
        for index, mode in enumerate(self.modes):
            if -0.01 < mode.height - end.height < 0.5:
                offsets = np.abs(self.symmetry.images(end.z) - mode.z)
                if (offsets < mode.widths / 2).all(1).any():
                    return index
        return None

    def _neighbours(self, mode: Mode) -> list[tuple[int, Array]]:
        """Return the three nearest modes' indices, each with this mode's image nearest to it."""
        images, widths, nearest = self.symmetry.images(mode.z), mode.widths, []
        for index, other in enumerate(self.modes):
            distances = np.square((images - other.z) / widths).sum(1)
            nearest.append((distances.min(), index, images[distances.argmin()]))
        return [(index, z) for _, index, z in sorted(nearest)[:3]]


class _Search:
    def __init__(self, found: _Catalogue, space: Space) -> None:
        self.density = found.density = _with_gradient_budget(found.density)
        self.found, self.space = found, space
        self.rng = np.random.default_rng(0)
        self.sightings: Counter[int] = Counter()
        self.on_lines: dict[int, set[int]] = {}  # from a mode, to those on its lines
        # Scalars and short vectors lead: group effects seldom have several modes.
        shortest = sorted(
            (columns.ravel() for columns in space.variables.values() if columns.size), key=len
        )
        self.leading = np.concatenate(shortest)[:_LEADING]
        emphasis = np.concatenate(
            [np.full(len(columns), 1 / len(columns)) for columns in shortest]
        )[:_LEADING]
        total = min(600 + 300 * emphasis.sum(), 1800)
        self.line_points = (total * emphasis / emphasis.sum()).astype(int)
        self.pinnable = self.leading[~np.isin(self.leading, space.group_scales)]

    def run(self) -> bool:
        """Search, and return whether the search finished."""
        try:
            return self._rounds()
        except _OutOfGradients:
            return False

    def _rounds(self) -> bool:
        self._first_round()
        if len(self.found.modes) < 2:
            return True
        examined = None
        for rounds in range(1, _MOST_ROUNDS + 1):
            if self.found.heaviest is not examined:
                examined = self.found.heaviest
                self._merge_images(examined)
            self.sightings.update(self._round())
            weights = shares(self.found.log_masses)
            counts = np.array([self.sightings[index] for index in range(len(weights))])
            in_doubt = weights[counts < _RARE_SIGHTINGS].sum()
            if (
                rounds >= _LEAST_ROUNDS
                and in_doubt < MAX_MISSED_MASS
                and weights @ counts >= _ENOUGH_SIGHTINGS
            ):
                return True
        return bool(in_doubt < 10 * MAX_MISSED_MASS)

    def _first_round(self) -> None:
        """Make a few climbs, as most models have one mode, from starts likely to find another."""
        found = self.found
        self._pinned_climbs(self.pinnable[:4])
        if not found.modes:
            return
        # Under a single mode, the slope seldom points away from it.
        draws, centre = self._draw(min(50 * len(self.leading), 300)), found.heaviest.z
        heights, slopes = self.density(draws)
        away = np.flatnonzero(np.vecdot(slopes, centre - draws) < 0)
        for index in sorted(away, key=lambda index: -heights[index])[:3]:
            self._climb(draws[index])
        if len(scales := self.space.group_scales):  # there may be a mode with the groups pooled
            pooled = found.heaviest.z.copy()
            pooled[scales] = np.minimum(pooled[scales] - 3, self._quantile(-2, scales))
            found.climb(pooled)
        if len(found.modes) == 1:
            self._modes_on_lines(0)

    def _round(self) -> list[int]:
        """Return the indices of the modes reached from fresh starts.

        A mode is listed once for each climb that ended there, or once if only a line scan led to
        it.
        """
        found, draws = self.found, self._draw(2000)
        if len(found.modes) > 1:
            # Coordinates on which all modes agree would only add noise to the draws' ranking.
            best = found.heaviest
            agreed = np.ptp([mode.z for mode in found.modes], axis=0) < best.widths
            draws[:, agreed] = best.z[agreed]
        heights = self.density(draws)[0]
        ends = [self._climb(z) for z in (*draws[np.argsort(-heights)[:8]], *self._draw(4))]
        ends += self._pinned_climbs(self.rng.permutation(self.pinnable)[:4])
        climbed = [index for index in ends if index is not None]
        if not climbed:
            return []
        reached, scanned = {*climbed, *self._modes_on_lines(int(self.rng.choice(climbed)))}, set()
        while (top := max(reached, key=found.log_masses.__getitem__)) not in scanned:
            scanned.add(top)
            reached |= self._modes_on_lines(top)
        return [*climbed, *reached.difference(climbed)]

    def _climb(self, z: Array, pinned: int | None = None) -> int | None:
        """Climb from ``z``, at first with the ``pinned`` coordinate and the group scales fixed.

        The scales stay at the best mode's until last, since the ridge along them is slow to climb.
        """
        found, held = self.found, self.space.group_scales
        axes = found.heaviest.axes if found.modes else np.ones(len(z))
        if found.modes:
            z[held] = found.heaviest.z[held]
        if pinned is not None:
            z = ascend(self.density, z, axes, np.append(held, pinned), iterations=15).z
        if len(held):
            z = ascend(self.density, z, axes, held).z
        return found.climb(z)

    def _pinned_climbs(self, coordinates: Indices) -> list[int | None]:
        """Climb with each coordinate in turn held far out in its prior until the others adapt.

        That finds modes which differ in many coordinates at once. With a noise scale held small,
        for example, the rest go where the data point, however far that is from the prior.
        """
        ends, quantiles = [], self.space.quantiles
        for number, z in enumerate(self._draw(2 * len(coordinates), spread=1.5)):
            pinned, score = coordinates[number // 2], (-1) ** number * self.rng.uniform(1.5, 3.5)
            z[pinned] = np.interp(score, SCORES, quantiles[:, pinned])
            ends.append(self._climb(z, pinned))
        return ends

    def _modes_on_lines(self, index: int) -> set[int]:
        """Return the indices of the modes above the highest peaks on lines through this mode."""
        if index not in self.on_lines:
            found, peaks = self.found, []
            for axis, count in zip(self.leading, self.line_points, strict=True):
                quantiles = self.space.quantiles[:, axis]
                grid = np.interp(np.linspace(-3.5, 3.5, count), SCORES, quantiles)
                grid = np.r_[grid, self.space.hints[:, axis]]
                line = lines.scan(found.density, found.modes[index], axis, grid)
                if np.diff(ndtr(np.interp(line.unresolved, quantiles, SCORES))).sum() > 0.05:
                    raise TooRugged(axis)
                peaks += line.peaks
            peaks.sort(key=lambda peak: -peak.height)
            high = sum(peak.height > found.modes[index].height - 12 for peak in peaks)
            ends = {found.climb(peak.z, peak.axes) for peak in peaks[: min(max(high, 12), 48)]}
            self.on_lines[index] = {end for end in ends if end is not None}
        return self.on_lines[index]

    def _merge_images(self, mode: Mode) -> None:
        """Look for a symmetry that moves this mode, and keep one of each set of images."""
        found = self.found
        near = mode.z + mode.widths.clip(max=1) * self.rng.normal(size=(2, len(mode.z)))
        points = [z for z in (*near, *self._draw(3), mode.z) if self.density(z)[0] > -math.inf]
        symmetry = find_symmetry(self.density, mode, self.space.variables, np.array(points))
        if symmetry is None:
            raise TooSymmetric
        if len(symmetry) > len(found.symmetry):
            merged = _Catalogue(self.density, symmetry, found.floor)  # the gradients may run out
            for known in found.modes:
                merged.add(known)
            found.symmetry, found.modes, found.log_masses = (
                symmetry,
                merged.modes,
                merged.log_masses,
            )
            self.on_lines, self.sightings = {}, Counter()

    def _quantile(self, score: float, coordinates: Indices) -> Array:
        return self.space.quantiles[np.searchsorted(SCORES, score), coordinates]

    def _draw(self, count: int, spread: float = 1.0) -> Array:
        """Return a Latin hypercube over the prior, with normal scores multiplied by ``spread``."""
        from scipy.stats.qmc import LatinHypercube

        quantiles = self.space.quantiles
        size = quantiles.shape[1]
        count = min(count, max(2_000_000 // size, 16))
        scores = spread * ndtri(LatinHypercube(size, rng=self.rng).random(count))
        rows = np.interp(scores, SCORES, np.arange(len(SCORES)))
        below = np.minimum(rows.astype(int), len(SCORES) - 2)
        low, high = (np.take_along_axis(quantiles, below + step, 0) for step in (0, 1))
        return low + (rows - below) * (high - low)
