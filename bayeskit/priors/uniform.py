"""The uniform family, whose parameters are its bounds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeskit.errors import InputError
from bayeskit.numerics import REAL, Array, Floats, Interval
from bayeskit.numerics.point import Point
from bayeskit.priors.base import Given, Prior, named, support_of
from bayeskit.priors.family import LOCATION, Family, Parameter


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

    def bounds(self, given: Given) -> tuple[Floats, Floats]:
        lower, upper = self.values(given)
        return lower, upper

    def log_density(self, at: Point, given: Given | None = None) -> Array:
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
