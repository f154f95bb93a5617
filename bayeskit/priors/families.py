"""The Beta, gamma and uniform families."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayeskit.errors import InputError
from bayeskit.numerics import POSITIVE, REAL, UNIT, Array, Interval, Numeric
from bayeskit.numerics.point import Point
from bayeskit.priors.base import Given, Prior
from bayeskit.priors.family import LOCATION, RATE, SCALE, SHAPE, Family, Parameter, times

_LOG_HUGE = 690.0


@dataclass(frozen=True, repr=False)
class Beta(Family, public=True):
    """Beta prior on a rate, worth ``alpha`` successes and ``beta`` failures.

    Examples
    --------
    >>> round(bk.Beta(21, 10).mode(), 5)
    0.68966
    """

    alpha: Parameter
    beta: Parameter
    range, roles = UNIT, (SHAPE, SHAPE)

    log_density_of = staticmethod(
        lambda at, a, b: (a - 1) * at.log + (b - 1) * at.log1m - special.betaln(a, b)
    )
    tail_of = staticmethod(
        lambda x, upper, a, b: (special.betaincc if upper else special.betainc)(a, b, x)
    )
    quantile_of = staticmethod(
        lambda q, upper, a, b: (special.betainccinv if upper else special.betaincinv)(a, b, q)
    )
    mean_of = staticmethod(lambda a, b: a / (a + b))
    sd_of = staticmethod(lambda a, b: np.sqrt(a * b / (a + b + 1)) / (a + b))
    orders_of = staticmethod(lambda a, b: (a, b))

    @staticmethod
    def mode_of(a: Numeric, b: Numeric) -> Numeric:
        side = np.where((a < 1) == (b < 1), np.nan, np.sign(a - b) * np.inf)
        return np.where((a >= 1) & (b >= 1), (a - 1) / (a + b - 2), side)

    def location_and_scale(self, given: Given) -> tuple[Numeric, Numeric] | None:
        return None if self.hyperpriors else self._logit_mean_and_sd

    @cached_property
    def _logit_mean_and_sd(self) -> tuple[float, float]:
        mean = special.digamma(self.alpha) - special.digamma(self.beta)
        return float(mean), float(special.zeta(2, [self.alpha, self.beta]).sum() ** 0.5)

    def _widened(self, factor: float) -> Prior:
        from scipy.optimize import brentq

        if self.hyperpriors:
            return Beta(times(self.alpha, factor**-2), times(self.beta, factor**-2))
        mean, sd = self._logit_mean_and_sd
        gap, variance = abs(mean), (factor * sd) ** 2

        def shapes(log_small: float) -> Array:
            target = min(special.digamma(np.exp(log_small)) + gap, _LOG_HUGE)
            log_large = brentq(lambda v: special.digamma(np.exp(v)) - target, -700, 700)
            return np.exp([log_small, log_large])

        # The smaller shape sets the variance: trigamma(a) is near the larger of 1/a and 1/a².
        guess = math.log(max(1 / variance, variance**-0.5))
        root = brentq(
            lambda v: special.polygamma(1, shapes(v)).sum() - variance, guess - 1, guess + 2
        )
        small, large = shapes(root)
        if math.log(large) > _LOG_HUGE - 1:
            raise OverflowError
        return Beta(small, large) if self.alpha <= self.beta else Beta(large, small)


def _gamma_tail(x: Numeric, upper: bool, shape: Numeric) -> Numeric:
    return (special.gammaincc if upper else special.gammainc)(shape, x)


def _gamma_quantile(q: Numeric, upper: bool, shape: Numeric) -> Numeric:
    return (special.gammainccinv if upper else special.gammaincinv)(shape, q)


@dataclass(frozen=True, repr=False)
class Gamma(Family, public=True):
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

    def _widened(self, factor: float) -> Prior:
        return Gamma(times(self.alpha, factor**-2), times(self.beta, factor**-2))


@dataclass(frozen=True, repr=False)
class InverseGamma(Family, public=True):
    """Prior whose reciprocal is Gamma(alpha, beta)."""

    alpha: Parameter
    beta: Parameter = 1.0
    range, roles = POSITIVE, (SHAPE, SCALE)

    @staticmethod
    def log_density_of(at: Point, a: Numeric, b: Numeric) -> Numeric:
        return -(a + 1) * at.log - b * np.exp(-at.log) + (a * np.log(b) - special.gammaln(a))

    tail_of = staticmethod(lambda x, upper, a, b: _gamma_tail(b / x, not upper, a))
    quantile_of = staticmethod(lambda q, upper, a, b: b / _gamma_quantile(q, not upper, a))
    mean_of = staticmethod(lambda a, b: np.where(a > 1, b / (a - 1), np.nan))
    sd_of = staticmethod(lambda a, b: b / (a - 1) / np.sqrt(a - 2))
    mode_of = staticmethod(lambda a, b: b / (a + 1))
    orders_of = staticmethod(lambda a, b: (np.inf, a))

    def _widened(self, factor: float) -> Prior:
        if self.hyperpriors or self.alpha <= 2:  # no sd to multiply: widen the reciprocal
            return InverseGamma(times(self.alpha, factor**-2), times(self.beta, factor**-2))
        alpha = 2 + (self.alpha - 2) / factor**2
        return InverseGamma(alpha, self.mean() * (alpha - 1))


@dataclass(frozen=True, repr=False)
class Exponential(Family, public=True):
    """Exponential prior with rate ``lam``."""

    lam: Parameter = 1.0
    range, roles = POSITIVE, (RATE,)

    log_density_of = staticmethod(lambda at, lam: np.log(lam) - lam * at.x)
    tail_of = staticmethod(lambda x, upper, lam: _gamma_tail(lam * x, upper, 1))
    quantile_of = staticmethod(lambda q, upper, lam: _gamma_quantile(q, upper, 1) / lam)
    mean_of = sd_of = staticmethod(lambda lam: 1 / lam)
    mode_of = staticmethod(lambda lam: 0 * lam)
    orders_of = staticmethod(lambda lam: (1.0, np.inf))

    def _widened(self, factor: float) -> Prior:
        return self.stretched(factor)


@dataclass(frozen=True, repr=False)
class Uniform(Family, public=True):
    """Uniform prior between two bounds."""

    lower: Parameter = 0.0
    upper: Parameter = 1.0
    range, roles = REAL, (LOCATION, LOCATION)

    def __post_init__(self) -> None:
        super().__post_init__()
        below, above = map(_extent, (self.lower, self.upper))
        if below[1] > above[0] or below == above or np.isinf(above[0] - below[1]):
            raise InputError(f"{self} needs its lower bound below its upper bound.")

    @property
    def support(self) -> Interval:
        return _extent(self.lower)[0], _extent(self.upper)[1]

    def bounds(self, given: Given) -> tuple[Numeric, Numeric]:
        lower, upper = self.values(given)
        return lower, upper

    def log_density(self, at: Point, given: Given | None = None) -> Numeric:
        if given or not self.hyperpriors:  # within the support by contract
            lower, upper = self.values(given)
            return -np.log(upper - lower)
        return super().log_density(at)

    log_density_of = staticmethod(lambda at, a, b: np.log(((a <= at.x) & (at.x <= b)) / (b - a)))
    tail_of = staticmethod(
        lambda x, upper, a, b: np.clip((b - x if upper else x - a) / (b - a), 0, 1)
    )
    quantile_of = staticmethod(lambda q, upper, a, b: b - q * (b - a) if upper else a + q * (b - a))
    mean_of = staticmethod(lambda a, b: (a + b) / 2)
    sd_of = staticmethod(lambda a, b: (b - a) / np.sqrt(12))
    mode_of = staticmethod(lambda a, b: a * np.nan)

    def orders_of(self, *values: Any) -> Interval:
        lower, upper = self.support
        return np.inf if np.isinf(lower) else 1.0, np.inf if np.isinf(upper) else 1.0

    def _widened(self, factor: float) -> Prior:
        if self.hyperpriors or self.lower == 0:
            return self.stretched(factor)
        reach = factor * (self.upper - self.lower) / 2
        return Uniform(self.mean() - reach, self.mean() + reach)


@dataclass(frozen=True, repr=False)
class Arcsine(Family, public=True):
    """Jeffreys' prior on a rate seen through a test with these false and true positive rates.

    The chance of a positive, ``false + (true - false) * rate``, follows Beta(1/2, 1/2) cut to
    the values that it can take.
    """

    false: Parameter
    true: Parameter
    range, roles = UNIT, (LOCATION, LOCATION)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hyperpriors or not 0 <= self.false < self.true <= 1:
            raise InputError(f"{self} needs two numbers with 0 <= false < true <= 1.")

    def gloss(self, name: str) -> str:
        return f"Jeffreys' prior for {name} seen through this imperfect test"

    def _angle(self, rate: Numeric) -> Numeric:
        return np.arcsin(np.sqrt(self.false + (self.true - self.false) * rate))

    def log_density_of(self, at: Point, false: float, true: float) -> Numeric:
        log_chances = log_chances_of_result(at, Point.at(true), Point.at(1 - false))
        arc = self._angle(1) - self._angle(0)
        return np.log((true - false) / 2 / arc) - sum(log_chances) / 2

    def tail_of(self, x: Numeric, upper: bool, *_: float) -> Numeric:
        return np.abs(self._angle(x) - self._angle(int(upper))) / (self._angle(1) - self._angle(0))

    def quantile_of(self, q: Numeric, upper: bool, false: float, true: float) -> Numeric:
        angle = self._angle(int(upper)) * (1 - q) + self._angle(int(not upper)) * q
        return np.clip((np.sin(angle) ** 2 - false) / (true - false), 0, 1)

    def mean_of(self, *_: float) -> float:
        return self.panels.expect(lambda x: x)

    def sd_of(self, *_: float) -> float:
        mean = self.mean_of()
        return np.sqrt(self.panels.expect(lambda x: (x - mean) ** 2))

    mode_of = staticmethod(lambda false, true: np.inf * (false + true - 1))
    orders_of = staticmethod(lambda false, true: (1.0 if false else 0.5, 1.0 if true < 1 else 0.5))

    def _widened(self, factor: float) -> Prior:
        return Beta(0.5, 0.5).widen(factor)

    def stretched(self, factor: float) -> Prior:
        return Prior.stretched(self, factor)

    def to_pymc(self, pm: Any, given: Given) -> Any:
        raise NotImplementedError


def log_chances_of_result(
    rate: Point, sensitivity: Point, specificity: Point
) -> tuple[Numeric, Numeric]:
    """Log chances of a positive and of a negative result from an imperfect test."""
    return (
        np.logaddexp(rate.log + sensitivity.log, rate.log1m + specificity.log1m),
        np.logaddexp(rate.log + sensitivity.log1m, rate.log1m + specificity.log),
    )


def _extent(value: Prior | float) -> Interval:
    return value.support if isinstance(value, Prior) else (value, value)
