"""Normal approximations as PyTensor graphs, by which a variable can be standardised."""

from __future__ import annotations

import math
from typing import NamedTuple

import pytensor.tensor as pt

from bayeskit.graph.tensors import Tensor
from bayeskit.priors.forms import Bounds


class Approximation(NamedTuple):
    """A rough normal distribution for a variable's unconstrained value."""

    location: Tensor
    scale: Tensor

    @staticmethod
    def of_logit_beta(alpha: Tensor, beta: Tensor) -> Approximation:
        """Approximate the logit of a Beta variable, with cheap forms of digamma and trigamma."""
        means = [pt.log(shape + 0.5) - 1 / shape for shape in (alpha, beta)]
        variance = sum(1 / (shape + 0.5) + 1 / shape**2 for shape in (alpha, beta))
        return Approximation(means[0] - means[1], pt.sqrt(variance))

    @property
    def is_standard(self) -> bool:
        known = (
            pt.get_underlying_scalar_constant_value(part, raise_not_constant=False) for part in self
        )
        return tuple(known) == (0, 1)

    def times(self, other: Approximation) -> Approximation:
        """Return the normalised product of the two densities, which weights each by precision."""
        total = self.scale**2 + other.scale**2
        location = (other.scale**2 * self.location + self.scale**2 * other.location) / total
        return Approximation(location, self.scale * (other.scale / pt.sqrt(total)))

    def confined(self, bounds: Bounds) -> Approximation:
        """Approximate it once truncated to the bounds, on PyMC's interval-transformed scale."""
        finite = [not (isinstance(end, float) and math.isinf(end)) for end in bounds]
        location, variance = 0.0, 0.0
        for sign, end, is_finite in zip((1, -1), bounds, finite, strict=True):
            if is_finite:
                peak = pt.arcsinh(sign * (self.location - end) / self.scale / 2)
                log_distance = peak + pt.log(self.scale)
                location = location + (sign * log_distance if finite[0] else log_distance)
                variance = variance + pt.sigmoid(-2 * peak)
        return Approximation(location, pt.sqrt(variance)) if any(finite) else self
