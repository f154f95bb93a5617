"""What is known of a model's variables before any PyMC is loaded."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bayeskit.numerics import REAL, Floats, Interval
from bayeskit.priors import Prior

type Graph = Callable[[Callable[[str], Any]], Any]  # builds a tensor from the model's, by name
type Axes = Mapping[str, Sequence[Hashable]]  # the labels along each dimension
type Data = Mapping[str, Floats]
type Slots = Mapping[str, Prior | float]  # each parameter's prior, or its known value


@dataclass(frozen=True)
class Variable:
    """A parameter, or a quantity that follows from the parameters."""

    range: Interval = REAL
    axes: Axes = field(default_factory=dict)
    closed: bool = False  # whether a known value may equal a bound of the range
    group_level: bool = False  # it has an element for each group or each observation
    group_scale: bool = False  # it is a standard deviation between groups
    group_count: int = 0  # the number of those groups, in a user's model
    element_of: str = ""  # the array that holds it, if that has a prior for each element
    latent: bool = False  # it is a random variable that keeps the prior in the PyMC model
    improper: bool = False  # whether that prior is improper
    graph: Graph | None = None  # builds it for a belief, if the PyMC model lacks it
    null: float | None = None  # the value that means no effect, where that is not 0
    is_level: bool = False  # it is real, yet no value of it means no effect, as for an arm's mean
    is_share: bool = True  # if it lies between 0 and 1, whether it is quoted as a percentage

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def element_labels(name: str, axes: Axes) -> list[str]:
    """Return ``theta[A]``, ``theta[B]``, ... for an array, and else the name alone."""
    cells = map(", ".join, itertools.product(*(map(str, labels) for labels in axes.values())))
    return [f"{name}[{cell}]" for cell in cells] if axes else [name]
