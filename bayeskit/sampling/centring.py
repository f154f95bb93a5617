"""Centre a hierarchy partly, by measuring how its groups' precision depends on scale.

A group's non-centred coordinate has the precision 1 + (scale / standard error)². So as the scale
grows, the density narrows to a curved ridge, which is slow to sample and slow to climb.

`PartialCentring`, fitted before sampling, multiplies the coordinate by the root of that precision.
It is then centred under a large scale and non-centred under a small one. Under a slab, as in a
regularised horseshoe, the precision levels off.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from bayeskit.numerics import Array, Density, Indices, curvature, quietly
from bayeskit.sampling.preconditioner import Preconditioner
from bayeskit.sampling.target import Target

_LOG_SCALE_OFFSETS = np.arange(-12.0, 10, 3)  # at which the groups' precisions are measured
_NUDGE = 1e-6  # the finite-difference step in a group's coordinate
_MOST_ELEMENTS = 25  # of an array of scales, unless it has one for each group
_CONFOUNDED = 8.0  # a group's precision from the data with the others held, over with them free


class _PrecisionCurve(NamedTuple):
    """A group's precision over its prior's, as 1 + 1 / (1 / (ratio * scale²) + levelling)."""

    ratio: Array  # 0 where the scale does not matter
    levelling: Array


@dataclass(frozen=True, eq=False)
class PartialCentring:
    """A rescaling of each group's coordinate that keeps its precision the same at any scale.

    Each array has an entry for each of a target's coordinates.
    """

    scales: Indices  # two rows: the columns of the factors of a group's scale, or -1 for none
    log_ratios: Array
    levellings: Array
    confounded: bool  # whether groups can stand in for others, as in a nested design

    @staticmethod
    @quietly
    def of(target: Target, typical: Array) -> PartialCentring:
        """Measure how each group's precision changes with each scale, near a typical point."""
        scales, (log_ratios, levellings) = np.full((2, target.size), -1), np.zeros((2, target.size))
        density, z, confounded = target.density(), typical.copy(), False
        levels = [level for level in target.levels if not np.isin(level, target.group_scales).any()]
        all_groups = np.concatenate([np.empty(0, int), *levels])
        z[all_groups] = 0  # where a scale changes nothing but its groups' precision

        @cache  # levels share their candidates
        def precisions_along(*columns: int) -> Array:
            return _precisions_by_scale(density, z, all_groups, np.array(columns))

        for level in filter(len, levels):  # a meta-analysis may have left out every study
            for candidate in _candidate_scales(target, len(level)):
                precisions = precisions_along(*np.unique(candidate))
                held, free = map(_fit_precision_curve, precisions[..., np.isin(all_groups, level)])
                first = (free.ratio > 0) & (scales[0, level] < 0)
                second = (free.ratio > 0) & ~first & (scales[1, level] < 0)
                log_ratios[level[first]] = np.log(free.ratio[first])
                levellings[level[first]] = free.levelling[first]
                for row, governed in enumerate((first, second)):
                    scales[row, level[governed]] = candidate[governed]
                    log_ratios[level[governed]] -= 2 * z[candidate[governed]]
                confounded |= bool(np.mean(held.ratio > _CONFOUNDED * free.ratio) > 0.25)
        return PartialCentring(scales, log_ratios, levellings, confounded)

    @property
    def groups(self) -> Indices:
        """The columns that are partly centred."""
        return np.flatnonzero(self.scales[0] >= 0)

    def except_for(self, column: int) -> PartialCentring:
        scales = self.scales.copy()
        scales[:, column] = -1
        return replace(self, scales=scales)

    def after(self, preconditioner: Preconditioner) -> Preconditioner:
        """Return a preconditioner that applies the given one and then undoes this centring."""
        return preconditioner.with_centring(
            np.vstack([self.scales, self.log_ratios, self.levellings])
        )

    @cached_property
    def preconditioner(self) -> Preconditioner:
        return self.after(Preconditioner.identity(len(self.log_ratios)))

    def factors(self, z: Array) -> Array:
        """Return what each of the target's coordinates is multiplied by, at the scales in ``z``."""
        ones, factors = z.copy(), np.ones(len(z))
        ones[self.groups] = 1
        factors[self.groups] = 1 / self.preconditioner.place(ones)[self.groups]
        return factors


def _candidate_scales(target: Target, groups: int) -> Iterator[Indices]:
    """Yield each possible column of a scale for every group: one shared, or one for each."""
    for name, place in target.slices.items():
        if target.model.variable(name).group_scale:
            columns = np.arange(place.start, place.stop)
            if len(columns) == groups:
                yield columns
            elif len(columns) <= _MOST_ELEMENTS:
                yield from (np.full(groups, column) for column in columns)


def _precisions_by_scale(density: Density, z: Array, groups: Indices, scales: Indices) -> Array:
    """Return both kinds of `_precisions`, each with a row for each offset of the log scales."""
    raised = np.tile(z, (len(_LOG_SCALE_OFFSETS), 1))
    raised[:, scales] += _LOG_SCALE_OFFSETS[:, None]
    return np.stack([_precisions(density, row, groups) for row in raised], axis=1)


def _fit_precision_curve(precisions: Array) -> _PrecisionCurve:
    """Fit the curve at the scale where the data begin to matter. The typical scale is its unit."""
    gains = precisions / precisions[0] - 1
    levelling = np.where(gains[-1] > 10 * gains[-2], 0, 1 / gains[-1])
    row = np.abs(np.log(gains.clip(1e-9) * (1 + 10 * levelling))).argmin(0)
    ratio = np.exp(-2 * _LOG_SCALE_OFFSETS[row]) / (1 / gains[row, np.arange(len(row))] - levelling)
    grows = (gains[-1] > 1) & (precisions[0] > 0) & np.isfinite(ratio)
    return _PrecisionCurve(np.where(grows, ratio, 0), levelling)


def _precisions(density: Density, z: Array, groups: Indices) -> tuple[Array, Array]:
    """Return each group's conditional precision, given the other groups, and its marginal one.

    In a large model the groups are taken not to interact, so the two are the same.
    """
    steps = np.where(np.isin(np.arange(len(z)), groups), _NUDGE, 0.0)
    bends = curvature(density, z, steps) / _NUDGE**2
    held = bends.diagonal() if bends.ndim == 2 else bends
    if bends.ndim == 1 or not np.isfinite(bends).all():
        return held, held
    values, vectors = np.linalg.eigh(bends)
    return held, 1 / (vectors**2 @ (1 / np.abs(values)))
