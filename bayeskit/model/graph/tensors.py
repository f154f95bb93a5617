"""Evaluating PyTensor graphs without compiling them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, FunctionGraph, vectorize_graph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.traversal import graph_inputs, toposort, walk
from pytensor.tensor.basic import AllocEmpty, MakeVector
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.rewriting.math import is_neg
from pytensor.tensor.rewriting.subtensor import local_blockwise_inc_subtensor

from bayeskit.model.variable import Data
from bayeskit.numerics import Array
from bayeskit.priors.tensors import INTERPRETED, Tensor, evaluated, graph_work, interpreting

__all__ = ["Tensor", "evaluated", "graph_work"]  # defined beside the priors, which need them too

type PyMCModel = Any  # PyMC has no usable type hints

_ARITHMETIC = Elemwise, CAReduce, DimShuffle, MakeVector
_SATURATING = pt.exp, pt.expm1, pt.sigmoid, pt.erf, pt.erfc  # `stabilised` must see these
_CHECKS_AS_ZERO_DENSITY = local_check_parameter_to_ninf_switch  # so that they raise nothing
_CHUNK = 2**20  # numbers in a temporary array


def like(variable: Tensor, value: Tensor | Array) -> Tensor:
    """``value``, made fit to replace ``variable``."""
    tensor = pt.as_tensor(value).astype(variable.dtype)
    if tensor.type.shape == variable.type.shape:
        return tensor
    return pt.specify_shape(tensor, variable.type.shape)


def substituted(graphs: Sequence[Tensor], swaps: Mapping[Tensor, Tensor]) -> list[Tensor]:
    """Each swap takes the type of what it replaces.

    As ``graph_replace``, but several times quicker: it copies only what lies after a swap, once.
    """
    made = {old: like(old, new) for old, new in swaps.items()}
    for node in toposort(graphs, blockers=swaps):
        if not made.keys().isdisjoint(node.inputs):
            copy = node.clone()
            copy.inputs = [made.get(own, own) for own in node.inputs]
            for old, new in zip(node.outputs, copy.outputs, strict=True):
                made.setdefault(old, new)
    return [made.get(graph, graph) for graph in graphs]


def rewritten(graphs: Sequence[Tensor], *rewrites: Any) -> list[Tensor]:
    """Copies, with these node rewriters applied throughout."""
    copy = FunctionGraph(outputs=list(graphs), copy_inputs=False)
    in2out(*rewrites).rewrite(copy)
    return copy.outputs


def log_add(first: Tensor, second: Tensor) -> Tensor:
    """log(exp(first) + exp(second)), with a finite gradient even where one of them is -inf."""
    return pt.maximum(first, second) + pt.softplus(-abs(first - second))


def saturates(graph: Tensor) -> bool:
    """Whether it has an operation that overflows, or rounds to a limit, at a modest input."""
    return any(node.op in _SATURATING for node in toposort([graph]))


def stabilised(log_density: Tensor) -> Tensor:
    """Rewritten to keep its digits, as it must be before a gradient is taken."""
    [safe] = rewritten([log_density], _CHECKS_AS_ZERO_DENSITY)
    return rewritten([rewrite_pregrad(safe)], _log_of_complement)[0]


@node_rewriter([pt.log1p])  # type: ignore[untyped-decorator]
def _log_of_complement(_graph: object, node: Tensor) -> list[Tensor] | None:
    """PyTensor leaves log(1 - sigmoid(x)) until after the gradient, which is NaN from x = 37."""
    rate = is_neg(node.inputs[0])
    if rate is None or not rate.owner or rate.owner.op != pt.sigmoid:
        return None
    return [like(node.outputs[0], -pt.softplus(rate.owner.inputs[0]))]


def data_inputs(graphs: Sequence[Tensor]) -> list[Tensor]:
    """The ``pm.Data`` that these graphs read. Dimensions' lengths are among them."""
    found = (variable for variable in graph_inputs(graphs) if isinstance(variable, SharedVariable))
    return [variable for variable in found if hasattr(variable.type, "dtype")]


def invariants(graph: Tensor, inputs: Collection[Tensor]) -> list[Tensor]:
    """The largest parts of a graph that are plain arithmetic on these inputs and constants."""
    fixed, constant = set(inputs), set[Tensor]()
    for node in toposort([graph]):
        varying = {own for own in node.inputs if not (isinstance(own, Constant) or own in constant)}
        if isinstance(node.op, _ARITHMETIC) and node.op not in _SATURATING and varying <= fixed:
            (fixed if varying else constant).update(node.outputs)

    def is_part(own: Tensor) -> bool:
        """An integer may be a shape, and a scalar is cheaper to pass before it is broadcast."""
        return own in fixed and not (
            own.owner and ("int" in own.dtype or isinstance(own.owner.op, DimShuffle))
        )

    below = walk([graph], lambda own: own.owner.inputs if own.owner and not is_part(own) else None)
    return list(filter(is_part, below))


def interpreted(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Callable[..., list[Array]]:
    """A function that NumPy evaluates, with nothing rewritten or compiled."""
    options = {"on_unused_input": "ignore", "allow_input_downcast": True}
    return pytensor.function(list(inputs), list(outputs), mode=INTERPRETED, **options)


def flattened(graphs: Sequence[Tensor]) -> Hashable:
    """Equal for graphs that are the same, node for node."""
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


# PyTensor's interpreter runs these an element at a time. NumPy has the operations in their place.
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
    """An empty array, as the ordered transform has, would be made for one row at a time."""
    own = node.outputs[0].type
    return None if None in own.shape else [pt.constant(np.zeros(own.shape, own.dtype))]


class Batched:
    """Graphs that NumPy evaluates at many values of some inputs at once, on any data.

    For a few thousand draws this is far quicker than compiling would be.
    """

    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], data: Data) -> None:
        with interpreting():
            self.names = [own.name for own in data_inputs(outputs) if own.name in data]
            slots = {own: own.type() for own in data_inputs(outputs) if own.name in data}
            rows = {
                own: pt.tensor(dtype=own.dtype, shape=(None, *own.type.shape)) for own in inputs
            }
            outputs = substituted(rewritten(outputs, _CHECKS_AS_ZERO_DENSITY, _as_zeros), slots)
            self.ndims = [output.ndim for output in outputs]
            constants = (own for own in graph_inputs(outputs) if isinstance(own, Constant))
            self.width = max((np.size(own.data) for own in constants), default=1)
            outputs = vectorize_graph(outputs, rows)
            outputs = rewritten(outputs, _by_ufuncs, local_blockwise_inc_subtensor)
            self.function = interpreted([*rows.values(), *slots.values()], outputs)

    def __call__(self, rows: Sequence[Array], data: Data) -> list[Array]:
        """Every input and output has a leading axis of the same length."""
        fixed = [np.asarray(data[name], float) for name in self.names]
        width = max(self.width, *map(np.size, fixed), *(own[0].size for own in rows), 1)
        step, chunks = max(_CHUNK // width, 1), []
        for start in range(0, len(rows[0]), step):
            chunk = [own[start : start + step] for own in rows]
            with interpreting():
                results = self.function(*chunk, *fixed)
            chunks.append(
                [
                    np.broadcast_to(own, (len(chunk[0]), *own.shape[own.ndim - ndim :]))
                    for own, ndim in zip(results, self.ndims, strict=True)
                ]
            )
        return [np.concatenate(parts) for parts in zip(*chunks, strict=True)]
