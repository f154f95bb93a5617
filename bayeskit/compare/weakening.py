"""The search for a prior so wide that the likelihood dominates it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayeskit.compare.candidates import Options
from bayeskit.fitting import Fit
from bayeskit.model.expanded import unexpanded
from bayeskit.model.protocols import Grouped

_CONFINING = 3  # a prior confines the posterior if its scale is under this many times its reach
_CONFINED_MEDIAN = 0.6  # in scales of a half-normal prior, whose median is 0.67
_STEPS: tuple[int, ...] = (30,) * 3
_STEPS_FOR_FEW_GROUPS: tuple[int, ...] = (4,) * 5  # any excess width passes into the result


@dataclass(frozen=True, eq=False)
class Width:
    """The scale of one unknown's weakened prior, which is a normal or a half-normal at 0."""

    baseline: Options
    scale: float
    is_claimed: bool = False  # whether the claim is about this very unknown
    round: int = 0
    is_capped: bool = False  # whether widening has stopped, as the likelihood never dominates

    def after(self, fit: Fit | None) -> Width:
        """Return the next width to try, given the fit under this one; itself if this one will do.

        ``fit`` is None if no fit could be made.
        """
        if self.is_capped:
            return self
        if fit is None:  # at the first width there is nothing to fall back on, so it is reported
            return self._capped() if self.round else self
        baseline, points = self.baseline, Options(fit, self.baseline.name).posterior
        low, _, median, _, high = np.abs(points)
        if baseline.has_few_groups:
            has_scale = isinstance(unexpanded(fit.model.likelihood), Grouped)
            confined, steps = (
                (median > _CONFINED_MEDIAN * self.scale) & (not has_scale),
                _STEPS_FOR_FEW_GROUPS,
            )
        else:
            confined, steps = _CONFINING * np.maximum(low, high) > self.scale, _STEPS
        if not confined.any():
            return self
        # Where the likelihood levels off, the posterior is the half of the prior beyond its edge.
        edge, far = np.minimum(low, high), np.maximum(low, high)
        is_half = (points[0] * points[-1] > 0) & (4 * edge < self.scale) & (median < self.scale)
        is_half &= far > self.scale
        if baseline.limits[0] < 0 and is_half[confined].all():
            scale = max(baseline.reach, 2 * baseline.width, 2 * float(edge.max()))
            return replace(self, scale=scale, is_capped=True)
        if self.round < len(steps):
            scale = steps[self.round] * self.scale
            if baseline.has_few_groups and low.min() > self.scale / 10:  # the data show its size
                scale = 3 * float(median.max())
            return replace(self, scale=scale, round=self.round + 1)
        return self._capped()

    def _capped(self) -> Width:
        """Return about twice the baseline's width, or more if the claim is about this unknown."""
        baseline = self.baseline
        scale = max(baseline.reach, 2 * baseline.width)
        return replace(
            self, scale=baseline.first_width if self.is_claimed else scale, is_capped=True
        )
