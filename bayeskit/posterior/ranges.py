"""Ranges of values that may or may not include their ends."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeskit.numerics import Array, Interval


class Range(NamedTuple):
    lower: float
    upper: float
    with_lower: bool = False
    with_upper: bool = False

    def contains(self, values: Array) -> NDArray[np.bool_]:
        above = values >= self.lower if self.with_lower else values > self.lower
        below = values <= self.upper if self.with_upper else values < self.upper
        return above & below

    def splits(self, support: Interval) -> bool:
        """Whether a continuous quantity can lie both inside and outside."""
        overlap = max(self.lower, support[0]), min(self.upper, support[1])
        return overlap[0] < overlap[1] and overlap != tuple(support)

    @property
    def complement(self) -> list[Range]:
        below = Range(-math.inf, self.lower, with_upper=not self.with_lower)
        above = Range(self.upper, math.inf, with_lower=not self.with_upper)
        return [side for side in (below, above) if side.lower < side.upper]
