"""Symmetric families, and their folded and transformed relatives."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayeskit.numerics import LOG_SQRT_2PI, POSITIVE, REAL, UNIT, Array, Interval, Numeric, quietly
from bayeskit.priors.base import Given, Prior, Uniforms
from bayeskit.priors.family import (
    LOCATION,
    NO_MOMENTS,
    SCALE,
    SHAPE,
    Family,
    Parameter,
    times,
)
from bayeskit.priors.point import Point

_SCORES, _LOGITS = np.linspace(-14, 14, 225), np.linspace(-80, 40, 241)
_NORMAL_WEIGHTS = special.softmax(-(_SCORES**2) / 2)
_LOGISTIC_WEIGHTS = special.softmax(special.log_expit(_LOGITS) + special.log_expit(-_LOGITS))


class _Curve:
    """The standard form of a symmetric distribution. Shape parameters follow the argument."""

    log_pdf: Any
    cdf: Any
    ppf: Any
    sd: Any
    tail_order: Any


class _Gauss(_Curve):
    log_pdf = staticmethod(lambda z: -np.square(z) / 2 - LOG_SQRT_2PI)
    cdf, ppf = special.ndtr, special.ndtri
    sd = staticmethod(lambda: 1.0)
    tail_order = staticmethod(lambda: np.inf)


class _Student(_Curve):
    @staticmethod
    def log_pdf(z: Numeric, nu: Numeric) -> Numeric:
        log_area = special.betaln(nu / 2, 0.5) + np.log(nu) / 2
        return -(nu + 1) / 2 * np.log1p(np.square(z) / nu) - log_area

    cdf = staticmethod(lambda z, nu: special.stdtr(nu, z))
    ppf = staticmethod(lambda q, nu: special.stdtrit(nu, q))
    sd = staticmethod(lambda nu: np.sqrt(nu / (nu - 2)))
    tail_order = staticmethod(lambda nu: nu)


class _Lorentz(_Curve):
    log_pdf = staticmethod(lambda z: _Student.log_pdf(z, 1.0))
    cdf = staticmethod(lambda z: np.arctan2(1, -z) / np.pi)
    ppf = staticmethod(lambda q: -special.cotdg(180 * q))
    sd = staticmethod(lambda: np.nan)
    tail_order = staticmethod(lambda: 1.0)


class _Tent(_Curve):
    log_pdf = staticmethod(lambda z: -np.abs(z) - np.log(2))
    cdf = staticmethod(lambda z: np.where(z < 0, np.exp(z) / 2, 1 - np.exp(-z) / 2))
    ppf = staticmethod(lambda q: np.where(q < 0.5, np.log(2 * q), -np.log(2 - 2 * q)))
    sd = staticmethod(lambda: np.sqrt(2))
    tail_order = staticmethod(lambda: np.inf)


class Bell(Family):
    """A shifted and scaled curve. Parameters: any shapes, the location, the scale."""

    curve: ClassVar[type[_Curve]]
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
        if hyper is None or hyper.hyperpriors or (self.curve is _Gauss and type(hyper) is Normal):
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
    curve = _Gauss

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
    curve = _Student
    roles = (SHAPE, LOCATION, SCALE)


@dataclass(frozen=True, repr=False)
class Cauchy(_Plain, public=True):
    """Cauchy prior with location ``alpha`` and scale ``beta``."""

    alpha: Parameter
    beta: Parameter
    curve = _Lorentz


@dataclass(frozen=True, repr=False)
class Laplace(_Plain, public=True):
    """Laplace prior with scale ``b``."""

    mu: Parameter
    b: Parameter
    curve = _Tent


class _Linked(Bell):
    """A value whose log or logit is normal."""

    curve = _Gauss
    link: ClassVar[np.ufunc]
    unlink: ClassVar[np.ufunc]

    @abstractmethod
    def linked(self, at: Point) -> tuple[Numeric, Numeric]:
        """The link and the log of its slope."""

    def log_density_of(self, at: Point, *values: Numeric) -> Numeric:
        z, log_slope = self.linked(at)
        return super().log_density_of(at._replace(x=z), *values) + log_slope

    def tail_of(self, x: Numeric, upper: bool, *values: Numeric) -> Numeric:
        return super().tail_of(self.link(x), upper, *values)

    def quantile_of(self, q: Numeric, upper: bool, *values: Numeric) -> Numeric:
        return self.unlink(super().quantile_of(q, upper, *values))

    def order(self, end: float) -> float:
        # Exponentiating turns any unbounded hyperprior but a normal location into a heavy tail.
        for name, hyper in self.hyperpriors.items():
            light = name == self.location and isinstance(hyper, Normal) and not hyper.hyperpriors
            if end in self.range and np.isinf(hyper.support).any() and not light:
                return NO_MOMENTS
        return super().order(end)

    def hyper_decay(self, name: str, decay: Interval) -> float:
        return super().hyper_decay(name, (np.inf, np.inf)) if min(decay) > 0 else 0.0


@dataclass(frozen=True, repr=False)
class LogNormal(_Linked, public=True):
    """Prior whose log is Normal(mu, sigma)."""

    mu: Parameter = 0.0
    sigma: Parameter = 1.0
    range, link, unlink = POSITIVE, np.log, np.exp

    def linked(self, at: Point) -> tuple[Numeric, Numeric]:
        return at.log, -at.log

    mean_of = staticmethod(lambda mu, sigma: np.exp(mu + sigma**2 / 2))
    sd_of = staticmethod(lambda mu, sigma: np.exp(mu + sigma**2 / 2) * np.sqrt(np.expm1(sigma**2)))
    mode_of = staticmethod(lambda mu, sigma: np.exp(mu - sigma**2))

    def stretched(self, factor: float) -> Prior:
        if isinstance(self.mu, Prior):
            return Prior.stretched(self, factor)
        return LogNormal(self.mu + np.log(factor), self.sigma)


@dataclass(frozen=True, repr=False)
class LogitNormal(_Linked, public=True):
    """Prior on a rate whose logit is Normal(mu, sigma)."""

    mu: Parameter = 0.0
    sigma: Parameter = 1.0
    range, link, unlink = UNIT, special.logit, special.expit

    def linked(self, at: Point) -> tuple[Numeric, Numeric]:
        return at.log - at.log1m, -at.log - at.log1m

    def mean_of(self, *values: Numeric) -> Numeric:
        return self._moments(*values)[0]

    def sd_of(self, *values: Numeric) -> Numeric:
        return self._moments(*values)[1]

    @staticmethod
    def _moments(mu: Numeric, sigma: Numeric) -> tuple[Numeric, Numeric]:
        # No closed form. The trapezoid rule converges geometrically on a smooth integrand, so it
        # runs over the normal while that is narrow, and by parts over the logistic once it is wide.
        # Both take the side below one half, where a rate keeps its digits.
        centre, scale = -np.abs(mu)[..., None], np.asarray(sigma)[..., None]
        rates = special.expit(centre + scale * _SCORES)
        mean = rates @ _NORMAL_WEIGHTS
        variance = (rates - mean[..., None]) ** 2 @ _NORMAL_WEIGHTS
        if np.any(sigma > 4):
            above = special.ndtr((centre - _LOGITS) / scale) * _LOGISTIC_WEIGHTS
            wide_mean, wide_square = above.sum(-1), above @ (2 * special.expit(_LOGITS))
            mean = np.where(sigma > 4, wide_mean, mean)
            variance = np.where(sigma > 4, wide_square - wide_mean**2, variance)
        return np.where(mu > 0, 1 - mean, mean), np.sqrt(variance)

    def mode_of(self, *values: Numeric) -> Numeric:
        # The highest mode solves z = mu + sigma² tanh(z / 2) on mu's side; Newton from beyond it.
        mu, variance = values[0], values[1] ** 2
        z = mu + np.copysign(variance, mu)
        for _ in range(20):
            bend = np.tanh(z / 2)
            z = z - (z - mu - variance * bend) / (1 - variance * (1 - bend**2) / 2)
        return np.where((mu == 0) & (variance > 2), np.nan, special.expit(z))

    def stretched(self, factor: float) -> Prior:
        return Prior.stretched(self, factor)


class _Half(Family):
    """The positive half of a curve. Parameters: any shapes, the scale."""

    curve: ClassVar[type[_Curve]]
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
    curve = _Gauss
    mean_of = staticmethod(lambda sigma: sigma * np.sqrt(2 / np.pi))


@dataclass(frozen=True, repr=False)
class HalfCauchy(_Half, public=True):
    """The positive half of Cauchy(0, beta)."""

    beta: Parameter
    curve = _Lorentz
    mean_of = staticmethod(lambda beta: beta * np.nan)


@dataclass(frozen=True, repr=False)
class HalfStudentT(_Half, public=True):
    """The positive half of StudentT(nu, 0, sigma)."""

    nu: Parameter
    sigma: Parameter = 1.0
    curve = _Student
    roles = (SHAPE, SCALE)

    @staticmethod
    def mean_of(nu: Numeric, sigma: Numeric) -> Numeric:
        mean = 2 * sigma * np.sqrt(nu) / (nu - 1) / special.beta(nu / 2, 0.5)
        return np.where(nu > 1, mean, np.nan)
