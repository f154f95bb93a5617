"""Priors made by changing another: cutting it, or putting it on a variance."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeskit import arguments
from bayeskit.errors import InputError
from bayeskit.numerics import POSITIVE, Array, Floats, Interval, PrecisePoint, elementwise, within
from bayeskit.priors.base import Hyperparameters, Piece, Prior, check_depth, named, spell
from bayeskit.priors.base import prior as as_prior
from bayeskit.priors.beta_gamma import Uniform
from bayeskit.priors.family import Family
from bayeskit.priors.improper import Flat
from bayeskit.priors.mixture import Mixture
from bayeskit.priors.numerical import Tabulated


@dataclass(frozen=True, repr=False)
class _Wrapper(Prior):
    prior: Any  # given as any form of prior; stored as a Prior

    def __post_init__(self) -> None:
        object.__setattr__(self, "prior", as_prior(self.prior))
        check_depth(self)
        if self.prior.has_point_mass:
            raise InputError(
                f"{type(self).__name__} cannot take a point mass, as in {self.prior}. Apply it to "
                f"the continuous part: w*Point(value) + (1 - w)*{type(self).__name__}(...)."
            )

    @property
    def children(self) -> Sequence[Prior]:
        return (self.prior,)

    @property
    def hyperpriors(self) -> Mapping[str, Prior]:
        return self.prior.hyperpriors

    def with_parameter(self, name: str, value: Prior | float) -> Prior:
        return replace(self, prior=self.prior.with_parameter(name, value))


@named
@dataclass(frozen=True, repr=False)
class Truncated(_Wrapper):
    """A prior cut to a range. With hyperpriors, it is the marginal prior that is cut.

    Examples
    --------
    >>> round(bk.Truncated(bk.Normal(0, 1), lower=0).mean(), 5)
    0.79788
    """

    lower: float = -np.inf
    upper: float = np.inf

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, default in (("lower", -np.inf), ("upper", np.inf)):
            value = default if getattr(self, name) is None else getattr(self, name)
            object.__setattr__(self, name, arguments.number(name, value, infinite=True))
        if self.support[0] >= self.support[1] or (self._base.proper and not self._kept > 0):
            raise InputError(f"{self} is empty: {self.prior} has no mass between those bounds.")

    def __repr__(self) -> str:
        bounds = {"lower": self.lower, "upper": self.upper}
        cuts = "".join(f", {name}={spell(at)}" for name, at in bounds.items() if np.isfinite(at))
        return f"Truncated({self.prior}{cuts})"

    @cached_property
    def support(self) -> Interval:
        lower, upper = self.prior.support
        return max(lower, self.lower), min(upper, self.upper)

    @property
    def proper(self) -> bool:
        return self._base.proper

    @cached_property
    def _base(self) -> Prior:
        """The prior that is cut, renormalised first if its tails cannot measure the mass kept."""
        if self.prior.proper:
            usable = not self._loses_digits()
        else:
            usable = min(map(self.order, (-np.inf, 0.0, 1.0, np.inf))) <= 0  # it stays improper
        if usable:
            return self.prior
        if isinstance(self.prior, Flat | Uniform):
            return Uniform(*self.support)
        return Tabulated(self.prior.log_density, self.support, np.empty(0), self.order)

    def _loses_digits(self) -> bool:
        """Whether the mass kept is a difference of tails so close that it loses its digits."""
        if not isinstance(self.prior, Family) or self.hyperpriors:
            return False
        lower, upper = self.support
        smaller_tail = min(self.prior.cdf(upper), self.prior.sf(lower))
        return self.prior.mass(lower, upper) < 1e-6 * smaller_tail

    @cached_property
    def _kept(self) -> float:
        return self._base.mass(*self.support) if self._base.proper else 1.0

    def bounds(self, given: Hyperparameters) -> tuple[Floats, Floats]:
        lower, upper = self.prior.bounds(given)
        return np.maximum(lower, self.lower), np.minimum(upper, self.upper)

    def log_density(self, at: PrecisePoint, given: Hyperparameters | None = None) -> Array:
        return self._base.log_density(at, given) - np.log(self._kept)

    def _tail(self, x: Array, upper: bool) -> Array:
        end = self.support[upper]
        side = bool(self._base.cdf(end) > 0.5)  # the base's smaller tail keeps the digits
        mass = self._base._tail(x, side) - self._base._tail(np.asarray(end), side)
        return np.minimum(np.abs(mass) / self._kept, 1)

    def _tail_quantile(self, q: Array, upper: bool) -> Array:
        end = self.support[upper]
        side = bool(self._base.cdf(end) > 0.5)
        tail = self._base._tail(np.asarray(end), side) + (q if side == upper else -q) * self._kept
        return np.clip(self._base.quantile(np.clip(tail, 0, 1), upper=side), *self.support)

    def order(self, end: float) -> float:
        return self.prior.order(end) if self.support[0] <= end <= self.support[1] else np.inf

    @cached_property
    def landmarks(self) -> Array:
        marks = np.clip(self._base.landmarks, *self.support)
        return np.union1d(marks, super().landmarks) if self.proper else marks

    def widened(self, factor: float) -> Prior:
        return Truncated(self.prior.widen(factor), *self.support)

    def rescaled(self, factor: float) -> Prior:
        return Truncated(self.prior.rescaled(factor), self.lower * factor, self.upper * factor)

    @cached_property
    def pieces(self) -> list[Piece]:
        if self.prior.pieces[0].prior == self.prior:
            return [Piece(1.0, self, self.prior.pieces[0].indicators)]
        return [
            Piece(weight * mass / self._kept, replace(self, prior=part), indicators)
            for weight, part, indicators in self.prior.pieces
            if (mass := part.mass(*self.support)) > 0
        ]


def tilts_hyperpriors(prior: Prior) -> bool:
    """Whether a truncation inside this prior shifts a hyperparameter from its stated prior."""
    if isinstance(prior, Truncated):
        return bool(prior.hyperpriors)
    if isinstance(prior, Mixture):
        pairs = zip(prior.weights, prior.components, strict=True)
        return any(tilts_hyperpriors(part) for weight, part in pairs if weight > 0)
    return any(map(tilts_hyperpriors, prior.children))


@named
@dataclass(frozen=True, repr=False)
class OnVariance(_Wrapper):
    """The prior of a scale whose square has the given prior.

    Examples
    --------
    >>> bk.OnVariance(bk.Uniform(0, 100)).support
    (0.0, 10.0)
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.prior, Flat) or within(self.prior.support, POSITIVE)):
            raise InputError(f"A variance is positive, but {self.prior} allows negative values.")

    def __repr__(self) -> str:
        return f"OnVariance({self.prior})"

    @property
    def support(self) -> Interval:
        lower, upper = self.prior.support
        return max(lower, 0.0) ** 0.5, upper**0.5

    @property
    def proper(self) -> bool:
        return self.prior.proper

    def bounds(self, given: Hyperparameters) -> tuple[Floats, Floats]:
        lower, upper = self.prior.bounds(given)
        return np.sqrt(np.maximum(lower, 0.0)), np.sqrt(upper)

    def log_density(self, at: PrecisePoint, given: Hyperparameters | None = None) -> Array:
        variance = PrecisePoint(np.square(at.x), 2 * at.log, at.log1m + np.log1p(at.x))
        return self.prior.log_density(variance, given) + at.log + np.log(2)

    @elementwise
    def logpdf(self, x: Array) -> Array:
        if self.order(0.0) == 1:  # at 0 the Jacobian cancels a spike, so take the limit
            x = np.where(np.equal(x, 0), 1e-150, x)
        return super().logpdf(x)

    def _tail(self, x: Array, upper: bool) -> Array:
        return self.prior._tail(np.square(x), upper)

    def _tail_quantile(self, q: Array, upper: bool) -> Array:
        return np.sqrt(self.prior._tail_quantile(q, upper))

    def order(self, end: float) -> float:
        return np.inf if end < 0 else self.prior.order(end) * (1 if end == 1 else 2)

    @cached_property
    def landmarks(self) -> Array:
        return np.sqrt(self.prior.landmarks)

    def rescaled(self, factor: float) -> Prior:
        return OnVariance(self.prior.rescaled(factor**2))

    widened = rescaled

    @cached_property
    def pieces(self) -> list[Piece]:
        return [piece._replace(prior=OnVariance(piece.prior)) for piece in self.prior.pieces]
