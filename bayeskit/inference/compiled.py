"""A PyMC model's log density and its gradient as machine code, a term at a time.

A prior's term is the same in every model that has a prior of its family. So another family costs
a user's model no second compile of its likelihood, and seldom any compile at all.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from bayeskit.compile_cache import compiling
from bayeskit.inference import kernel
from bayeskit.internals import MachineCode
from bayeskit.model.graph import ModelGraph
from bayeskit.model.graph.coordinates import Term
from bayeskit.model.graph.machine_code import machine_code
from bayeskit.model.graph.tensors import Tensor, data_inputs, graph_work, substituted
from bayeskit.model.variable import Data
from bayeskit.numerics import Array

_compiled: WeakKeyDictionary[ModelGraph, list[_CompiledTerm]] = WeakKeyDictionary()


class CompiledDensity:
    """``arrays`` are the first arguments of `kernel.density`. C code reads them by address."""

    def __init__(self, terms: ArrayLike, numbers: Array, table: Array) -> None:
        self.arrays = (
            np.ascontiguousarray(terms, np.int64),
            np.ascontiguousarray(numbers, float),
            np.ascontiguousarray(table, float),
        )

    def __call__(self, u: Array) -> tuple[float, Array]:
        u, slope = np.ascontiguousarray(u, float), np.empty(len(u))
        try:
            return kernel.density(*self.arrays, u, slope), slope
        except Exception:  # such as a singular matrix
            return -math.inf, np.full(len(u), np.nan)


def bind(graph: ModelGraph, numbers: Data, centred: bool) -> Callable[[Array], CompiledDensity]:
    """Given a preconditioner's table, the result gives the density on the sampler's coordinates.

    It can be called for as long as the graph lives.
    """
    with graph_work(), compiling():
        if graph not in _compiled:
            own = graph.coordinates
            _compiled[graph] = [_CompiledTerm.of(term, own.centred, numbers) for term in own.terms]
    terms, packed, start = [], [], 0
    for code, names, columns in _compiled[graph]:
        packed.append(_packed(centred, [np.asarray(numbers[name], float) for name in names]))
        terms.append((code.address, start, start := start + len(packed[-1]), *columns))
    return partial(CompiledDensity, np.array(terms), np.concatenate(packed))


class _CompiledTerm(NamedTuple):
    code: MachineCode
    names: list[str]  # of the numbers that it reads
    columns: tuple[int, int]  # where its coordinates start and stop

    @staticmethod
    def of(term: Term, centred: Tensor, numbers: Data) -> _CompiledTerm:
        shared = data_inputs([term.log_density])
        read, packed = [own for own in shared if own.name in numbers], pt.vector()
        swaps = {own: pt.constant(own.get_value()) for own in shared if own not in read}
        swaps |= zip([centred, *read], _unpacked(packed, read), strict=True)
        [log_density] = substituted([term.log_density], swaps)
        code = machine_code(log_density, packed, term.z)
        return _CompiledTerm(code, [own.name for own in read], term.columns)


# Every term takes its numbers in one vector, so that all can be called alike. A scalar has its
# place at the front. An array has its start, stop and shape there, and its elements further on.


def _packed(centred: bool, values: Sequence[Array]) -> Array:
    arrays = [own for own in values if own.ndim]
    front: list[float] = [centred]
    start = 1 + len(values) + sum(1 + own.ndim for own in arrays)
    for own in values:
        front += [start, start := start + own.size, *own.shape] if own.ndim else [float(own)]
    return np.concatenate([front, *map(np.ravel, arrays)])


def _unpacked(packed: Tensor, variables: Sequence[Tensor]) -> list[Tensor]:
    front = (packed[index] for index in itertools.count())
    found = [next(front)]
    for own in variables:
        if own.ndim:
            start, stop, *shape = (next(front).astype("int64") for _ in range(2 + own.ndim))
            found.append(packed[start:stop].reshape(shape) if shape[1:] else packed[start:stop])
        else:
            found.append(next(front))
    return found
