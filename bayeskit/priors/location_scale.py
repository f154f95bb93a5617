"""Families made from a symmetric distribution: shifted and scaled, folded, or transformed."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special

from bayeskit.errors import InputError
from bayeskit.numerics import (
    LOG_SQRT_2PI,
    POSITIVE,
    REAL,
    UNIT,
    Array,
    Floats,
    Interval,
    PrecisePoint,
    log_sum_exp,
    quietly,
)
from bayeskit.priors.base import Prior, Uniforms, named
from bayeskit.priors.family import (
    LOCATION,
    NO_MOMENTS,
    SCALE,
    SHAPE,
    Family,
    Parameter,
    Role,
    times,
)


class StandardForm(NamedTuple):
    """A distribution at location 0 and scale 1. Each function takes any shape parameters last."""

    log_pdf: Callable[..., Array]
    cdf: Callable[..., Array]
    quantile: Callable[..., Array]
    sd: Callable[..., Floats]
    tail_index: Callable[..., float]


def _student_log_pdf(z: Array, nu: Floats) -> Array:
    log_area = special.betaln(nu / 2, 0.5) + np.log(nu) / 2
    return -(nu + 1) / 2 * np.log1p(np.square(z) / nu) - log_area


NORMAL = StandardForm(
    log_pdf=lambda z: -np.square(z) / 2 - LOG_SQRT_2PI,
    cdf=special.ndtr,
    quantile=special.ndtri,
    sd=lambda: 1.0,
    tail_index=lambda: np.inf,
)
STUDENT_T = StandardForm(
    log_pdf=_student_log_pdf,
    cdf=lambda z, nu: special.stdtr(nu, z),
    quantile=lambda q, nu: special.stdtrit(nu, q),
    sd=lambda nu: np.sqrt(nu / (nu - 2)),
    tail_index=lambda nu: nu,
)
CAUCHY = StandardForm(
    log_pdf=lambda z: _student_log_pdf(z, 1.0),
    cdf=lambda z: np.arctan2(1, -z) / np.pi,
    quantile=lambda q: -special.cotdg(180 * q),
    sd=lambda: np.nan,
    tail_index=lambda: 1.0,
)
LAPLACE = StandardForm(
    log_pdf=lambda z: -np.abs(z) - np.log(2),
    cdf=lambda z: np.where(z < 0, np.exp(z) / 2, 1 - np.exp(-z) / 2),
    quantile=lambda q: np.where(q < 0.5, np.log(2 * q), -np.log(2 - 2 * q)),
    sd=lambda: np.sqrt(2),
    tail_index=lambda: np.inf,
)


class LocationScale(Family):
    """A standard form, shifted and scaled. Parameters: any shapes, the location, the scale."""

    standard: ClassVar[StandardForm]
    range = REAL
    roles: ClassVar[tuple[Role, ...]] = (LOCATION, SCALE)

    @classmethod
    def log_density_of(cls, at: PrecisePoint, *values: Floats) -> Array:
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
        return (cls.standard.tail_index(*values[:-2]),) * 2

    def widened(self, factor: float) -> Prior:
        *shape, mu, sigma = self.parameters.values()
        mu = mu.widen(factor) if isinstance(mu, Prior) else mu
        return type(self)(*[*shape, mu, times(sigma, factor)])

    def hyperparameter_tail_index(self, name: str, from_data: Interval) -> float:
        if self.role(name) == LOCATION:
            return min(self.with_parameter(name, 0.0).moments + 1, *from_data)
        return min(1.0, *from_data) if self.role(name) == SCALE else 0.0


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

    def log_marginal_terms(self, at: PrecisePoint, draws: list[Floats]) -> Array:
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


class _Folded(Family):
    """A standard form, scaled and folded at zero. Parameters: any shapes, the scale."""

    standard: ClassVar[StandardForm]
    range = POSITIVE
    roles: ClassVar[tuple[Role, ...]] = (SCALE,)

    @classmethod
    def log_density_of(cls, at: PrecisePoint, *values: Floats) -> Array:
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
        return np.exp(cls.log_density_of(PrecisePoint.at(0.0), *values))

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
        return 1.0, cls.standard.tail_index(*values[:-1])

    def hyperparameter_tail_index(self, name: str, from_data: Interval) -> float:
        return min(1.0, from_data[1]) if self.role(name) == SCALE else 0.0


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


_SCORES, _LOGITS = np.linspace(-14, 14, 225), np.linspace(-80, 40, 241)
_NORMAL_WEIGHTS = special.softmax(-(_SCORES**2) / 2)
_LOGISTIC_WEIGHTS = special.softmax(special.log_expit(_LOGITS) + special.log_expit(-_LOGITS))


class _Linked(LocationScale):
    """A value whose log or logit follows a standard form, which is normal by default."""

    standard = NORMAL
    link: ClassVar[np.ufunc]
    inverse_link: ClassVar[np.ufunc]

    @staticmethod
    @abstractmethod
    def linked(at: PrecisePoint) -> tuple[Array, Array]:
        """The link and the log of its slope."""

    @classmethod
    def log_density_of(cls, at: PrecisePoint, *values: Floats) -> Array:
        z, log_slope = cls.linked(at)
        return super().log_density_of(at._replace(x=z), *values) + log_slope

    @classmethod
    def tail_of(cls, x: Array, upper: bool, *values: Floats) -> Array:
        return super().tail_of(cls.link(x), upper, *values)

    @classmethod
    def quantile_of(cls, q: Array, upper: bool, *values: Floats) -> Array:
        return cls.inverse_link(super().quantile_of(q, upper, *values))

    def order(self, end: float) -> float:
        # Exponentiating turns any unbounded hyperprior but a normal location into a heavy tail.
        for name, hyper in self.hyperpriors.items():
            light = (
                self.role(name) == LOCATION and isinstance(hyper, Normal) and not hyper.hyperpriors
            )
            if end in self.range and np.isinf(hyper.support).any() and not light:
                return NO_MOMENTS
        return super().order(end)

    def hyperparameter_tail_index(self, name: str, from_data: Interval) -> float:
        return (
            super().hyperparameter_tail_index(name, (np.inf, np.inf)) if min(from_data) > 0 else 0.0
        )


@named
@dataclass(frozen=True, repr=False)
class LogNormal(_Linked):
    """Prior whose log is Normal(mu, sigma)."""

    mu: Parameter = 0.0
    sigma: Parameter = 1.0
    range, link, inverse_link = POSITIVE, np.log, np.exp

    @staticmethod
    def linked(at: PrecisePoint) -> tuple[Array, Array]:
        return at.log, -at.log

    mean_of = staticmethod(lambda mu, sigma: np.exp(mu + sigma**2 / 2))
    sd_of = staticmethod(lambda mu, sigma: np.exp(mu + sigma**2 / 2) * np.sqrt(np.expm1(sigma**2)))
    mode_of = staticmethod(lambda mu, sigma: np.exp(mu - sigma**2))

    def rescaled(self, factor: float) -> Prior:
        if isinstance(self.mu, Prior):
            raise InputError(f"{self} cannot be rescaled.")
        return LogNormal(self.mu + np.log(factor), self.sigma)


@named
@dataclass(frozen=True, repr=False)
class LogStudentT(_Linked):
    """Prior whose log is StudentT(nu, mu, sigma). It has no mean."""

    nu: Parameter
    mu: Parameter = 0.0
    sigma: Parameter = 1.0
    standard, roles, elicitable = STUDENT_T, (SHAPE, LOCATION, SCALE), False
    range, link, inverse_link = POSITIVE, np.log, np.exp
    linked = staticmethod(LogNormal.linked)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.hyperpriors:
            raise InputError(f"{self} needs three numbers.")

    mean_of = sd_of = staticmethod(lambda nu, mu, sigma: np.nan)
    mode_of = staticmethod(lambda nu, mu, sigma: 0.0)

    @classmethod
    def orders_of(cls, *values: float) -> Interval:
        return NO_MOMENTS, NO_MOMENTS

    def rescaled(self, factor: float) -> Prior:
        return LogStudentT(self.nu, self.mu + np.log(factor), self.sigma)


def _narrow_moments(mu: Array, sigma: Array) -> tuple[Array, Array]:
    """A rate's mean and sd, by the trapezoid rule over its normal logit."""
    unit = special.log_expit(mu)  # keeps the squares of tiny rates from underflowing
    rates = np.exp(special.log_expit(mu + sigma * _SCORES) - unit)
    mean = rates @ _NORMAL_WEIGHTS
    sd = np.sqrt((rates - mean[..., None]) ** 2 @ _NORMAL_WEIGHTS)
    return mean * np.exp(unit[..., 0]), sd * np.exp(unit[..., 0])


