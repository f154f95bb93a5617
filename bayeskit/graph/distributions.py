"""Reads a distribution's parameters from a PyMC random variable's graph."""

import numpy as np
import pytensor.tensor as pt

from bayeskit.priors.tensors import Tensor, evaluated, is_random, kind, parameters

__all__ = ["is_random", "kind", "parameters"]  # defined beside the priors, which need them too

# The class of PyMC's operation -> where its location and scale are among its parameters.
LOCATION_SCALE = {
    "CauchyRV": (0, 1),
    "LaplaceRV": (0, 1),
    "LogNormalRV": (0, 1),
    "LogitNormal": (0, 1),
    "MvNormalRV": (0, 1),
    "NormalRV": (0, 1),
    "StudentTRV": (1, 2),
    "ZeroSumNormalRV": (None, 0),
}


def location_and_scale(variable: Tensor) -> tuple[Tensor, Tensor]:
    """Return the location and the scale, which for a multivariate normal is the covariance."""
    values = parameters(variable)
    location, scale = LOCATION_SCALE[kind(variable)]
    return pt.constant(0.0) if location is None else values[location], values[scale]


def is_exchangeable(variable: Tensor) -> bool:
    """Whether the elements along the last axis are independent and alike, given the parameters."""

    def alike(value: Tensor) -> bool:
        if not value.ndim or value.type.shape[-1] == 1:
            return True
        return not is_random(value) and not np.ptp(evaluated(value)[0], axis=-1).any()

    elementwise = variable.owner.op.ndim_supp == 0 and kind(variable) != "MixtureRV"
    return elementwise and all(map(alike, parameters(variable)))
