"""Numba functions as PyTensor operations."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import pytensor.tensor as pt
from pytensor.gradient import grad_undefined
from pytensor.graph import Apply, Op

from bayeskit import internals
from bayeskit.graph.tensors import Tensor
from bayeskit.numerics import Array


class NumbaOp(Op):  # type: ignore[misc]
    """An operation that calls ``function`` on arrays, for a new array of the given shape."""

    __props__ = ("function", "shape")

    def __init__(self, function: Callable[..., Array], shape: tuple[int, ...]) -> None:
        self.function, self.shape = function, shape

    def make_node(self, *inputs: Tensor) -> Apply:
        output = pt.tensor(dtype="float64", shape=self.shape)
        return Apply(self, [pt.as_tensor(value) for value in inputs], [output])

    def perform(self, node: Apply, inputs: Sequence[Array], outputs: list[list[Array]]) -> None:
        outputs[0][0] = self.function(*inputs)


class ValueAndGradient(NumbaOp):
    """An operation whose output is a value, followed by its gradient in the first input."""

    def pullback(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], cotangents: Sequence[Tensor]
    ) -> list[Tensor]:
        data = [grad_undefined(self, index, inputs[index]) for index in range(1, len(inputs))]
        return [cotangents[0][0] * outputs[0][1:], *data]


internals.register_numba_op(NumbaOp)
