"""Records what a NumPy function does to its arguments.

Floats and arrays are set aside as data, so two runs that differ only in their numbers leave
equal steps and can share one compiled function. Integers count as structure.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from bayeskit.numerics import Array, Numeric, quietly

type Operand = tuple[str, Any]  # ("step" | "number" | "array", index) or ("literal", value)
type Step = tuple[Hashable, tuple[Operand, ...]]


@dataclass
class Tape:
    steps: list[Step] = field(default_factory=list)
    numbers: list[float] = field(default_factory=list)
    arrays: list[Array] = field(default_factory=list)

    def record(self, operation: Hashable, *values: Any) -> Symbol:
        self.steps.append((operation, tuple(map(self._operand, values))))
        return Symbol(self, len(self.steps) - 1)

    def _operand(self, value: Any) -> Operand:
        if type(value) is Symbol:
            return "step", value.index
        if not isinstance(value, float | np.ndarray):
            return "literal", value
        if isinstance(value, float) or value.ndim == 0:
            self.numbers.append(float(value))
            return "number", len(self.numbers) - 1
        if value.size == 1:  # a compiled vector of unknown length would not broadcast
            return self._operand(self.record("getitem", value.item(), None))
        self.arrays.append(np.array(value, float))
        return "array", len(self.arrays) - 1


class Symbol(NDArrayOperatorsMixin):
    """Stands in for an array while a tape is recorded."""

    def __init__(self, tape: Tape, index: int) -> None:
        self.tape, self.index = tape, index

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *values: Any, **_: Any) -> Symbol:
        return self.tape.record(ufunc.__name__, *values)

    def __array_function__(self, function: Any, types: Any, values: Any, options: Any) -> Symbol:
        return self.tape.record(function.__name__, *values)

    def __getitem__(self, key: Any) -> Symbol:
        return self.tape.record("getitem", self, key)

    def __bool__(self) -> bool:
        raise TypeError("A density cannot branch on an unknown; use np.where.")

    def sum(self, axis: int) -> Symbol:
        return self.tape.record("sum", self, axis)


@quietly
def record(function: Callable[..., Numeric], inputs: int) -> Tape:
    """Run ``function`` on symbols. Its result is the tape's last step."""
    tape = Tape()
    result = function(*(tape.record("input", position) for position in range(inputs)))
    tape.record("positive", result)
    return tape


class Opaque(ABC):
    """A function that NumPy cannot spell out, with a numeric and a PyTensor form."""

    @abstractmethod
    def numeric(self, *values: Any) -> Numeric: ...

    @abstractmethod
    def symbolic(self, *variables: Any) -> Any: ...

    def __call__(self, *values: Any) -> Numeric:
        for value in values:
            if isinstance(value, Symbol):
                return value.tape.record(self, *values)
        return self.numeric(*values)


def stack(values: Sequence[Numeric]) -> Numeric:
    """Join along a new last axis."""
    if isinstance(values[0], Symbol):
        return values[0].tape.record("stack", *values)
    return np.stack(values, -1)
