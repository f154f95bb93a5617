"""Plays a tape back as a PyTensor graph."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayeskit.numerics import Numeric
from bayeskit.symbolic.tape import Opaque, Step, record

# NumPy and SciPy names that PyTensor lacks, spells otherwise, or differentiates less safely.
_OPERATIONS: dict[Any, Callable[..., Any]] = {
    "absolute": pt.abs,
    "betaln": lambda a, b: pt.gammaln(a) + pt.gammaln(b) - pt.gammaln(a + b),
    "bitwise_or": operator.or_,
    "divide": operator.truediv,
    "getitem": operator.getitem,
    "greater": operator.gt,
    "hypot": lambda a, b: pt.sqrt(a * a + b * b),
    "less": operator.lt,
    "log_expit": lambda x: -pt.softplus(-x),
    "logaddexp": lambda a, b: pt.switch(a > b, a + pt.softplus(b - a), b + pt.softplus(a - b)),
    "multiply": operator.mul,
    "negative": operator.neg,
    "positive": pt.as_tensor,
    "stack": lambda *values: pt.stack(values, axis=-1),
    "subtract": operator.sub,
}


def play(steps: Sequence[Step], inputs: Sequence[Any], numbers: Any, arrays: Sequence[Any]) -> Any:
    results: list[Any] = []
    sources = {"step": results, "number": numbers, "array": arrays}
    for operation, operands in steps:
        values = [key if kind == "literal" else sources[kind][key] for kind, key in operands]
        if operation == "input":
            results.append(inputs[values[0]])
        elif isinstance(operation, Opaque):
            results.append(operation.symbolic(*values))
        else:
            results.append((_OPERATIONS.get(operation) or getattr(pt, str(operation)))(*values))
    return results[-1]


def apply(function: Callable[..., Numeric], *variables: Any) -> Any:
    """Call a NumPy function on PyTensor variables."""
    tape = record(function, len(variables))
    return play(tape.steps, variables, np.array(tape.numbers), tape.arrays)
