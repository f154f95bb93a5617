"""Priors for scales: the symmetric distributions, folded at zero."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from bayeskit.numerics import POSITIVE, Array, Floats, Interval
from bayeskit.numerics.point import Point
from bayeskit.priors.base import named
from bayeskit.priors.family import SCALE, SHAPE, Family, Parameter, Role
from bayeskit.priors.standard_forms import CAUCHY, NORMAL, STUDENT_T, StandardForm


class _Folded(Family):
    """A standard form, scaled and folded at zero. Parameters: any shapes, the scale."""

    standard: ClassVar[StandardForm]
    range = POSITIVE
    roles: ClassVar[tuple[Role, ...]] = (SCALE,)

    @classmethod
    def log_density_of(cls, at: Point, *values: Floats) -> Array:
        *shape, sigma = values
        return cls.standard.log_pdf(at.x / sigma, *shape) + np.log(2 / sigma)

    @classmethod
    def tail_of(cls, x: Array, upper: bool, *values: Floats) -> Array:
        *shape, sigma = values
        above = 2 * cls.standard.cdf(-x / sigma, *shape)
        if upper:
            return above
        # Near zero the density is level, and 1 - above would lose every digit.
        return np.where(x < 1e-5 * sigma, x * cls._density_at_zero(*values), 1 - above)

    @classmethod
    def quantile_of(cls, q: Array, upper: bool, *values: Floats) -> Array:
        *shape, sigma = values
        x = -sigma * cls.standard.quantile((q if upper else 1 - q) / 2, *shape)
        return x if upper else np.where(q < 1e-4, q / cls._density_at_zero(*values), x)

    @classmethod
    def _density_at_zero(cls, *values: Floats) -> Array:
        return np.exp(cls.log_density_of(Point.at(0.0), *values))

    @classmethod
    def sd_of(cls, *values: Floats) -> Floats:
        return np.sqrt(
            (values[-1] * cls.standard.sd(*values[:-1])) ** 2 - cls.mean_of(*values) ** 2
        )

    @classmethod
    def mode_of(cls, *values: Floats) -> Floats:
        return 0 * values[-1]

    @classmethod
    def orders_of(cls, *values: float) -> Interval:
        return 1.0, cls.standard.tail_order(*values[:-1])

    def hyper_decay(self, name: str, decay: Interval) -> float:
        return min(1.0, decay[1]) if self.role(name) == SCALE else 0.0


@named
@dataclass(frozen=True, repr=False)
class HalfNormal(_Folded):
    """The positive half of Normal(0, sigma)."""

    sigma: Parameter = 1.0
    standard = NORMAL
    mean_of = staticmethod(lambda sigma: sigma * np.sqrt(2 / np.pi))


@named
@dataclass(frozen=True, repr=False)
class HalfCauchy(_Folded):
    """The positive half of Cauchy(0, beta)."""

    beta: Parameter
    standard = CAUCHY
    mean_of = staticmethod(lambda beta: beta * np.nan)


@named
@dataclass(frozen=True, repr=False)
class HalfStudentT(_Folded):
    """The positive half of StudentT(nu, 0, sigma)."""

    nu: Parameter
    sigma: Parameter = 1.0
    standard = STUDENT_T
    roles = (SHAPE, SCALE)

    @staticmethod
    def mean_of(nu: Floats, sigma: Floats) -> Array:
        mean = 2 * sigma * np.sqrt(nu) / (nu - 1) / special.beta(nu / 2, 0.5)
        return np.where(nu > 1, mean, np.nan)
