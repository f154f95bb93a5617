"""A target's log density and gradient as machine code, compiled once per structure."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from bayeskit.errors import InputError
from bayeskit.inference.frame import Frame
from bayeskit.inference.target import Target
from bayeskit.numerics import Array, Numeric
from bayeskit.symbolic.tape import Step, record

type Gradient = Callable[[Array], tuple[float, Array]]

NO_FRAME = np.zeros((1, 1))  # what a density without a frame binds


def compile_density(target: Target, size: int, framed: bool) -> Callable[[Array], Gradient]:
    """Returns ``bind(frame.table)``, which gives a function of the sampler's coordinates."""
    from bayeskit.symbolic.machine import rewriting

    def log_density(table: Numeric, u: Numeric) -> Numeric:
        z, log_jacobian = Frame(table).place(u) if framed else (u, 0.0)
        return target.log_density(z) + log_jacobian

    tape = record(log_density, inputs=2)
    with rewriting:
        function = _compile(tuple(tape.steps), size, len(tape.arrays), framed)
    return partial(partial, function, np.array(tape.numbers), *tape.arrays)


@lru_cache(maxsize=256)
def _compile(steps: tuple[Step, ...], size: int, arrays: int, framed: bool) -> Any:
    import pytensor.tensor as pt
    from pytensor.gradient import NullTypeGradError

    from bayeskit.symbolic.graph import play
    from bayeskit.symbolic.machine import compile_graph

    numbers, *data = (pt.vector() for _ in range(arrays + 1))
    table = pt.matrix(shape=Frame.blank(size).table.shape if framed else NO_FRAME.shape)
    u = pt.vector(shape=(size,))
    log_density = play(steps, [table, u], numbers, data)
    try:
        slope = pt.grad(log_density, u, disconnected_inputs="ignore")
    except (NotImplementedError, NullTypeGradError) as error:
        raise InputError(
            f"NUTS needs the gradient of the model's log density, and there is none: {error}"
        ) from error
    return compile_graph([numbers, *data, table, u], [pt.scalar_from_tensor(log_density), slope])
