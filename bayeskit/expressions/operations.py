"""What each operation of an expression computes, in NumPy or in PyTensor alike."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import numpy as np

type Operand = Any  # a NumPy array or a PyTensor variable, which share no base class

COMPARISONS: Mapping[str, Callable[[Operand, Operand], Operand]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": lambda x, y: (x >= y) & (x <= y),
    "!=": lambda x, y: (x < y) | (x > y),
}
CONDITIONS = (*COMPARISONS, "and", "or", "not")  # each is 1 where it holds, and else 0
ELEMENTWISE = ("exp", "log", "sqrt", "abs", "logit", "expit")
REDUCTIONS = ("min", "max", "mean", "sum")  # of one array, or across several arguments


def apply(xp: ModuleType, operation: str, *operands: Operand) -> Operand:
    """Apply an operation with ``xp``, which is NumPy or ``pytensor.tensor``; NaN if undefined."""
    x, y = operands[0], operands[-1]
    if operation in COMPARISONS:
        return xp.where(xp.isnan(x) | xp.isnan(y), np.nan, 1.0 * COMPARISONS[operation](x, y))
    rules: Mapping[str, Callable[[], Operand]] = {
        "+": lambda: x + y,
        "-": lambda: x - y,
        "*": lambda: x * y,
        "/": lambda: xp.where((y < 0) | (y > 0), x / y, np.nan),
        "**": lambda: xp.where((x < 0) | (x > 0) | ((x >= 0) & (y >= 0)), x**y, np.nan),
        "negative": lambda: -x,
        "exp": lambda: xp.exp(x),
        "log": lambda: xp.where(x > 0, xp.log(x), np.nan),
        "sqrt": lambda: xp.sqrt(x),
        "abs": lambda: xp.abs(x),
        "logit": lambda: xp.where((x > 0) & (x < 1), xp.log(x) - xp.log1p(-x), np.nan),
        "expit": lambda: xp.exp(-xp.logaddexp(0, -x)),
        "min": lambda: xp.minimum(x, y),
        "max": lambda: xp.maximum(x, y),
        # One side can settle these where the other is undefined, as in "x > 0 and log(x) < 1".
        "and": lambda: xp.where((x < 1) | (y < 1), 0.0, x * y),
        "or": lambda: xp.where((x > 0) | (y > 0), 1.0, x + y),
        "not": lambda: 1 - x,
    }
    return rules[operation]()
