"""Distributions known only through quadrature: exact posteriors and what follows from them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np

from bayeskit.numerics import (
    FULL,
    Array,
    Floats,
    Interval,
    Panels,
    PrecisePoint,
    Precision,
    in_chunks,
    log_sum_exp,
    quietly,
)
from bayeskit.priors.base import Hyperparameters, Prior

SOUND_DEPTH = 85  # nats below its peak, down to which `log_average` leaves out nothing


@dataclass(frozen=True, eq=False, repr=False)
class Tabulated(Prior):
    """The distribution whose density is proportional to exp(kernel)."""

    kernel: Callable[[PrecisePoint], Array]
    range: Interval
    near: Array  # values in the basin of each possible mode
    orders: Callable[[float], float]
    precision: Precision = FULL

    @property
    def support(self) -> Interval:
        return self.range

    @cached_property
    def panels(self) -> Panels:
        return Panels.of(self.kernel, self.range, self.near, self.precision)

    def log_density(self, at: PrecisePoint, given: Hyperparameters | None = None) -> Array:
        return self.kernel(at) - self.panels.log_total

    def order(self, end: float) -> float:
        return self.orders(end)

    def _tail(self, x: Array, upper: bool) -> Array:
        return self.panels.tail(x, upper)

    def _tail_quantile(self, q: Array, upper: bool) -> Array:
        return self.panels.tail_quantile(q, upper)

    @cached_property
    def landmarks(self) -> Array:
        marks = np.unique(self.panels.place(self.panels.trimmed(1e-14).edges))
        return marks[np.isfinite(marks)]


class Interpolating(Tabulated):
    """A tabulated distribution whose density is interpolated from its table, and 0 beyond it."""

    def log_density(self, at: PrecisePoint, given: Hyperparameters | None = None) -> Array:
        return self.panels.log_density(at)


@quietly
def log_average(
    over: Prior,
    log_term: Callable[[Array, PrecisePoint], Array],
    breaks: Callable[[Array], Array | PrecisePoint],
    t: Floats,
) -> Array:
    """For each t, log of the mean of exp(log_term(t, x)) as x follows ``over``.

    ``breaks(t)`` lists values of x that outline the term. Both get t as a column.
    """
    panels = over.panels.trimmed(1e-40)

    def rows(t: Array) -> Array:
        points, log_weights = panels.log_nodes(breaks(t[:, None]))
        terms = log_term(t[:, None], points) + log_weights
        return log_sum_exp(np.where(np.isnan(terms), -np.inf, terms))

    return in_chunks(rows, 16 * len(panels.edges), t)


@dataclass(frozen=True, eq=False, repr=False)
class Compound(Prior):
    """The distribution of t, when x follows ``over`` and t given x has a known distribution."""

    over: Prior
    log_pdf_given: Callable[[Array, PrecisePoint], Array]
    tail_given: Callable[[Array, PrecisePoint, bool], Array]
    breaks: Callable[[Array], Array]
    range: Interval
    mean_and_sd: Callable[[], tuple[float, float]]
    tail_index: float

    @property
    def support(self) -> Interval:
        return self.range

    def log_density(self, at: PrecisePoint, given: Hyperparameters | None = None) -> Array:
        return log_average(self.over, self.log_pdf_given, self.breaks, at.x)

    def _tail(self, x: Array, upper: bool) -> Array:
        def log_tail(t: Array, at: PrecisePoint) -> Array:
            return np.log(self.tail_given(t, at, upper))

        return np.minimum(np.exp(log_average(self.over, log_tail, self.breaks, x)), 1)

    def order(self, end: float) -> float:
        return self.tail_index if np.isinf(end) else 1.0

    @cached_property
    def _mean_and_sd(self) -> tuple[float, float]:
        return self.mean_and_sd()


def cheaply(distribution: Prior) -> Prior:
    """Return a distribution's table if its density is a costly integral, and else itself."""
    return getattr(distribution, "tabulated", distribution)


@runtime_checkable
class CostlyQuantiles(Protocol):
    def rough_quantile(self, q: Array) -> Array: ...


def rough_quantile(prior: Prior, q: Array) -> Array:
    """Return many quantiles at once, to about four digits if exact ones are costly."""
    return prior.rough_quantile(q) if isinstance(prior, CostlyQuantiles) else prior.quantile(q)
