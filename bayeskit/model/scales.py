"""A quantity's unbounded scale: the log for a positive one, the logit for a rate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtr

from bayeskit.expressions.propagation import propagate
from bayeskit.expressions.spans import Span
from bayeskit.model.protocols import HasSpans
from bayeskit.numerics import POSITIVE, REAL, UNIT, Array, Floats, Interval, inside, quietly, within
from bayeskit.numerics.point import constrain, unconstrain
from bayeskit.posterior import Posterior
from bayeskit.priors import LogitNormal, LogNormal, Normal, Prior

if TYPE_CHECKING:
    from bayeskit.model.model import Model

SD_LEVELS = ndtr(np.array([-1.0, 0.0, 1.0]))  # the median, and the ends of the central 68%

_LINKS = {
    REAL: "{0}",
    POSITIVE: "log({0})",
    UNIT: "logit({0})",
    (-1.0, np.inf): "log(1 + {0})",  # a relative change
    (-np.inf, 1.0): "-log(1 - {0})",  # a relative reduction
    (-1.0, 1.0): "logit((1 + {0}) / 2)",  # a difference of rates, or a correlation
}
_NORMAL_FAMILIES: dict[Interval, type[Normal | LogNormal | LogitNormal]] = {
    REAL: Normal,
    POSITIVE: LogNormal,
    UNIT: LogitNormal,
}


@dataclass(frozen=True)
class Scale:
    range: Interval = REAL

    @staticmethod
    def over(limits: Interval) -> Scale:
        """Return the scale for a range, or for the narrowest standard range that contains it."""
        if limits in _LINKS:
            return Scale(limits)
        return Scale(next(kind for kind in (UNIT, POSITIVE, REAL) if within(limits, kind)))

    @staticmethod
    def of(model: Model, quantity: str) -> Scale:
        def span(name: str) -> Span:
            likelihood, variable = model.likelihood, model.variable(name)
            undeclared = name in likelihood.derived and variable.range == REAL
            if undeclared and isinstance(likelihood, HasSpans):  # a Deterministic declares no range
                return likelihood.span(name, model.slots)
            nested = name in model.unknowns and name not in model.slots
            return Span.between(*model.support(name) if nested else variable.range)

        return Scale.over(propagate(model.names.expression(quantity).tree, span).range)

    @property
    def link(self) -> str:
        """The function that takes a value to this scale, as text with a place for the value."""
        return _LINKS[self.range]

    @property
    def normal_family(self) -> type[Normal | LogNormal | LogitNormal] | None:
        """The family that is normal on this scale, if there is one."""
        return _NORMAL_FAMILIES.get(self.range)

    def unbounded(self, x: Floats) -> Array:
        return unconstrain(inside(np.asarray(x, float), self.range), *self.range)

    def natural(self, z: Floats) -> Array:
        return constrain(np.asarray(z, float), *self.range)[0].x

    @quietly
    def log_density(self, distribution: Prior, z: Array) -> Array:
        """Return the log density that a quantity's distribution has on this scale."""
        point, log_slope = constrain(z, *self.range)
        lower, upper = distribution.support
        possible = (lower <= point.x) & (point.x <= upper)
        heights = np.where(possible, distribution.log_density(point) + log_slope, -np.inf)
        return np.where(heights > -1e250, heights, -np.inf)

    def centre_and_spread(self, distribution: Posterior | Prior) -> tuple[float, float]:
        """Return the median, and half the width of the central 68% interval, on this scale."""
        low, median, high = self.unbounded(distribution.quantile(SD_LEVELS))
        return float(median), float(high - low) / 2

    def linked(self, model: Model, quantity: str) -> str:
        """Return the expression that takes a quantity to this scale."""
        if self.range == REAL:
            return quantity
        if not model.names.formula(quantity):
            quantity = model.names.expression(quantity).spelled
        elif not (quantity.isidentifier() or self.normal_family):
            quantity = f"({quantity})"
        return self.link.format(quantity)

    def normal_prior(
        self, model: Model, quantity: str, centre: float, sd: float
    ) -> dict[str, Prior]:
        """Return a prior that is normal on this scale, as `Model.with_priors` takes it."""
        if family := self.normal_family:
            return {quantity: family(centre, sd)}
        return {self.linked(model, quantity): Normal(centre, sd)}
