"""A PyMC model's log density and its gradient as machine code, compiled once per structure."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError

from bayeskit import internals
from bayeskit.compile_cache import compiling
from bayeskit.errors import InputError
from bayeskit.inference import preconditioning
from bayeskit.inference.nuts import Gradient
from bayeskit.model.graph import ModelGraph
from bayeskit.model.graph.numba_op import NumbaOp
from bayeskit.model.graph.tensors import Tensor, data_inputs, graph_work, substituted
from bayeskit.model.variable import Data
from bayeskit.numerics import Array

_compiled: WeakKeyDictionary[ModelGraph, _Compiled] = WeakKeyDictionary()


def bind(graph: ModelGraph, numbers: Data, centred: bool) -> Callable[[Array], Gradient]:
    """Given a preconditioner's table, the result gives the density on the sampler's coordinates."""
    with graph_work(), compiling():
        if graph not in _compiled:
            _compiled[graph] = _Compiled(graph, numbers)
    compiled = _compiled[graph]
    scalars = np.array([centred, *(numbers[name] for name in compiled.scalars)], float)
    arrays = [np.array(numbers[name], float, order="C") for name in compiled.arrays]
    return partial(_guarded, partial(compiled.function, scalars, *arrays))


def _guarded(function: Callable[[Array, Array], tuple[float, Array]], table: Array) -> Gradient:
    def density(u: Array) -> tuple[float, Array]:
        try:
            return function(table, u)
        except Exception:  # such as a singular matrix; nutpie counts it as a divergence
            return -math.inf, np.full(len(u), np.nan)

    return density


class _Compiled:
    """Its function takes every scalar in one vector, which is quicker than one by one."""

    def __init__(self, graph: ModelGraph, numbers: Data) -> None:
        coordinates = graph.coordinates
        log_density, size = coordinates.stable_log_density, coordinates.size
        gradient = _gradient(log_density, coordinates.z)

        shared = data_inputs([log_density, gradient])
        scalars = [own for own in shared if own.name in numbers and not own.ndim]
        arrays = {own: own.type() for own in shared if own.name in numbers and own.ndim}
        self.scalars = [own.name for own in scalars]
        self.arrays = [own.name for own in arrays]

        packed, table, u = pt.vector(), pt.matrix(), pt.vector()
        work = NumbaOp(preconditioning.forward, (6, size))(table, u)
        swaps = {own: pt.constant(own.get_value()) for own in shared if own.name not in numbers}
        swaps |= {own: packed[index] for index, own in enumerate(scalars, 1)}
        swaps |= {coordinates.centred: packed[0], coordinates.z: work[preconditioning.Z]} | arrays
        log_density, gradient = substituted([log_density, gradient], swaps)
        outputs = [
            pt.scalar_from_tensor(log_density + work[preconditioning.LOG_JACOBIAN].sum()),
            NumbaOp(preconditioning.backward, (size,))(table, work, gradient),
        ]
        self.function = internals.compile_bare([packed, *arrays.values(), table, u], outputs)


def _gradient(log_density: Tensor, z: Tensor) -> Tensor:
    try:
        return pt.grad(log_density, z, disconnected_inputs="ignore")
    except (NotImplementedError, NullTypeGradError) as error:
        raise InputError(
            f"NUTS needs the gradient of the model's log density, and there is none: {error}"
        ) from error
