"""Priors for scales: the positive halves of the symmetric curves."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayeskit.numerics import POSITIVE, Interval, Numeric
from bayeskit.numerics.point import Point
from bayeskit.priors.base import Prior
from bayeskit.priors.curves import Curve, Gauss, Lorentz, Student
from bayeskit.priors.family import SCALE, SHAPE, Family, Parameter


class _Half(Family):
    """The positive half of a curve. Parameters: any shapes, the scale."""

    curve: ClassVar[type[Curve]]
    range = POSITIVE
    roles: ClassVar[tuple[Any, ...]] = (SCALE,)

    def log_density_of(self, at: Point, *values: Numeric) -> Numeric:
        *shape, sigma = values
        return self.curve.log_pdf(at.x / sigma, *shape) + np.log(2 / sigma)

    def tail_of(self, x: Numeric, upper: bool, *values: Numeric) -> Numeric:
        *shape, sigma = values
        above = 2 * self.curve.cdf(-x / sigma, *shape)
        # Near zero the density is level, and 1 - above would lose every digit.
        return above if upper else np.where(x < 1e-5 * sigma, x * self._peak(*values), 1 - above)

    def quantile_of(self, q: Numeric, upper: bool, *values: Numeric) -> Numeric:
        *shape, sigma = values
        x = -sigma * self.curve.ppf((q if upper else 1 - q) / 2, *shape)
        return x if upper else np.where(q < 1e-4, q / self._peak(*values), x)

    def _peak(self, *values: Numeric) -> Numeric:
        return np.exp(self.log_density_of(Point.at(0.0), *values))

    def sd_of(self, *values: Numeric) -> Numeric:
        return np.sqrt((values[-1] * self.curve.sd(*values[:-1])) ** 2 - self.mean_of(*values) ** 2)

    def mode_of(self, *values: Numeric) -> Numeric:
        return 0 * values[-1]

    def orders_of(self, *values: Any) -> Interval:
        return 1.0, self.curve.tail_order(*values[:-1])

    def _widened(self, factor: float) -> Prior:
        return self.stretched(factor)

    def hyper_decay(self, name: str, decay: Interval) -> float:
        return min(1.0, decay[1]) if self.role(name) == SCALE else 0.0


@dataclass(frozen=True, repr=False)
class HalfNormal(_Half, public=True):
    """The positive half of Normal(0, sigma)."""

    sigma: Parameter = 1.0
    curve = Gauss
    mean_of = staticmethod(lambda sigma: sigma * np.sqrt(2 / np.pi))


@dataclass(frozen=True, repr=False)
class HalfCauchy(_Half, public=True):
    """The positive half of Cauchy(0, beta)."""

    beta: Parameter
    curve = Lorentz
    mean_of = staticmethod(lambda beta: beta * np.nan)


@dataclass(frozen=True, repr=False)
class HalfStudentT(_Half, public=True):
    """The positive half of StudentT(nu, 0, sigma)."""

    nu: Parameter
    sigma: Parameter = 1.0
    curve = Student
    roles = (SHAPE, SCALE)

    @staticmethod
    def mean_of(nu: Numeric, sigma: Numeric) -> Numeric:
        mean = 2 * sigma * np.sqrt(nu) / (nu - 1) / special.beta(nu / 2, 0.5)
        return np.where(nu > 1, mean, np.nan)
