"""The Beta family, and Jeffreys' prior on a rate that is seen through an imperfect test."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayeskit.errors import InputError
from bayeskit.numerics import UNIT, Array, Floats
from bayeskit.numerics.point import Point
from bayeskit.priors.base import Prior, named
from bayeskit.priors.family import LOCATION, SHAPE, Family, Parameter, times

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
    def log_density_of(at: Point, false: Floats, true: Floats) -> Array:
        positive, negative = log_chances_of_result(at, Point.at(true), Point.at(1 - false))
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
    rate: Point, sensitivity: Point, specificity: Point
) -> tuple[Array, Array]:
    """Log chances of a positive and of a negative result from an imperfect test."""
    return (
        np.logaddexp(rate.log + sensitivity.log, rate.log1m + specificity.log1m),
        np.logaddexp(rate.log + sensitivity.log1m, rate.log1m + specificity.log),
    )
