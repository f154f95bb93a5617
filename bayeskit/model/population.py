"""How a new group's effect scatters around an unknown centre."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit, gammaln, log_expit

from bayeskit.numerics import LOG_SQRT_2PI, REAL, Array, Interval, PrecisePoint


@dataclass(frozen=True)
class Population:
    """A normal distribution on the unconstrained scale of ``support``.

    ``centre`` and ``spread`` name its parameters. The methods take the centre on the unconstrained
    scale, and a value as its offset from that centre.
    """

    centre: str
    spread: str
    support: Interval = REAL
    outline: ClassVar[Array] = np.array([-9.0, 0.0, 9.0])  # quadrature edges, in widths

    def scale(self, spread: PrecisePoint) -> Array:
        return spread.x

    def width(self, centre: Array, scale: Array) -> Array:
        """Return the distance over which the density changes, for spacing quadrature nodes."""
        return scale

    def log_density(self, offset: Array, centre: Array, scale: Array) -> Array:
        return -np.square(offset / scale) / 2 - (np.log(scale) + LOG_SQRT_2PI)


class BetaPopulation(Population):
    """A beta distribution whose spread parameter is the concentration, alpha + beta."""

    def scale(self, spread: PrecisePoint) -> Array:
        return np.exp(-spread.log / 2)

    def width(self, centre: Array, scale: Array) -> Array:
        return 1 / np.sqrt(expit(centre) * expit(-centre) / np.square(scale) + 1)

    def log_density(self, offset: Array, centre: Array, scale: Array) -> Array:
        """Return the log density via the KL divergence, which is accurate even for huge shapes."""
        offset, log_size = np.where(centre > 0, -1, 1) * offset, -2 * np.log(scale)
        logs = log_expit(-np.abs(centre)), log_expit(np.abs(centre))
        rare, held = np.exp(logs[0]), np.minimum(offset, 600)
        divergence = np.log1p(rare * np.expm1(held)) + (offset - held) - rare * offset
        shapes = sum(log / 2 - _stirling_error(log + log_size) for log in logs)
        log_peak = shapes + log_size / 2 + _stirling_error(log_size) - LOG_SQRT_2PI
        return log_peak - np.exp(log_size) * divergence


def _stirling_error(log_x: Array) -> Array:
    """Return log Γ(x) minus Stirling's approximation to it."""
    x = np.exp(log_x)
    return np.where(x > 1e3, 1 / (12 * x), gammaln(x + 1) - (x + 0.5) * log_x + x - LOG_SQRT_2PI)
