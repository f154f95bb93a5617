"""The gamma family, its reciprocal, and the exponential with its powers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayeskit.numerics import POSITIVE, Array, Floats
from bayeskit.numerics.point import Point
from bayeskit.priors.base import Prior, named
from bayeskit.priors.family import NO_MOMENTS, RATE, SCALE, SHAPE, Family, Parameter, times


def _gamma_tail(x: Array, upper: bool, shape: Floats) -> Array:
    return (special.gammaincc if upper else special.gammainc)(shape, x)


def _gamma_quantile(q: Array, upper: bool, shape: Floats) -> Array:
    return (special.gammainccinv if upper else special.gammaincinv)(shape, q)


def _exponential_tail(x: Array, upper: bool) -> Array:
    return np.exp(-x) if upper else -np.expm1(-x)


def _exponential_quantile(q: Array, upper: bool) -> Array:
    return -np.log(q) if upper else -np.log1p(-q)


@named
@dataclass(frozen=True, repr=False)
class Gamma(Family):
    """Gamma prior with shape ``alpha`` and rate ``beta``."""

    alpha: Parameter
    beta: Parameter
    range, roles = POSITIVE, (SHAPE, RATE)

    log_density_of = staticmethod(
        lambda at, a, b: (a - 1) * at.log - b * at.x + (a * np.log(b) - special.gammaln(a))
    )
    tail_of = staticmethod(lambda x, upper, a, b: _gamma_tail(b * x, upper, a))
    quantile_of = staticmethod(lambda q, upper, a, b: _gamma_quantile(q, upper, a) / b)
    mean_of = staticmethod(lambda a, b: a / b)
    sd_of = staticmethod(lambda a, b: np.sqrt(a) / b)
    mode_of = staticmethod(lambda a, b: (a - 1) / b)
    orders_of = staticmethod(lambda a, b: (a, np.inf))

    def order(self, end: float) -> float:
        if end == np.inf and isinstance(self.alpha, Prior):  # the value grows with this shape
            return min(super().order(end), self.alpha.moments)
        return super().order(end)

    def widened(self, factor: float) -> Prior:
        return Gamma(times(self.alpha, factor**-2), times(self.beta, factor**-2))


@named
@dataclass(frozen=True, repr=False)
class InverseGamma(Family):
    """Prior whose reciprocal is Gamma(alpha, beta)."""

    alpha: Parameter
    beta: Parameter = 1.0
    range, roles = POSITIVE, (SHAPE, SCALE)

    @staticmethod
    def log_density_of(at: Point, a: Floats, b: Floats) -> Array:
        return -(a + 1) * at.log - b * np.exp(-at.log) + (a * np.log(b) - special.gammaln(a))

    tail_of = staticmethod(lambda x, upper, a, b: _gamma_tail(b / x, not upper, a))
    quantile_of = staticmethod(lambda q, upper, a, b: b / _gamma_quantile(q, not upper, a))
    mean_of = staticmethod(lambda a, b: np.where(a > 1, b / (a - 1), np.nan))
    sd_of = staticmethod(lambda a, b: b / (a - 1) / np.sqrt(a - 2))
    mode_of = staticmethod(lambda a, b: b / (a + 1))
    orders_of = staticmethod(lambda a, b: (np.inf, a))

    def widened(self, factor: float) -> Prior:
        if self.hyperpriors or self.alpha <= 2:  # no sd to multiply: widen the reciprocal
            return InverseGamma(times(self.alpha, factor**-2), times(self.beta, factor**-2))
        alpha = 2 + (self.alpha - 2) / factor**2
        return InverseGamma(alpha, self.mean() * (alpha - 1))


@named
@dataclass(frozen=True, repr=False)
class Exponential(Family):
    """Exponential prior with rate ``lam``."""

    lam: Parameter = 1.0
    range, roles = POSITIVE, (RATE,)

    log_density_of = staticmethod(lambda at, lam: np.log(lam) - lam * at.x)
    tail_of = staticmethod(lambda x, upper, lam: _exponential_tail(lam * x, upper))
    quantile_of = staticmethod(lambda q, upper, lam: _exponential_quantile(q, upper) / lam)
    mean_of = sd_of = staticmethod(lambda lam: 1 / lam)
    mode_of = staticmethod(lambda lam: 0 * lam)
    orders_of = staticmethod(lambda lam: (1.0, np.inf))


@named
@dataclass(frozen=True, repr=False)
class Weibull(Family):
    """Weibull prior with shape ``alpha`` and scale ``beta``."""

    alpha: Parameter
    beta: Parameter
    range, roles = POSITIVE, (SHAPE, SCALE)

    @staticmethod
    def log_density_of(at: Point, a: Floats, b: Floats) -> Array:
        log_ratio = at.log - np.log(b)
        return np.log(a / b) + (a - 1) * log_ratio - np.exp(a * log_ratio)

    tail_of = staticmethod(lambda x, upper, a, b: _exponential_tail((x / b) ** a, upper))
    quantile_of = staticmethod(
        lambda q, upper, a, b: b * _exponential_quantile(q, upper) ** (1 / a)
    )
    mean_of = staticmethod(lambda a, b: b * special.gamma(1 + 1 / a))
    sd_of = staticmethod(
        lambda a, b: b * np.sqrt(special.gamma(1 + 2 / a) - special.gamma(1 + 1 / a) ** 2)
    )
    mode_of = staticmethod(lambda a, b: b * np.maximum(1 - 1 / a, 0) ** (1 / a))
    orders_of = staticmethod(lambda a, b: (a, np.inf))

    def order(self, end: float) -> float:
        if end == np.inf and isinstance(self.alpha, Prior) and not self.alpha.support[0]:
            return NO_MOMENTS  # the mean grows as (1 / alpha)!
        return super().order(end)

    def widened(self, factor: float) -> Prior:
        return Weibull(times(self.alpha, 1 / factor), self.beta)
