"""A PyTensor graph that can be called on arrays of draws, or recorded on a tape."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import graph_replace

from bayeskit.numerics import Array
from bayeskit.symbolic.machine import compile_graph
from bayeskit.symbolic.tape import Opaque


class GraphFunction(Opaque):
    """From numbers and vectors of fixed lengths to one vector. Leading axes broadcast."""

    def __init__(self, inputs: Sequence[Any], output: Any) -> None:
        self.inputs, self.output = inputs, output

    def symbolic(self, *variables: Any) -> Any:
        swaps = {
            own: pt.specify_shape(pt.as_tensor(given, dtype=own.dtype), own.type.shape)
            for own, given in zip(self.inputs, variables, strict=True)
            if own.type.shape != (0,)
        }
        return graph_replace(self.output, swaps, strict=False)

    @cached_property
    def _compiled(self) -> Any:
        row, used, parts = pt.vector(), 0, []
        for own in self.inputs:
            [size] = own.type.shape or [1]
            parts.append(row[used : used + size] if own.ndim else row[used])
            used += size
        return compile_graph([row], [self.symbolic(*parts)])

    def numeric(self, *values: Any) -> Array:
        pairs = zip(self.inputs, map(np.asarray, values), strict=True)
        blocks = [value if own.ndim else value[..., None] for own, value in pairs]
        leading = np.broadcast_shapes(*(block.shape[:-1] for block in blocks))
        full = [np.broadcast_to(block, (*leading, block.shape[-1])) for block in blocks]
        rows = np.concatenate(full, -1, dtype=float)
        rows = np.ascontiguousarray(rows.reshape(-1, rows.shape[-1]))
        function = self._compiled
        results = np.empty((len(rows), len(function(rows[0])[0])))
        for index, row in enumerate(rows):
            results[index] = function(row)[0]
        return results.reshape(*leading, -1)
