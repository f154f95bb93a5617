"""Chebyshev interpolation of a function that is costly, and smooth but for a few places."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.polynomial import chebyshev

from bayeskit.numerics.arrays import Array, Interval, quietly

_NODES = -np.cos(np.linspace(0, np.pi, 17))
_FEW = 40  # whole numbers that are not worth interpolating
_NOISY = 3000  # in tolerances; a smaller error that halving does not reduce is taken for noise
_DEEPEST = 40  # halvings of a continuous range


def chebyshev_series(x: Array, values: Array, low: float, high: float) -> Array:
    """Return the series on (low, high) that passes through each column of ``values`` at ``x``."""
    basis = chebyshev.chebvander(2 * (x - low) / (high - low) - 1, len(x) - 1)
    series = np.linalg.solve(basis, values - values[0])  # a large constant would cost digits
    series[0] += values[0]
    return np.asarray(series, float)


@dataclass(frozen=True, eq=False)
class Interpolant:
    """Chebyshev series on panels that are halved until they fit, made only where they are used.

    ``function`` gives its values at an array, and the error that can be tolerated in each.
    """

    function: Callable[[Array], tuple[Array, Array]]
    edges: Array  # ascending; beyond them, the function is called directly
    whole: bool  # whether the function takes only whole numbers
    _fits: dict[Interval, tuple[Array, float]] = field(default_factory=dict)

    @quietly
    def __call__(self, x: Array) -> Array:
        x = np.asarray(x, float)
        values, panels = np.empty(x.shape), np.searchsorted(self.edges[1:-1], x)
        beyond = (x < self.edges[0]) | (x > self.edges[-1])
        for panel in np.unique(panels[~beyond]):
            on_panel = ~beyond & (panels == panel)
            values[on_panel] = self._within(x[on_panel], *self.edges[panel : panel + 2])
        if beyond.any():
            values[beyond] = self._directly(x[beyond])
        return values

    def _directly(self, x: Array) -> Array:
        distinct, index = np.unique(x, return_inverse=True)
        return self.function(distinct)[0][index]

    def _within(
        self, x: Array, low: float, high: float, before: float = np.inf, depth: int = 0
    ) -> Array:
        if self.whole and high - low <= _FEW:
            return self._directly(x)
        series, error = self._fit(low, high)
        stuck = 0.7 * before < error < _NOISY
        narrow = depth >= _DEEPEST or high - low < 1000 * np.spacing(max(-low, high))
        if not error > 1 or stuck or (narrow and not self.whole):
            return np.asarray(chebyshev.chebval(2 * (x - low) / (high - low) - 1, series), float)
        middle = np.floor((low + high) / 2) if self.whole else (low + high) / 2
        values = np.empty(len(x))
        for in_half, start, end in ((x <= middle, low, middle), (x > middle, middle, high)):
            if in_half.any():
                values[in_half] = self._within(x[in_half], start, end, error, depth + 1)
        return values

    def _fit(self, low: float, high: float) -> tuple[Array, float]:
        """Return the Chebyshev series on a panel, and its error as a multiple of the tolerance."""
        if (low, high) not in self._fits:
            x = low + (high - low) * (1 + _NODES) / 2
            x = np.unique(np.round(x) if self.whole else x)
            values, tolerances = self.function(x)
            series = chebyshev_series(x, values, low, high)
            rounding = 16 * np.spacing(np.abs(values).max())
            error = np.abs(series[-3:]).max() / (tolerances.min() + rounding)
            if 0 < np.isfinite(values).sum() < len(values):
                error = np.inf
            self._fits[low, high] = series, float(error)
        return self._fits[low, high]
