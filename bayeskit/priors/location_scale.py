"""Symmetric families with a location and a scale."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from bayeskit.numerics import REAL, Array, Floats, Interval, quietly
from bayeskit.numerics.point import Point
from bayeskit.priors.base import Prior, Uniforms, named
from bayeskit.priors.family import LOCATION, SCALE, SHAPE, Family, Parameter, Role, times
from bayeskit.priors.standard_forms import CAUCHY, LAPLACE, NORMAL, STUDENT_T, StandardForm


class LocationScale(Family):
    """A standard form, shifted and scaled. Parameters: any shapes, the location, the scale."""

    standard: ClassVar[StandardForm]
    range = REAL
    roles: ClassVar[tuple[Role, ...]] = (LOCATION, SCALE)

    @classmethod
    def log_density_of(cls, at: Point, *values: Floats) -> Array:
        *shape, mu, sigma = values
        return cls.standard.log_pdf((at.x - mu) / sigma, *shape) - np.log(sigma)

    @classmethod
    def tail_of(cls, x: Array, upper: bool, *values: Floats) -> Array:
        *shape, mu, sigma = values
        return cls.standard.cdf((mu - x if upper else x - mu) / sigma, *shape)

    @classmethod
    def quantile_of(cls, q: Array, upper: bool, *values: Floats) -> Array:
        *shape, mu, sigma = values
        return mu + (-sigma if upper else sigma) * cls.standard.quantile(q, *shape)

    @classmethod
    def orders_of(cls, *values: float) -> Interval:
        return (cls.standard.tail_order(*values[:-2]),) * 2

    def widened(self, factor: float) -> Prior:
        *shape, mu, sigma = self.parameters.values()
        mu = mu.widen(factor) if isinstance(mu, Prior) else mu
        return type(self)(*[*shape, mu, times(sigma, factor)])

    def hyper_decay(self, name: str, decay: Interval) -> float:
        if self.role(name) == LOCATION:
            return min(self.with_parameter(name, 0.0).moments + 1, *decay)
        return min(1.0, *decay) if self.role(name) == SCALE else 0.0


class _Symmetric(LocationScale):
    """The value itself, not its log or logit, is the location plus the scale times noise."""

    mean_of = mode_of = staticmethod(lambda *values: values[-2])

    @classmethod
    def sd_of(cls, *values: Floats) -> Floats:
        return values[-1] * cls.standard.sd(*values[:-2])

    @cached_property
    @quietly
    def _mean_and_sd(self) -> tuple[float, float]:
        *shape, mu, sigma = self.parameters.values()
        if any(isinstance(value, Prior) for value in shape):
            values, weights = self._marginal.values, self._marginal.weights
            noise: Floats = np.sqrt(weights @ self.standard.sd(*values[:-2]) ** 2)
        else:
            noise = self.standard.sd(*np.array(shape))
        mean, spread = _mean_and_sd_of(mu)
        return mean, np.hypot(spread, noise * np.hypot(*_mean_and_sd_of(sigma)))

    def log_marginal_terms(self, at: Point, draws: list[Floats]) -> Array:
        *shape, locations, sigma = draws
        hyper = self.hyperpriors.get(self.__match_args__[-2])
        if (
            hyper is None
            or hyper.hyperpriors
            or (self.standard is NORMAL and type(hyper) is Normal)
        ):
            return super().log_marginal_terms(at, draws)
        # Locations drawn from their prior miss a density that is narrow beside it, and locations
        # drawn around the point miss a narrow prior. Use both, weighted by the balance heuristic.
        around = at.x - sigma * self.standard.quantile(hyper.cdf(locations), *shape)
        terms = [
            -np.logaddexp(-hyper.logpdf(mu), -self.log_density_of(at, *shape, mu, sigma))
            for mu in (locations, around)
        ]
        return np.logaddexp(*terms)


def _mean_and_sd_of(value: Prior | float) -> tuple[float, float]:
    return (value.mean(), value.sd()) if isinstance(value, Prior) else (value, 0.0)


@named
@dataclass(frozen=True, repr=False)
class Normal(_Symmetric):
    """Normal prior; ``sigma`` is a standard deviation."""

    mu: Parameter = 0.0
    sigma: Parameter = 1.0
    standard = NORMAL

    def draw_parameters(self, uniforms: Uniforms) -> list[Floats]:
        if not isinstance(self.mu, Normal):
            return super().draw_parameters(uniforms)
        # A normal location integrates out exactly, which keeps the marginal density smooth.
        mu, spread = self.mu.draw_parameters(uniforms)
        sigma = self.sigma.draw(uniforms) if isinstance(self.sigma, Prior) else self.sigma
        return [mu, np.hypot(spread, sigma)]


@named
@dataclass(frozen=True, repr=False)
class StudentT(_Symmetric):
    """Student's t prior with ``nu`` degrees of freedom."""

    nu: Parameter
    mu: Parameter = 0.0
    sigma: Parameter = 1.0
    standard = STUDENT_T
    roles = (SHAPE, LOCATION, SCALE)


@named
@dataclass(frozen=True, repr=False)
class Cauchy(_Symmetric):
    """Cauchy prior with location ``alpha`` and scale ``beta``."""

    alpha: Parameter
    beta: Parameter
    standard = CAUCHY


@named
@dataclass(frozen=True, repr=False)
class Laplace(_Symmetric):
    """Laplace prior with scale ``b``."""

    mu: Parameter
    b: Parameter
    standard = LAPLACE
