"""Symmetric families with a location and a scale."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from bayeskit.numerics import REAL, Array, Interval, Numeric, quietly
from bayeskit.numerics.point import Point
from bayeskit.priors.base import Given, Prior, Uniforms
from bayeskit.priors.curves import Curve, Gauss, Lorentz, Student, Tent
from bayeskit.priors.family import LOCATION, SCALE, SHAPE, Family, Parameter, times


class Bell(Family):
    """A shifted and scaled curve. Parameters: any shapes, the location, the scale."""

    curve: ClassVar[type[Curve]]
    range = REAL
    roles: ClassVar[tuple[Any, ...]] = (LOCATION, SCALE)

    def log_density_of(self, at: Point, *values: Numeric) -> Numeric:
        *shape, mu, sigma = values
        return self.curve.log_pdf((at.x - mu) / sigma, *shape) - np.log(sigma)

    def tail_of(self, x: Numeric, upper: bool, *values: Numeric) -> Numeric:
        *shape, mu, sigma = values
        return self.curve.cdf((mu - x if upper else x - mu) / sigma, *shape)

    def quantile_of(self, q: Numeric, upper: bool, *values: Numeric) -> Numeric:
        *shape, mu, sigma = values
        return mu + (-sigma if upper else sigma) * self.curve.ppf(q, *shape)

    def mean_of(self, *values: Numeric) -> Numeric:
        return values[-2]

    def mode_of(self, *values: Numeric) -> Numeric:
        return values[-2]

    def sd_of(self, *values: Numeric) -> Numeric:
        return values[-1] * self.curve.sd(*values[:-2])

    def orders_of(self, *values: Any) -> Interval:
        return (self.curve.tail_order(*values[:-2]),) * 2

    def _widened(self, factor: float) -> Prior:
        *shape, mu, sigma = self.parameters.values()
        mu = mu.widen(factor) if isinstance(mu, Prior) else mu
        widened = [*shape, mu, times(sigma, factor)]
        return type(self)(*widened)

    @property
    def location(self) -> str | None:
        return self.__match_args__[-2]

    def location_and_scale(self, given: Given) -> tuple[Numeric, Numeric]:
        *_, mu, sigma = self.values(given)
        return None if isinstance(mu, Prior) else mu, sigma

    def hyper_decay(self, name: str, decay: Interval) -> float:
        if self.role(name) == LOCATION:
            return min(self.with_parameter(name, 0.0).moments + 1, *decay)
        return min(1.0, *decay) if self.role(name) == SCALE else 0.0


class _Plain(Bell):
    """A bell on the value itself: the location plus the scale times independent noise."""

    @cached_property
    @quietly
    def _mean_and_sd(self) -> tuple[float, float]:
        *shape, mu, sigma = self.parameters.values()
        if any(isinstance(value, Prior) for value in shape):
            values, weights = self._nodes
            noise = np.sqrt(weights @ self.curve.sd(*values[:-2]) ** 2)
        else:
            noise = self.curve.sd(*np.array(shape))
        mean, spread = _mean_and_sd_of(mu)
        return mean, np.hypot(spread, noise * np.hypot(*_mean_and_sd_of(sigma)))

    def _log_terms(self, at: Point) -> Array:
        *shape, locations, sigma = self._nodes[0]
        hyper = self.hyperpriors.get(self.__match_args__[-2])
        if hyper is None or hyper.hyperpriors or (self.curve is Gauss and type(hyper) is Normal):
            return super()._log_terms(at)
        # Locations drawn from their prior miss a curve that is narrow beside it, and locations
        # drawn around the point miss a narrow prior. Use both, weighted by the balance heuristic.
        around = at.x - sigma * self.curve.ppf(hyper.cdf(locations), *shape)
        terms = [
            -np.logaddexp(-hyper.logpdf(mu), -self.log_density_of(at, *shape, mu, sigma))
            for mu in (locations, around)
        ]
        return np.logaddexp(*terms)


def _mean_and_sd_of(value: Prior | float) -> tuple[float, float]:
    return (value.mean(), value.sd()) if isinstance(value, Prior) else (value, 0.0)


@dataclass(frozen=True, repr=False)
class Normal(_Plain, public=True):
    """Normal prior; ``sigma`` is a standard deviation."""

    mu: Parameter = 0.0
    sigma: Parameter = 1.0
    curve = Gauss

    def _draw_parameters(self, uniforms: Uniforms) -> list[Numeric]:
        if not isinstance(self.mu, Normal):
            return super()._draw_parameters(uniforms)
        # A normal location integrates out exactly, which keeps the marginal density smooth.
        mu, spread = self.mu._draw_parameters(uniforms)
        sigma = self.sigma.draw(uniforms) if isinstance(self.sigma, Prior) else self.sigma
        return [mu, np.hypot(spread, sigma)]


@dataclass(frozen=True, repr=False)
class StudentT(_Plain, public=True):
    """Student's t prior with ``nu`` degrees of freedom."""

    nu: Parameter
    mu: Parameter = 0.0
    sigma: Parameter = 1.0
    curve = Student
    roles = (SHAPE, LOCATION, SCALE)


@dataclass(frozen=True, repr=False)
class Cauchy(_Plain, public=True):
    """Cauchy prior with location ``alpha`` and scale ``beta``."""

    alpha: Parameter
    beta: Parameter
    curve = Lorentz


@dataclass(frozen=True, repr=False)
class Laplace(_Plain, public=True):
    """Laplace prior with scale ``b``."""

    mu: Parameter
    b: Parameter
    curve = Tent
