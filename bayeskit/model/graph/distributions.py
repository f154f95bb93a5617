"""What a PyMC random variable's graph says of its distribution."""

import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable

from bayeskit.model.graph.tensors import Tensor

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


def kind(variable: Tensor) -> str:
    return type(variable.owner.op).__name__


def parameters(variable: Tensor) -> list[Tensor]:
    """A distribution's inputs, less its random generator and, where that can be told, its size."""
    node = variable.owner
    if isinstance(node.op, RandomVariable) or getattr(node.op, "extended_signature", None):
        return list(node.op.dist_params(node))
    return [value for value in node.inputs if hasattr(value.type, "dtype")]


def location_and_scale(variable: Tensor) -> tuple[Tensor, Tensor]:
    """For a multivariate normal, the scale is its covariance."""
    values = parameters(variable)
    location, scale = LOCATION_SCALE[kind(variable)]
    return pt.constant(0.0) if location is None else values[location], values[scale]


def is_random(*graphs: Tensor) -> bool:
    random = RandomVariable | SymbolicRandomVariable
    return any(v.owner and isinstance(v.owner.op, random) for v in ancestors(graphs))
