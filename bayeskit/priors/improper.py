"""Priors that do not integrate to one. They have a density and nothing else."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from bayeskit import arguments
from bayeskit.errors import InputError
from bayeskit.numerics import POSITIVE, REAL, UNIT, Array, Interval
from bayeskit.numerics.point import Point
from bayeskit.priors.base import Given, Prior, named, spell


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


@named
@dataclass(frozen=True)
class Flat(Improper):
    """Constant density over whatever range the parameter has; on a rate, Beta(1, 1)."""

    @property
    def support(self) -> Interval:
        return REAL

    def log_density(self, at: Point, given: Given | None = None) -> Array:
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

    def log_density(self, at: Point, given: Given | None = None) -> Array:
        return self.a * at.log + (0.0 if self.b is None else self.b * at.log1m)

    def order(self, end: float) -> float:
        if self.b is None:
            return {0: self.a + 1, 1: 1.0, np.inf: -self.a - 1}.get(end, np.inf)
        return {0.0: self.a + 1, 1.0: self.b + 1}.get(end, np.inf)
