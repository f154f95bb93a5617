"""Distributions whose every value costs an integral, so their far tails wait until asked for."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayeskit.numerics import Array, Interval, Panels, PrecisePoint, first_true, quietly
from bayeskit.priors import Hyperparameters, Mixture, Prior

DEPTH = 25.0  # nats, which is enough for a tail of 1e-6
DEPTHS = (DEPTH, 90.0, 750.0)


def smallest_tail(depth: float) -> float:
    """Return the smallest tail probability that a table of this depth gives to four digits."""
    return float(np.exp(-0.6 * depth))


class _TailsOnDemand(Prior):
    """A distribution that reads each probability from the shallowest table accurate enough."""

    depths: tuple[float, ...] = DEPTHS

    @abstractmethod
    def tail_to(self, depth: float, x: Array, upper: bool) -> Array: ...

    def _tail(self, x: Array, upper: bool) -> Array:
        tails, unresolved = np.zeros(x.shape), np.array(x != self.support[upper])
        for depth in self.depths:
            tails[unresolved] = self.tail_to(depth, x[unresolved], upper)
            if not (unresolved := np.array(unresolved & (tails < smallest_tail(depth)))).any():
                break
        # The mass past the deepest table is too small to measure, but must not be reported as 0.
        return np.where(unresolved, np.maximum(tails, np.exp(-self.depths[-1])), tails)

    @quietly
    def mass(self, lower: float, upper: float) -> float:
        ends = np.clip([lower, upper], *self.support)
        for depth in self.depths:
            below, above = (self.tail_to(depth, ends, side) for side in (False, True))
            mass = float(above[0] - above[1] if below[0] > 0.5 else below[1] - below[0])
            if min(below[1], above[0]) >= smallest_tail(depth) or ends[0] >= ends[1]:
                return max(mass, 0.0)
        return max(mass, float(np.exp(-self.depths[-1])))

    def _depth_for(self, q: Array) -> float:
        smallest = np.minimum(q, 1 - q).min(where=(q > 0) & (q < 1), initial=1)
        return next(
            (depth for depth in self.depths if smallest >= smallest_tail(depth)), self.depths[-1]
        )


@dataclass(frozen=True, eq=False, repr=False)
class LazyDensity(_TailsOnDemand):
    """A density that is tabulated on first use, and again more deeply if a far tail needs it."""

    tabulate: Callable[[float], Panels]  # to a depth
    evaluate: Callable[
        [PrecisePoint], Array
    ]  # the normalised log density at a flat array of points
    range: Interval
    orders: Callable[[float], float]
    depths: tuple[float, ...] = DEPTHS
    _tables: dict[float, Panels] = field(default_factory=dict)

    @property
    def support(self) -> Interval:
        return self.range

    def order(self, end: float) -> float:
        return self.orders(end)

    def table(self, depth: float = DEPTH) -> Panels:
        if depth not in self._tables:
            self._tables[depth] = self.tabulate(depth)
        return self._tables[depth]

    def tail_to(self, depth: float, x: Array, upper: bool) -> Array:
        return self.table(depth).tail(x, upper)

    def _tail_quantile(self, q: Array, upper: bool) -> Array:
        return self.table(self._depth_for(q)).tail_quantile(q, upper)

    @cached_property
    def panels(self) -> Panels:
        return self.table(self.depths[-1])

    @cached_property
    def landmarks(self) -> Array:
        table = self.table()
        marks = np.unique(table.place(np.linspace(table.rows.left, table.rows.right, 3)))
        return marks[np.isfinite(marks)]

    @cached_property
    def _bulk(self) -> Panels:
        return self.table().trimmed(smallest_tail(DEPTH))

    @quietly
    def log_density(self, at: PrecisePoint, given: Hyperparameters | None = None) -> Array:
        at = PrecisePoint(*np.broadcast_arrays(*at))
        values = np.array(self._bulk.log_density(at))
        beyond = (values == -np.inf) & (self.range[0] <= at.x) & (at.x <= self.range[1])
        if beyond.any():
            values[beyond] = self.evaluate(at.map(lambda array: array[beyond]))
        return values

    def mode(self) -> float:
        # A density that levels off at a bound has its mode there, not on a ripple of the table.
        mode = super().mode()
        for end in filter(np.isfinite, self.range):
            if self.logpdf(end) > self.logpdf(mode) - 1e-5:
                return end
        return mode

    @cached_property
    @quietly
    def _mean_and_sd(self) -> tuple[float, float]:
        for depth in self.depths:
            z, log_weights = self.table(depth).rows.nodes
            x, weights = self.table(depth).place(z.ravel()), np.exp(log_weights.ravel())
            held = (weights > 0) & np.isfinite(x)
            x, weights = x[held], weights[held]
            centre = x[np.argmax(weights)]
            mean = centre + weights @ (x - centre)
            deviations = np.sqrt(weights) * (x - mean)
            # The highest moment that exists must owe next to nothing to the table's ends.
            terms = deviations**2 if self.moments > 2 else weights * np.abs(x - mean)
            tails = np.minimum(np.cumsum(weights), np.cumsum(weights[::-1])[::-1])
            if terms[tails < np.exp(-0.8 * depth)].sum() <= 3e-5 * terms.sum():
                break
        return mean, float(np.linalg.norm(deviations))


class _LazyMixture(_TailsOnDemand, Mixture):
    """A mixture tabulated to one depth, so that a negligible component forces no deeper table."""

    def tail_to(self, depth: float, x: Array, upper: bool) -> Array:
        total = np.zeros(x.shape)
        for weight, part in zip(self.weights, self.components, strict=True):
            if weight and isinstance(part, LazyDensity):
                total += weight * part.tail_to(depth, x, upper)
        return np.minimum(total, 1)

    def _tail_quantile(self, q: Array, upper: bool) -> Array:
        # Between separated components the cdf is level to the last bit. Take the gap's middle.
        depth, (start, end) = self._depth_for(q), self.support[:: -1 if upper else 1]
        levels = q + np.multiply.outer([-1e-10, 1e-10], np.minimum(q, 1 - q))
        ends = np.full(levels.shape, start), np.full(levels.shape, end)
        return first_true(lambda x: self.tail_to(depth, x, upper) >= levels, *ends).mean(0)


def mixed(weights: Array, parts: Sequence[LazyDensity]) -> Prior:
    return parts[0] if len(parts) == 1 else _LazyMixture(list(parts), weights)


def table_of(distribution: Prior, depth: float) -> Panels:
    """Return any distribution's table, leaving out about exp(-depth) of its mass."""
    if isinstance(distribution, LazyDensity):
        return distribution.table(depth)
    return distribution.panels.trimmed(np.exp(-depth))