def _wide_moments(mu: Array, sigma: Array) -> tuple[Array, Array]:
    """The same by parts, over the logistic density: it is the narrower of the two."""

    def log_moment(power: int) -> Array:
        # As expit(t) = exp(t) * expit(-t), a logit far below zero reflects into the rule's range.
        far = mu < -power * sigma**2 / 2
        centre = np.where(far, -mu - power * sigma**2, mu)
        factor = np.where(far, power * (mu + power * sigma**2 / 2), 0)
        slopes = np.log(power * _LOGISTIC_WEIGHTS) + (power - 1) * special.log_expit(_LOGITS)
        return log_sum_exp(factor + slopes + special.log_ndtr((centre - _LOGITS) / sigma))

    first, second = log_moment(1), log_moment(2)
    return np.exp(first), np.exp(second / 2) * np.sqrt(-np.expm1(2 * first - second))


def _logit_normal_moments(mu: Floats, sigma: Floats) -> tuple[Array, Array]:
    # Both rules take the side below one half, where a rate keeps its digits.
    centre, scale = np.broadcast_arrays(-np.abs(mu), sigma)
    mean, sd, wide = np.empty(centre.shape), np.empty(centre.shape), scale > 4
    for rows, rule in ((wide, _wide_moments), (~wide, _narrow_moments)):
        mean[rows], sd[rows] = rule(centre[rows][:, None], scale[rows][:, None])
    return np.where(mu > 0, 1 - mean, mean), sd


@named
@dataclass(frozen=True, repr=False)
class LogitNormal(_Linked):
    """Prior on a rate whose logit is Normal(mu, sigma)."""

    mu: Parameter = 0.0
    sigma: Parameter = 1.0
    range, link, inverse_link = UNIT, special.logit, special.expit

    @staticmethod
    def linked(at: PrecisePoint) -> tuple[Array, Array]:
        return at.log_odds, -at.log - at.log1m

    mean_of = staticmethod(lambda mu, sigma: _logit_normal_moments(mu, sigma)[0])
    sd_of = staticmethod(lambda mu, sigma: _logit_normal_moments(mu, sigma)[1])

    @staticmethod
    def mode_of(mu: Floats, sigma: Floats) -> Floats:
        # The highest mode solves z = mu + sigma² tanh(z / 2) on mu's side; Newton from beyond it.
        variance = sigma**2
        z = mu + np.copysign(variance, mu)
        for _ in range(20):
            bend = np.tanh(z / 2)
            z = z - (z - mu - variance * bend) / (1 - variance * (1 - bend**2) / 2)
        return np.where((mu == 0) & (variance > 2), np.nan, special.expit(z))
