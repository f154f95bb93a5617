"""A computed number, with how well it is known."""

from __future__ import annotations

import math
from typing import NamedTuple

from bayeskit.formatting import compared

TIE = 1e-12  # a relative difference that is only rounding
CLOSE = 3.0  # standard errors within which a threshold cannot be told from a value


class Estimate(NamedTuple):
    value: float
    error: float = 0.0  # the Monte Carlo standard error; 0 if exact
    bound: int = 0  # +1 if the truth is only known to be above ``value``, -1 if below

    @property
    def plausible(self) -> tuple[float, float]:
        """The range that the truth lies in, beyond reasonable doubt."""
        return (
            -math.inf if self.bound < 0 else self.value - CLOSE * self.error,
            math.inf if self.bound > 0 else self.value + CLOSE * self.error,
        )

    def reciprocal(self) -> Estimate:
        value = 1 / self.value if self.value else math.inf
        error = self.error / self.value * value if self.error else 0.0
        return Estimate(value, error, -self.bound)

    @property
    def error_text(self) -> str:
        return "a bound" if self.bound else f"{self.error:.1g}" if self.error else "exact"

    def text(self, threshold: float = math.nan) -> str:
        """With the digits that it has earned, and enough to show its side of a threshold."""
        error = float(f"{self.error:.1g}")
        return ("", "at least ", "at most ")[self.bound] + compared(self.value, error, threshold)
