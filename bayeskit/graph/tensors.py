"""Substitutes in, rewrites and evaluates PyTensor graphs without compiling them."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pymc.pytensorf import reseed_rngs, rewrite_pregrad
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Constant, FunctionGraph, vectorize_graph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import graph_inputs, toposort, walk
from pytensor.scan.op import Scan
from pytensor.tensor.basic import AllocEmpty, MakeVector
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.rewriting.math import is_neg
from pytensor.tensor.rewriting.subtensor import local_blockwise_inc_subtensor

from bayeskit.numerics import Array
from bayeskit.priors.tensors import INTERPRETED, Tensor, evaluated, graph_work, interpreting
from bayeskit.variable import Data

__all__ = ["Tensor", "evaluated", "graph_work"]  # defined beside the priors, which need them too

type PyMCModel = Any  # PyMC has no usable type hints

_ARITHMETIC = Elemwise, CAReduce, DimShuffle, MakeVector
_SATURATING = pt.exp, pt.expm1, pt.sigmoid, pt.erf, pt.erfc  # these overflow or round
_CHECKS_AS_ZERO_DENSITY = local_check_parameter_to_ninf_switch  # rather than an exception
_CHUNK = 2**20  # numbers in a temporary array


def like(variable: Tensor, value: Tensor | Array) -> Tensor:
    """Return ``value`` with the dtype and static shape of ``variable``, so it can replace it."""
    tensor = pt.as_tensor(value).astype(variable.dtype)
    if tensor.type.shape == variable.type.shape:
        return tensor
    return pt.specify_shape(tensor, variable.type.shape)


def substituted(graphs: Sequence[Tensor], swaps: Mapping[Tensor, Tensor]) -> list[Tensor]:
    """Return the graphs with variables replaced, each replacement cast to the old one's type.

    This is several times quicker than ``graph_replace``, since it copies only the nodes that depend
    on a replaced variable, and each of them once.
    """
    replaced = {
        old: new if getattr(new, "type", None) == old.type else like(old, new)
        for old, new in swaps.items()
    }
    for node in toposort(graphs, blockers=swaps):
        if not replaced.keys().isdisjoint(node.inputs):
            copy = node.clone()
            copy.inputs = [replaced.get(operand, operand) for operand in node.inputs]
            for old, new in zip(node.outputs, copy.outputs, strict=True):
                replaced.setdefault(old, new)
    return [replaced.get(graph, graph) for graph in graphs]


def retyped(graphs: Sequence[Tensor], swaps: Mapping[Tensor, Tensor]) -> list[Tensor]:
    """Return copies of the graphs with inputs replaced, and every static shape worked out anew."""
    replaced = dict(swaps)
    for node in toposort(graphs):
        inputs = [replaced.get(operand, operand) for operand in node.inputs]
        copy = node.clone_with_new_inputs(inputs, strict=False)
        replaced |= zip(node.outputs, copy.outputs, strict=True)
    return [replaced.get(graph, graph) for graph in graphs]


def rewritten(graphs: Sequence[Tensor], *rewrites: Any) -> list[Tensor]:
    """Return copies of the graphs, with these node rewriters applied throughout."""
    copy = FunctionGraph(outputs=list(graphs), copy_inputs=False)
    in2out(*rewrites).rewrite(copy)
    return copy.outputs


def simplified(graphs: Sequence[Tensor]) -> list[Tensor]:
    """Return copies of the graphs with shapes worked out, constants folded and repeats merged."""
    copy = FunctionGraph(outputs=list(graphs), copy_inputs=False)
    return rewrite_graph(copy, include=("ShapeOpt", "canonicalize")).outputs


def log_add(first: Tensor, second: Tensor) -> Tensor:
    """Return log(exp(first) + exp(second)), with a finite gradient even if one is -inf."""
    return pt.maximum(first, second) + pt.softplus(-abs(first - second))


def has_loop(graphs: Sequence[Tensor]) -> bool:
    """Whether they have a ``scan``, as a time series does, even inside another operation."""
    operations = (getattr(node.op, "core_op", node.op) for node in toposort(graphs))
    return any(
        isinstance(op, Scan) or (isinstance(op, OpFromGraph) and has_loop(op.inner_outputs))
        for op in operations
    )


def saturates(graph: Tensor) -> bool:
    """Whether it has an operation that overflows, or rounds to a limit, at a modest input."""
    return any(node.op in _SATURATING for node in toposort([graph]))


def stabilised(log_density: Tensor) -> Tensor:
    """Apply the rewrites for numerical stability, which must precede taking a gradient."""
    [safe] = rewritten([log_density], _CHECKS_AS_ZERO_DENSITY)
    return rewritten([rewrite_pregrad(safe)], _log_of_complement)[0]


def with_gradient(log_density: Tensor, z: Tensor) -> list[Tensor]:
    """Return the `stabilised` log density and its gradient."""
    stable = stabilised(log_density).astype("float64")
    return [stable, pt.grad(stable, z, disconnected_inputs="ignore").astype("float64")]


@node_rewriter([pt.log1p])  # type: ignore[untyped-decorator]
def _log_of_complement(_graph: object, node: Tensor) -> list[Tensor] | None:
    """Rewrite log(1 - sigmoid(x)) as -softplus(x).

    PyTensor does so only after taking the gradient, which is then NaN from x = 37 on.
    """
    rate = is_neg(node.inputs[0])
    if rate is None or not rate.owner or rate.owner.op != pt.sigmoid:
        return None
    return [like(node.outputs[0], -pt.softplus(rate.owner.inputs[0]))]


def data_inputs(graphs: Sequence[Tensor]) -> list[Tensor]:
    """Return the ``pm.Data`` that these graphs read, including the lengths of dimensions."""
    found = (variable for variable in graph_inputs(graphs) if isinstance(variable, SharedVariable))
    return [variable for variable in found if hasattr(variable.type, "dtype")]


def invariants(graph: Tensor, inputs: Collection[Tensor]) -> list[Tensor]:
    """Return the largest subgraphs that are plain arithmetic on these inputs and constants."""
    fixed, constant = set(inputs), set[Tensor]()
    for node in toposort([graph]):
        varying = {
            operand
            for operand in node.inputs
            if not (isinstance(operand, Constant) or operand in constant)
        }
        if isinstance(node.op, _ARITHMETIC) and node.op not in _SATURATING and varying <= fixed:
            (fixed if varying else constant).update(node.outputs)

    def is_part(variable: Tensor) -> bool:
        # An integer may be a shape, and a scalar is cheaper to pass before it is broadcast.
        return variable in fixed and not (
            variable.owner
            and ("int" in variable.dtype or isinstance(variable.owner.op, DimShuffle))
        )

    below = walk(
        [graph],
        lambda variable: (
            variable.owner.inputs if variable.owner and not is_part(variable) else None
        ),
    )
    return list(filter(is_part, below))


def interpreted(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Callable[..., list[Array]]:
    """Return a function that NumPy evaluates, with nothing rewritten or compiled."""
    options = {"on_unused_input": "ignore", "allow_input_downcast": True}
    return pytensor.function(list(inputs), list(outputs), mode=INTERPRETED, **options)


def flattened(graphs: Sequence[Tensor]) -> Hashable:
    """Return a key that is equal for graphs that are the same, node for node."""
    places: dict[Tensor, int] = {}
    steps: list[object] = []

    def place(variable: Tensor) -> int:
        if variable not in places:
            places[variable] = len(places)
            steps.append((variable.type, _content(variable)))
        return places[variable]

    for node in toposort(graphs):
        steps.append((type(node.op), node.op, tuple(map(place, node.inputs))))
        steps.append(tuple(map(place, node.outputs)))
    outputs = tuple(map(place, graphs))
    return tuple(steps), outputs


def _content(variable: Tensor) -> Hashable:
    if isinstance(variable, SharedVariable):  # one of our inputs, or a random stream
        return variable.name if hasattr(variable, "dtype") else None
    if isinstance(variable, Constant):
        data = variable.data
        return (
            (data.shape, data.tobytes()) if isinstance(data, np.ndarray) else variable.signature()
        )
    return None


# PyTensor's interpreter runs these an element at a time, so they are rewritten with NumPy's ufuncs.
_BY_UFUNCS: dict[Any, Callable[..., Tensor]] = {
    pt.softplus: lambda x: pt.maximum(x, 0) + pt.log1p(pt.exp(-abs(x))),
    pt.log1mexp: lambda x: pt.switch(x < -np.log(2), pt.log1p(-pt.exp(x)), pt.log(-pt.expm1(x))),
    pt.clip: lambda x, low, high: pt.minimum(pt.maximum(x, low), high),
}


@node_rewriter(list(_BY_UFUNCS))  # type: ignore[untyped-decorator]
def _by_ufuncs(_graph: object, node: Tensor) -> list[Tensor] | None:
    new = _BY_UFUNCS[node.op](*node.inputs)
    return [new] if new.type == node.outputs[0].type else None


@node_rewriter([AllocEmpty])  # type: ignore[untyped-decorator]
def _as_zeros(_graph: object, node: Tensor) -> list[Tensor] | None:
    """Replace an empty array, as in the ordered transform, by zeros, which can be vectorised."""
    array_type = node.outputs[0].type
    return (
        None
        if None in array_type.shape
        else [pt.constant(np.zeros(array_type.shape, array_type.dtype))]
    )


def rows_of(variable: Tensor) -> Tensor:
    """Return a new input that holds many values of a variable, along a leading axis."""
    return pt.tensor(dtype=variable.dtype, shape=(None, *variable.type.shape))


def _inputs_for_data(graphs: Sequence[Tensor], data: Data) -> dict[Tensor, Tensor]:
    """Map each ``pm.Data`` that the graphs read, and that ``data`` names, to a new input."""
    return {tensor: tensor.type() for tensor in data_inputs(graphs) if tensor.name in data}


class Batched:
    """Graphs that NumPy evaluates at many values of some inputs at once, on any data.

    For a few thousand draws this is far quicker than compiling would be.
    """

    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], data: Data) -> None:
        with interpreting():
            numbers = _inputs_for_data(outputs, data)
            self.names = [tensor.name for tensor in numbers]
            rows = {tensor: rows_of(tensor) for tensor in inputs}
            outputs = substituted(rewritten(outputs, _CHECKS_AS_ZERO_DENSITY, _as_zeros), numbers)
            self.ndims = [output.ndim for output in outputs]
            constants = (tensor for tensor in graph_inputs(outputs) if isinstance(tensor, Constant))
            self.width = max((np.size(constant.data) for constant in constants), default=1)
            outputs = vectorize_graph(outputs, rows)
            outputs = rewritten(outputs, _by_ufuncs, local_blockwise_inc_subtensor)
            self.function = interpreted([*rows.values(), *numbers.values()], outputs)
            operations = [node.op for node in toposort(outputs)]
            self._steps = math.inf if has_loop(outputs) else len(operations)
            self._steps_by_row = sum(isinstance(op, Blockwise) for op in operations)

    def cost(self, rows: int) -> float:
        """Estimate the seconds that a call takes. It is infinite for a graph with a loop."""
        return self._steps * (8e-6 + 1e-9 * rows * self.width) + 1e-5 * rows * self._steps_by_row

    def __call__(self, rows: Sequence[Array], data: Data) -> list[Array]:
        """Evaluate the graphs. Every input and output has a leading axis of the same length."""
        fixed = [np.asarray(data[name], float) for name in self.names]
        width = max(self.width, *map(np.size, fixed), *(array[0].size for array in rows), 1)
        step, chunks = max(_CHUNK // width, 1), []
        for start in range(0, len(rows[0]), step):
            chunk = [array[start : start + step] for array in rows]
            with interpreting():
                results = self.function(*chunk, *fixed)
            chunks.append(
                [
                    np.broadcast_to(result, (len(chunk[0]), *result.shape[result.ndim - ndim :]))
                    for result, ndim in zip(results, self.ndims, strict=True)
                ]
            )
        return [np.concatenate(parts) for parts in zip(*chunks, strict=True)]


class RandomFunction:
    """Graphs of random variables to draw from, given some inputs, on any data.

    NumPy draws them, unless they are ``compiled``, which takes seconds.
    """

    def __init__(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        data: Data,
        compiled: bool = False,
    ) -> None:
        numbers = _inputs_for_data(outputs, data)
        self._names = [tensor.name for tensor in numbers]
        self._function, self._updates = pm.pytensorf.compile(
            [*inputs, *numbers.values()],
            substituted(outputs, numbers),
            mode="NUMBA" if compiled else "FAST_COMPILE",
            on_unused_input="ignore",
            allow_input_downcast=True,
            return_updates=True,
        )

    def reseed(self, rng: np.random.Generator) -> None:
        reseed_rngs(list(self._updates), int(rng.integers(2**63)))

    def __call__(self, values: Sequence[Array | int], data: Data) -> list[Array]:
        return self._function(*values, *(np.asarray(data[name]) for name in self._names))
