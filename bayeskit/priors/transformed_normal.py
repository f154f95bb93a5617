"""Priors whose log or logit is normal."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from bayeskit.errors import InputError
from bayeskit.numerics import POSITIVE, UNIT, Array, Floats, Interval, log_sum_exp
from bayeskit.numerics.point import Point
from bayeskit.priors.base import Prior, named
from bayeskit.priors.family import LOCATION, NO_MOMENTS, Parameter
from bayeskit.priors.location_scale import LocationScale, Normal
from bayeskit.priors.standard_forms import NORMAL

_SCORES, _LOGITS = np.linspace(-14, 14, 225), np.linspace(-80, 40, 241)
_NORMAL_WEIGHTS = special.softmax(-(_SCORES**2) / 2)
_LOGISTIC_WEIGHTS = special.softmax(special.log_expit(_LOGITS) + special.log_expit(-_LOGITS))


class _TransformedNormal(LocationScale):
    """A value whose log or logit is normal."""

    standard = NORMAL
    link: ClassVar[np.ufunc]
    inverse_link: ClassVar[np.ufunc]

    @staticmethod
    @abstractmethod
    def linked(at: Point) -> tuple[Array, Array]:
        """The link and the log of its slope."""

    @classmethod
    def log_density_of(cls, at: Point, *values: Floats) -> Array:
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

    def hyper_decay(self, name: str, decay: Interval) -> float:
        return super().hyper_decay(name, (np.inf, np.inf)) if min(decay) > 0 else 0.0


@named
@dataclass(frozen=True, repr=False)
class LogNormal(_TransformedNormal):
    """Prior whose log is Normal(mu, sigma)."""

    mu: Parameter = 0.0
    sigma: Parameter = 1.0
    range, link, inverse_link = POSITIVE, np.log, np.exp

    @staticmethod
    def linked(at: Point) -> tuple[Array, Array]:
        return at.log, -at.log

    mean_of = staticmethod(lambda mu, sigma: np.exp(mu + sigma**2 / 2))
    sd_of = staticmethod(lambda mu, sigma: np.exp(mu + sigma**2 / 2) * np.sqrt(np.expm1(sigma**2)))
    mode_of = staticmethod(lambda mu, sigma: np.exp(mu - sigma**2))

    def rescaled(self, factor: float) -> Prior:
        if isinstance(self.mu, Prior):
            raise InputError(f"{self} cannot be rescaled.")
        return LogNormal(self.mu + np.log(factor), self.sigma)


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
class LogitNormal(_TransformedNormal):
    """Prior on a rate whose logit is Normal(mu, sigma)."""

    mu: Parameter = 0.0
    sigma: Parameter = 1.0
    range, link, inverse_link = UNIT, special.logit, special.expit

    @staticmethod
    def linked(at: Point) -> tuple[Array, Array]:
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
