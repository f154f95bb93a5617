"""Bambi's inverse links, without the clipping that keeps a chance from reaching 0 or 1.

Clipped, a likelihood levels off far from the data. A flat prior would have infinite mass there, a
heavy-tailed one no mean, and a gross outlier too little weight.
"""

import sys
from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, FunctionGraph
from pytensor.graph.basic import equal_computations

from bayeskit.graph.distributions import is_random
from bayeskit.graph.layers import operation
from bayeskit.graph.tensors import PyMCModel, Tensor
from bayeskit.internals import bambi_inverse_links

# Past these, where a chance or its gradient would overflow, the log odds go on by an asymptote.
_FAR_PROBIT, _FAR_CLOGLOG = 25.0, 300.0
_MOST_STEPS = 6  # operations in one of Bambi's inverse links


def _inverse_probit(eta: Tensor) -> Tensor:
    near = pt.clip(eta, -_FAR_PROBIT, _FAR_PROBIT)
    sign = pt.switch(eta < 0, -1.0, 1.0)
    tail = pt.erfc(sign * near * 0.5**0.5) / 2
    return pt.sigmoid(sign * (pt.log(1 / tail - 1) + (eta**2 - near**2) / 2))


def _inverse_cloglog(eta: Tensor) -> Tensor:
    near = pt.clip(eta, -_FAR_CLOGLOG, _FAR_CLOGLOG)
    hazard = pt.exp(near)
    return pt.sigmoid(hazard + pt.log(-pt.expm1(-hazard)) + (1 + hazard) * (eta - near))


# Each is written as a sigmoid, for which PyTensor computes log(p) and log(1 - p) stably.
UNCLIPPED: dict[str, Callable[[Tensor], Tensor]] = {
    "logit": pt.sigmoid,
    "probit": _inverse_probit,
    "cloglog": _inverse_cloglog,
}


def unclipped(model: PyMCModel) -> PyMCModel:
    """Replace each of Bambi's clipped inverse links in the model, in place."""
    if "bambi" not in sys.modules:
        return model
    graph = FunctionGraph(outputs=[*model.observed_RVs, *model.potentials], clone=False)
    for node in graph.toposort():
        if _is_clip(node) and (chance := _unclipped_chance(node.outputs[0])) is not None:
            graph.replace(node.outputs[0], chance, import_missing=True)
    return model


def _is_clip(node: Apply) -> bool:
    """Whether it replaces some values by Bambi's ceiling, which is just below 1."""
    if operation(node) != "Switch":
        return False
    value = pt.get_underlying_scalar_constant_value(node.inputs[1], raise_not_constant=False)
    return bool(value == 1 - np.finfo(float).eps)


def _unclipped_chance(chance: Tensor) -> Tensor | None:
    """Return the unclipped form of one of Bambi's inverse links, or None for any other graph.

    The link's argument is found by walking back through the graph.
    """
    clipped, eta = bambi_inverse_links(), chance
    for _ in range(_MOST_STEPS):
        eta = next(filter(is_random, reversed(eta.owner.inputs if eta.owner else [])), eta)
        for name, inverse in UNCLIPPED.items():
            if equal_computations([clipped[name](eta)], [chance]):
                return inverse(eta)
    return None
