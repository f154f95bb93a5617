"""Coordinates in which a hierarchy's groups are as well determined at any scale.

A group's non-centred coordinate has the precision 1 + (scale / standard error)². As the scale
grows, the density's peak runs off along a thin curved ridge, far from its mass. Multiplied by the
root of that precision, the coordinate is centred under a large scale and non-centred under a small
one. Peaks are then quick to climb, and Laplace's method holds at them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeskit.inference.locating import group_scales
from bayeskit.inference.modes.climbing import Density
from bayeskit.inference.target import Target
from bayeskit.numerics import Array, Indices, quietly

_MOST_SCALES = 25
_NUDGE = 1e-6  # of a group's coordinate
_RAISE = 7.0  # of a scale's log: so far that one whose effect levels off, as under a slab, shows it
_FELT = 1e-3  # the data's share of a precision, below which a group is left non-centred


@dataclass(frozen=True, eq=False)
class PartialCentring:
    """``w`` is a row of these coordinates, or an array of rows, and ``z`` of the target's."""

    scales: Indices  # the columns of their logs
    governs: Array  # a row for each scale, with 1 in the columns of its groups
    log_ratios: Array  # of (scale / standard error)² where each scale is 1; -inf if not a group

    @staticmethod
    @quietly
    def of(target: Target, typical: Array) -> PartialCentring:
        """From how each group's precision changes with each scale, at a typical ``z``."""
        scales = group_scales(target)
        scales = scales[: len(scales) * (len(scales) <= _MOST_SCALES)]
        governs, log_ratios = np.zeros((len(scales), target.size)), np.full(target.size, -np.inf)
        levels = [target.slices[name] for name in target.group_level if len(scales)]
        rows = np.tile(typical, (1 + len(scales), 1))
        for level in levels:
            rows[:, level] = 0  # where a scale moves nothing but its groups' precision
        rows[1 + np.arange(len(scales)), scales] += _RAISE
        for level in levels:
            before, *after = _precisions(target.density(), rows, level)
            from_data = (after - before) / np.expm1(2 * _RAISE)
            most = from_data.max(0)
            felt = (most > _FELT * before) & (before > 0)
            governs[:, level] = felt & (from_data > most / 2)
            ratios = most / np.fmax(before - most, 1)
            log_ratios[level] = np.where(felt, np.log(ratios), -np.inf)
        log_ratios[scales] = -np.inf
        return PartialCentring(scales, governs, log_ratios - 2 * typical[scales] @ governs)

    def except_for(self, column: int) -> PartialCentring:
        kept = np.arange(len(self.log_ratios)) != column
        return replace(self, log_ratios=np.where(kept, self.log_ratios, -np.inf))

    def factors(self, w: Array) -> Array:
        """``z`` over ``w``. It reads only the scales, which the two share."""
        return 1 / np.sqrt(1 + np.exp(self.log_ratios + 2 * w[..., self.scales] @ self.governs))

    def density(self, in_z: Density) -> Density:
        """The same distribution's, in ``w``."""

        def in_w(w: Array) -> tuple[Any, Array]:
            factors = self.factors(w)
            height, slope = in_z(z := w * factors)
            through_factors = ((slope * z + 1) * (1 - factors**2)) @ self.governs.T
            slope *= factors
            slope[..., self.scales] -= through_factors
            return height + np.log(factors).sum(-1), slope

        return in_w if np.isfinite(self.log_ratios).any() else in_z


def _precisions(density: Density, rows: Array, level: slice) -> Array:
    """Of each group in a level, at each row. The groups seldom interact, so all move at once."""
    nudges = np.zeros(rows.shape[1])
    nudges[level] = _NUDGE * np.random.default_rng(0).choice([-1, 1], len(nudges[level]))
    return (density(rows)[1] - density(rows + nudges)[1])[:, level] / nudges[level]
