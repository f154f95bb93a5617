"""PyTensor helpers for reading a distribution's graph. Importing this module loads PyMC."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from bayeskit.compile_cache import import_pytensor
from bayeskit.numerics import Array
from bayeskit.process import exclusive

import_pytensor()

import pytensor  # noqa: E402
from pymc.distributions.distribution import SymbolicRandomVariable  # noqa: E402
from pytensor.compile.mode import Mode  # noqa: E402
from pytensor.graph import Constant  # noqa: E402
from pytensor.graph.traversal import ancestors  # noqa: E402
from pytensor.tensor.random.op import RandomVariable  # noqa: E402

type Tensor = Any  # a PyTensor variable; PyTensor has no usable type hints

INTERPRETED = Mode("py", None)
_FLAGS = {
    "floatX": "float64",  # whatever the user's setting: NUTS and the evidence need the digits
    "numba__fastmath": False,  # it may regroup (x - mean) * scale, and lose data far from zero
    "numba__cache": False,  # its entries have no checksum, and outlive the code that made them
    "traceback__limit": 0,  # noting where each node was made takes a tenth of the time
}


@contextmanager
def graph_work() -> Iterator[None]:
    """Hold the process lock, as PyTensor is not thread-safe, and apply our PyTensor settings."""
    with exclusive(), pytensor.config.change_flags(**_FLAGS), np.errstate(all="ignore"):
        yield


@contextmanager
def interpreting() -> Iterator[None]:
    """Do `graph_work` without the C compiler, which takes seconds over each loop in a graph."""
    with graph_work(), pytensor.config.change_flags(cxx=""):
        yield


def evaluated(*graphs: Tensor) -> list[Array]:
    """Return the values of graphs that have no inputs."""
    if all(isinstance(graph, Constant) for graph in graphs):
        return [np.asarray(graph.data) for graph in graphs]
    with interpreting():
        return list(map(np.asarray, pytensor.function([], list(graphs), mode=INTERPRETED)()))


def kind(variable: Tensor) -> str:
    return type(variable.owner.op).__name__


def parameters(variable: Tensor) -> list[Tensor]:
    """Return a distribution's inputs, without its random generator and, where known, its size."""
    node = variable.owner
    if isinstance(node.op, RandomVariable) or getattr(node.op, "extended_signature", None):
        return list(node.op.dist_params(node))
    return [value for value in node.inputs if hasattr(value.type, "dtype")]


def is_distribution(variable: Tensor) -> bool:
    random = RandomVariable | SymbolicRandomVariable
    return bool(variable.owner) and isinstance(variable.owner.op, random)


def is_random(*graphs: Tensor) -> bool:
    return any(map(is_distribution, ancestors(graphs)))
