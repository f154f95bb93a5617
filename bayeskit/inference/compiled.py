"""A target's log density and gradient as machine code, compiled once per structure."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from bayeskit.inference.frame import Frame
from bayeskit.inference.target import Target
from bayeskit.numerics import Array, Numeric
from bayeskit.symbolic.tape import Step, record

type Gradient = Callable[[Array], tuple[float, Array]]

_compiling = threading.Lock()  # PyTensor's graph rewriting is not thread-safe


def compile_density(target: Target, size: int, framed: bool) -> Callable[[Array], Gradient]:
    """Returns ``bind(frame.table)``, which gives a function of the sampler's coordinates."""

    def log_density(table: Numeric, u: Numeric) -> Numeric:
        z, log_jacobian = Frame(table).place(u) if framed else (u, 0.0)
        return target.log_density(z) + log_jacobian

    tape = record(log_density, inputs=2)
    with _compiling:
        function = _compile(tuple(tape.steps), size, len(tape.arrays), framed)
    return partial(partial, function, np.array(tape.numbers), *tape.arrays)


@lru_cache(maxsize=256)
def _compile(steps: tuple[Step, ...], size: int, arrays: int, framed: bool) -> Any:
    import pytensor
    import pytensor.tensor as pt

    from bayeskit.symbolic.graph import play

    numbers, *data = (pt.vector() for _ in range(arrays + 1))
    table, u = pt.matrix(shape=Frame.blank(size, framed).table.shape), pt.vector(shape=(size,))
    log_density = play(steps, [table, u], numbers, data)
    outputs = [
        pt.scalar_from_tensor(log_density),
        pt.grad(log_density, u, disconnected_inputs="ignore"),
    ]
    # Fast maths may regroup (x - mean) * scale, which loses data far from zero.
    with pytensor.config.change_flags(numba__fastmath=False), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Cannot cache compiled function")
        compiled = pytensor.function(
            [numbers, *data, table, u], outputs, mode="NUMBA", on_unused_input="ignore"
        )
        function = compiled.vm.jit_fn
        function.targetoptions["nogil"] = True  # lets costly chains run side by side
        return function
