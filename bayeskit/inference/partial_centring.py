"""Coordinates in which a hierarchy's groups are equally well determined at any scale.

A group's non-centred coordinate has the precision 1 + (scale / standard error)². So as the scale
grows, the density narrows to a curved ridge, which is slow to sample and slow to climb. Multiplied
by the root of that precision, the coordinate is centred under a large scale and non-centred under
a small one. Under a slab, as in a regularised horseshoe, the precision levels off.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeskit.inference.modes.climbing import Density
from bayeskit.inference.preconditioner import Preconditioner, uncentred
from bayeskit.inference.target import Target
from bayeskit.numerics import Array, Indices, quietly

_RUNGS = np.arange(-12.0, 10, 3)  # added to the log of a scale
_NUDGE = 1e-6  # of a group's coordinate
_BATCHES = 31  # in which the groups of a level are nudged together
_MOST_ELEMENTS = 25  # of an array of scales, unless it has one for each group


@dataclass(frozen=True, eq=False)
class PartialCentring:
    rows: Array  # of a preconditioner's table, from FIRST_SCALE to LEVELLING

    @staticmethod
    @quietly
    def of(target: Target, typical: Array) -> PartialCentring:
        """From how each group's precision changes with each scale, about a typical point."""
        rows, density, z = uncentred(target.size), target.density(), typical.copy()
        levels = [np.arange(target.size)[target.slices[name]] for name in target.group_level]
        levels = [own for own in levels if not np.isin(own, target.group_scales).any()]
        for level in levels:
            z[level] = 0  # where a scale changes nothing but its groups' precision
        for level in levels:
            for scales in _candidates(target, len(level)):
                ratio, levelling = _growth(density, z, level, scales)
                first = (ratio > 0) & (rows[0, level] < 0)
                second = (ratio > 0) & ~first & (rows[1, level] < 0)
                rows[0, level[first]], rows[1, level[second]] = scales[first], scales[second]
                rows[2:, level[first]] = np.log(ratio[first]), levelling[first]
                rows[2, level[first | second]] -= 2 * z[scales[first | second]]
        return PartialCentring(rows)

    @property
    def groups(self) -> Indices:
        """The columns that it changes."""
        return np.flatnonzero(self.rows[0] >= 0)

    def except_for(self, column: int) -> PartialCentring:
        rows = self.rows.copy()
        rows[0, column] = -1
        return PartialCentring(rows)

    @cached_property
    def preconditioner(self) -> Preconditioner:
        return Preconditioner.identity(self.rows.shape[1]).with_centring(self.rows)

    def factors(self, z: Array) -> Array:
        """These coordinates over the target's. It reads only the scales, which the two share."""
        ones, factors = z.copy(), np.ones(z.shape)
        ones[..., self.groups] = 1
        factors[..., self.groups] = 1 / self.preconditioner.place(ones)[..., self.groups]
        return factors


def _candidates(target: Target, groups: int) -> Iterator[Indices]:
    """The column of a scale for each group: one that they all share, or one of its own."""
    for name, place in target.slices.items():
        if target.model.variable(name).group_scale:
            columns = np.arange(place.start, place.stop)
            if len(columns) == groups:
                yield columns
            elif len(columns) <= _MOST_ELEMENTS:
                yield from (np.full(groups, column) for column in columns)


def _growth(density: Density, z: Array, level: Indices, scales: Indices) -> tuple[Array, Array]:
    """The data's precision over the prior's is 1 / (1 / (ratio * raise²) + levelling).

    Returns those two numbers for each group. The ratio is 0 where the scale does not matter.
    """
    ladder = []
    for rung in _RUNGS:
        raised = z.copy()
        raised[scales] += rung
        ladder.append(_precisions(density, raised, level))
    gains = np.array(ladder) / ladder[0] - 1
    levelling = np.where(gains[-1] > 10 * gains[-2], 0, 1 / gains[-1])
    rung = np.abs(np.log(gains.clip(1e-9) * (1 + 10 * levelling))).argmin(0)  # where it sets in
    ratio = np.exp(-2 * _RUNGS[rung]) / (1 / gains[rung, np.arange(len(level))] - levelling)
    return np.where((gains[-1] > 1) & (ladder[0] > 0) & np.isfinite(ratio), ratio, 0), levelling


def _precisions(density: Density, z: Array, level: Indices) -> Array:
    """Of each group, given all else. Groups far apart in a large level seldom interact."""
    batches = 1 + np.arange(len(level)) % _BATCHES
    rows = np.tile(z, (1 + min(len(level), _BATCHES), 1))
    rows[batches, level] += _NUDGE
    slopes = density(rows)[1]
    return (slopes[0, level] - slopes[batches, level]) / _NUDGE
