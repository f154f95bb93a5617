"""A quantity's unbounded scale: the log for a positive one, the logit for a rate."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from bayeskit.inference.quantities import locate
from bayeskit.model import Model
from bayeskit.model.expressions.propagation import propagate
from bayeskit.model.expressions.tails import HasSpans
from bayeskit.model.spans import Span
from bayeskit.numerics import POSITIVE, REAL, UNIT, Array, Floats, Interval, inside, within
from bayeskit.numerics.point import constrain, unconstrain
from bayeskit.posterior import Posterior
from bayeskit.priors import Normal, Prior

SD_LEVELS = ndtr(np.array([-1.0, 0.0, 1.0]))  # the median, and the ends of the central 68%

_LINKS = {
    REAL: "{0}",
    POSITIVE: "log({0})",
    UNIT: "logit({0})",
    (-1.0, np.inf): "log(1 + ({0}))",  # a relative change
    (-1.0, 1.0): "logit((1 + ({0})) / 2)",  # a difference of rates, or a correlation
}


@dataclass(frozen=True)
class Scale:
    range: Interval = REAL

    @staticmethod
    def over(limits: Interval) -> Scale:
        """Any other bounds only restrict a value, and say nothing of its kind."""
        if limits in _LINKS:
            return Scale(limits)
        return Scale(next(own for own in (UNIT, POSITIVE, REAL) if within(limits, own)))

    @staticmethod
    def of(model: Model, quantity: str) -> Scale:
        def span(name: str) -> Span:
            own, variable = model.likelihood, model.variable(name)
            if name in own.derived and variable.range == REAL and isinstance(own, HasSpans):
                return own.span(name, model.slots)  # a Deterministic declares no range
            nested = name in model.unknowns and name not in model.slots
            return Span.between(*model.support(name) if nested else variable.range)

        expression = model.names.expression(_operand(model, quantity))
        return Scale.over(propagate(expression.tree, span).range)

    def unbounded(self, x: Floats) -> Array:
        return unconstrain(inside(np.asarray(x, float), self.range), *self.range)

    def natural(self, z: Floats) -> Array:
        return constrain(np.asarray(z, float), *self.range)[0].x

    def centre_and_spread(self, distribution: Posterior | Prior) -> tuple[float, float]:
        """The median, and half the central 68% interval."""
        low, median, high = self.unbounded(distribution.quantile(SD_LEVELS))
        return float(median), float(high - low) / 2

    def believing(self, model: Model, quantity: str, centre: float, sd: float) -> Model:
        """The model with a normal belief on this scale."""
        text = _LINKS[self.range].format(_operand(model, quantity))
        return model.with_belief(text, Normal(centre, sd))


def _operand(model: Model, quantity: str) -> str:
    """As it is written inside an expression."""
    variable, _ = locate(model, quantity)
    if variable.isidentifier() or model.names.formula(variable):
        return quantity
    return f"`{variable}`{quantity.removeprefix(variable)}"
