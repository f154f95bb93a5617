"""Priors that do not integrate to one. They have a density and nothing else."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NoReturn

import numpy as np

from bayeskit import arguments
from bayeskit.errors import InputError
from bayeskit.numerics import (
    POSITIVE,
    REAL,
    UNIT,
    Array,
    Interval,
    PrecisePoint,
    in_chunks,
    log_sum_exp,
)
from bayeskit.priors.base import Hyperparameters, Prior, named, spell


class Improper(Prior):
    @property
    def proper(self) -> bool:
        return False

    @property
    def landmarks(self) -> Array:
        return np.empty(0)

    def _tail(self, x: Array, upper: bool) -> NoReturn:
        raise InputError(f"{self} is improper: it has no probabilities, quantiles or draws.")

    def rescaled(self, factor: float) -> Prior:
        return self

    widened = rescaled


@named
@dataclass(frozen=True)
class Flat(Improper):
    """Constant density over whatever range the parameter has; on a rate, Beta(1, 1)."""

    @property
    def support(self) -> Interval:
        return REAL

    def log_density(self, at: PrecisePoint, given: Hyperparameters | None = None) -> Array:
        return np.zeros(())

    def order(self, end: float) -> float:
        return -1.0 if np.isinf(end) else 1.0


@named
@dataclass(frozen=True, repr=False)
class Power(Improper):
    """Density x**a on the positive numbers or, given ``b``, x**a * (1 - x)**b on a rate.

    The form of most Jeffreys priors: ``Power(-1)`` is 1/sigma.
    """

    a: float
    b: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "a", arguments.number("a", self.a))
        if self.b is not None:
            object.__setattr__(self, "b", arguments.number("b", self.b))
            if min(self.a, self.b) > -1:
                raise InputError(f"{self} is proper: write Beta({self.a + 1:g}, {self.b + 1:g}).")

    def __repr__(self) -> str:
        powers = [self.a] if self.b is None else [self.a, self.b]
        return f"Power({', '.join(map(spell, powers))})"

    def explanation(self, name: str) -> str:
        second = "" if self.b is None else f" (1 - {name})^{self.b:g}"
        return f"improper, proportional to {name}^{self.a:g}{second}"

    @property
    def support(self) -> Interval:
        return POSITIVE if self.b is None else UNIT

    def log_density(self, at: PrecisePoint, given: Hyperparameters | None = None) -> Array:
        return self.a * at.log + (0.0 if self.b is None else self.b * at.log1m)

    def order(self, end: float) -> float:
        if self.b is None:
            return {0: self.a + 1, 1: 1.0, np.inf: -self.a - 1}.get(end, np.inf)
        return {0.0: self.a + 1, 1.0: self.b + 1}.get(end, np.inf)


@named
@dataclass(frozen=True, repr=False)
class Jeffreys(Improper):
    """The improper prior with density √Σ(τ / (se² + τ²))².

    Its text leaves out the standard errors, which the model that is given it fills in.
    """

    errors: tuple[float, ...] = field(default=(), init=False)

    @staticmethod
    def of(errors: Array) -> Jeffreys:
        prior = Jeffreys()
        object.__setattr__(prior, "errors", tuple(errors.tolist()))
        return prior

    def __repr__(self) -> str:
        return "Jeffreys()"

    def explanation(self, name: str) -> str:
        return f"improper, proportional to √Σ({name} / (se² + {name}²))²"

    @cached_property
    def log_variances(self) -> Array:
        if not self.errors:
            raise InputError(f"{self} depends on the model: give it, alone, to a model's argument.")
        return 2 * np.log(self.errors)

    @property
    def support(self) -> Interval:
        return POSITIVE

    def log_density(self, at: PrecisePoint, given: Hyperparameters | None = None) -> Array:
        def chunk_log_density(log_tau: Array) -> Array:
            log_totals = np.logaddexp(self.log_variances, 2 * np.asarray(log_tau)[..., None])
            return log_tau + log_sum_exp(-2 * log_totals) / 2

        return in_chunks(chunk_log_density, len(self.log_variances), at.log)

    def order(self, end: float) -> float:
        return {0: 2.0, 1: 1.0, np.inf: 0.0}.get(end, np.inf)
