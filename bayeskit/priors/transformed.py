"""A quantity that rises with another, as a ratio does with its log, and its exact distribution."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayeskit.numerics import Array, Interval, PrecisePoint, log_sum_exp, quietly
from bayeskit.priors.base import Hyperparameters, Prior
from bayeskit.priors.numerical import cheaply


class Increasing(NamedTuple):
    """An increasing function, with what a change of variables needs."""

    forward: Callable[[Array], Array]
    inverse: Callable[[PrecisePoint], Array]
    log_slope: Callable[[PrecisePoint], Array]  # of the inverse


def _capped_exp(x: Array) -> Array:
    return np.exp(np.minimum(x, 700))


EXP = Increasing(_capped_exp, lambda at: at.log, lambda at: -at.log)


def share_of_variance(rest: float) -> Increasing:
    """Return the function from a standard deviation x to x² / (x² + rest)."""
    return Increasing(
        quietly(lambda x: 1 / (1 + rest / np.square(x))),
        lambda at: np.sqrt(rest) * np.exp(at.log_odds / 2),
        lambda at: np.log(rest / 4) / 2 - at.log / 2 - 1.5 * at.log1m,
    )


@dataclass(frozen=True, eq=False, repr=False)
class Transformed(Prior):
    """The distribution of an increasing function of a quantity whose distribution is ``base``."""

    base: Prior
    function: Increasing
    tail_index: float = np.inf

    @property
    def tabulated(self) -> Transformed:
        return Transformed(cheaply(self.base), self.function, self.tail_index)

    @cached_property
    @quietly
    def support(self) -> Interval:
        lower, upper = self.function.forward(np.array(self.base.support)).tolist()
        return lower, np.inf if upper > 1e300 else upper

    @quietly
    def log_density(self, at: PrecisePoint, given: Hyperparameters | None = None) -> Array:
        return self.base.logpdf(self.function.inverse(at)) + self.function.log_slope(at)

    @quietly
    def _tail(self, x: Array, upper: bool) -> Array:
        # An end goes to the base's end, where it knows the answer without searching its far tail.
        ends = [x <= self.support[0], x >= self.support[1]]
        at = np.select(ends, self.base.support, self.function.inverse(PrecisePoint.at(x)))
        return np.asarray((self.base.sf if upper else self.base.cdf)(at))

    def _tail_quantile(self, q: Array, upper: bool) -> Array:
        return self.function.forward(self.base.quantile(q, upper=upper))

    def order(self, end: float) -> float:
        return 1.0 if np.isfinite(end) else self.tail_index if end in self.support else np.inf

    @cached_property
    @quietly
    def _mean_and_sd(self) -> tuple[float, float]:
        """The moments are summed in logs, since a large value's weight may underflow."""
        points, log_weights = self.base.panels.log_nodes()
        values = self.function.forward(points.x)
        log_weights = log_weights - log_sum_exp(log_weights)
        mean = float(np.exp(log_sum_exp(log_weights + np.log(values))))
        log_variance = log_sum_exp(log_weights + 2 * np.log(np.abs(values - mean)))
        return mean, float(np.exp(log_variance / 2))


class LessOne(Transformed):
    """The distribution of a ratio minus one, which is a relative change."""

    def __init__(self, ratio: Prior) -> None:
        shift = Increasing(lambda x: x - 1, lambda at: at.x + 1, lambda at: np.zeros(()))
        super().__init__(ratio, shift, ratio.moments)

    @cached_property
    def _mean_and_sd(self) -> tuple[float, float]:
        return self.base.mean() - 1, self.base.sd()
