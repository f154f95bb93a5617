"""The beta and gamma families and their relatives: uniform, arcsine, exponential and Weibull."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayeskit.errors import InputError
from bayeskit.numerics import POSITIVE, REAL, UNIT, Array, Floats, Interval, PrecisePoint
from bayeskit.priors.base import Hyperparameters, Prior, named, support_of
from bayeskit.priors.family import (
    LOCATION,
    NO_MOMENTS,
    RATE,
    SCALE,
    SHAPE,
    Family,
    Parameter,
    times,
)

_LOG_HUGE = 690.0


@named
@dataclass(frozen=True, repr=False)
class Beta(Family):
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
    def mode_of(a: Floats, b: Floats) -> Array:
        side = np.where((a < 1) == (b < 1), np.nan, np.sign(a - b) * np.inf)
        return np.where((a >= 1) & (b >= 1), (a - 1) / (a + b - 2), side)

    def widened(self, factor: float) -> Prior:
        from scipy.optimize import brentq

        if self.hyperpriors:
            return Beta(times(self.alpha, factor**-2), times(self.beta, factor**-2))
        mean = special.digamma(self.alpha) - special.digamma(self.beta)  # of the logit
        sd = math.sqrt(special.zeta(2, [self.alpha, self.beta]).sum())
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


@named
@dataclass(frozen=True, repr=False)
class StretchedBeta(Family):
    """Prior on a correlation: Beta(alpha, beta), stretched to run from -1 to 1.

    The prior of width kappa in Ly and others (2016) has both shapes equal to 1 / kappa.
    """

    alpha: Parameter
    beta: Parameter
    range, roles, elicitable = (-1.0, 1.0), (SHAPE, SHAPE), False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hyperpriors:
            raise InputError(f"{self} needs two numbers.")

    @staticmethod
    def log_density_of(at: PrecisePoint, a: Floats, b: Floats) -> Array:
        above_minus_one = PrecisePoint.at(-at.x).log1m
        kernel = (a - 1) * above_minus_one + (b - 1) * at.log1m
        return kernel - special.betaln(a, b) - (a + b - 1) * math.log(2)

    @staticmethod
    def tail_of(x: Array, upper: bool, a: Floats, b: Floats) -> Array:
        return special.betainc(b, a, (1 - x) / 2) if upper else special.betainc(a, b, (1 + x) / 2)

    quantile_of = staticmethod(lambda q, upper, a, b: 2 * Beta.quantile_of(q, upper, a, b) - 1)
    mean_of = staticmethod(lambda a, b: (a - b) / (a + b))
    sd_of = staticmethod(lambda a, b: 2 * Beta.sd_of(a, b))
    mode_of = staticmethod(lambda a, b: 2 * Beta.mode_of(a, b) - 1)
    orders_of = staticmethod(lambda a, b: (a, b))

    def widened(self, factor: float) -> Prior:
        wide = Beta(self.alpha, self.beta).widened(factor)
        assert isinstance(wide, Beta)
        return StretchedBeta(wide.alpha, wide.beta)


@named
@dataclass(frozen=True, repr=False)
class Arcsine(Family):
    """Jeffreys' prior on a rate seen through a test with these false and true positive rates.

    The chance of a positive, ``false + (true - false) * rate``, follows Beta(1/2, 1/2) cut to
    the values that it can take.
    """

    false: Parameter
    true: Parameter
    range, roles, elicitable = UNIT, (LOCATION, LOCATION), False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hyperpriors or not 0 <= self.false < self.true <= 1:
            raise InputError(f"{self} needs two numbers with 0 <= false < true <= 1.")

    def explanation(self, name: str) -> str:
        return f"Jeffreys' prior for {name} seen through this imperfect test"

    @staticmethod
    def log_density_of(at: PrecisePoint, false: Floats, true: Floats) -> Array:
        positive, negative = log_chances_of_result(
            at, PrecisePoint.at(true), PrecisePoint.at(1 - false)
        )
        return (
            np.log((true - false) / 2 / (_angle(true) - _angle(false))) - (positive + negative) / 2
        )

    @staticmethod
    def tail_of(x: Array, upper: bool, false: Floats, true: Floats) -> Array:
        angle = _angle(false * (1 - x) + true * x)
        return np.abs(angle - _angle(true if upper else false)) / (_angle(true) - _angle(false))

    @staticmethod
    def quantile_of(q: Array, upper: bool, false: Floats, true: Floats) -> Array:
        start, end = (true, false) if upper else (false, true)
        angle = _angle(start) * (1 - q) + _angle(end) * q
        return np.clip((np.sin(angle) ** 2 - false) / (true - false), 0, 1)

    @cached_property
    def _mean_and_sd(self) -> tuple[float, float]:
        mean = self.panels.expect(lambda x: x)
        return mean, math.sqrt(self.panels.expect(lambda x: (x - mean) ** 2))

    mode_of = staticmethod(lambda false, true: np.inf * (false + true - 1))
    orders_of = staticmethod(lambda false, true: (1.0 if false else 0.5, 1.0 if true < 1 else 0.5))

    def widened(self, factor: float) -> Prior:
        return Beta(0.5, 0.5).widen(factor)


def _angle(chance: Floats) -> Array:
    """The arcsine transform, under which Beta(1/2, 1/2) is uniform."""
    return np.arcsin(np.sqrt(chance))


def log_chances_of_result(
    rate: PrecisePoint, sensitivity: PrecisePoint, specificity: PrecisePoint
) -> tuple[Array, Array]:
    """Log chances of a positive and of a negative result from an imperfect test."""
    return (
        np.logaddexp(rate.log + sensitivity.log, rate.log1m + specificity.log1m),
        np.logaddexp(rate.log + sensitivity.log1m, rate.log1m + specificity.log),
    )


@named
@dataclass(frozen=True, repr=False)
class Uniform(Family):
    """Uniform prior between two bounds."""

    lower: Parameter = 0.0
    upper: Parameter = 1.0
    range, roles = REAL, (LOCATION, LOCATION)

    def __post_init__(self) -> None:
        super().__post_init__()
        below, above = map(support_of, (self.lower, self.upper))
        if below[1] > above[0] or below == above or np.isinf(above[0] - below[1]):
            raise InputError(f"{self} needs its lower bound below its upper bound.")

    @property
    def support(self) -> Interval:
        return support_of(self.lower)[0], support_of(self.upper)[1]

    def bounds(self, given: Hyperparameters) -> tuple[Floats, Floats]:
        lower, upper = self.values(given)
        return lower, upper

    def log_density(self, at: PrecisePoint, given: Hyperparameters | None = None) -> Array:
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
    orders_of = staticmethod(lambda a, b: (1.0, 1.0))

    def order(self, end: float) -> float:
        if np.isinf(end) and end in self.support:  # a bound with a prior has that prior's tails
            return min(hyper.moments for hyper in self.hyperpriors.values())
        return super().order(end)

    def widened(self, factor: float) -> Prior:
        if self.hyperpriors or self.lower == 0:
            return self.rescaled(factor)
        reach = factor * (self.upper - self.lower) / 2
        return Uniform(self.mean() - reach, self.mean() + reach)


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
    def log_density_of(at: PrecisePoint, a: Floats, b: Floats) -> Array:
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
    def log_density_of(at: PrecisePoint, a: Floats, b: Floats) -> Array:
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
