"""Compile a PyMC model's log density and its gradient to machine code, a term at a time.

A prior's term is the same in every model that has a prior of its family. So another family costs a
user's model no second compile of its likelihood, and seldom any compile at all.

A user's or Bambi's model holds its data as constants, which PyTensor would compile into the code.
They are made arguments, so that the code serves other data of the same shape.
"""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.graph.rewriting.basic import node_rewriter
from pytensor.graph.traversal import ancestors
from pytensor.tensor.basic import Alloc
from pytensor.tensor.rewriting.basic import constant_folding, unconditional_constant_folding

from bayeskit import progress
from bayeskit.compile_cache import compiling
from bayeskit.graph import (
    Coordinates,
    ModelGraph,
    Tensor,
    Term,
    data_inputs,
    graph_work,
    interpreted,
    invariants,
    machine_code,
    rewritten,
    substituted,
)
from bayeskit.internals import MachineCode
from bayeskit.numerics import Array
from bayeskit.priors.tensors import interpreting
from bayeskit.sampling import kernel
from bayeskit.variable import Data

_ROWS_PER_THREAD = 500  # at the least
_LONGEST_SHAPE = 3  # a vector of so few integers may be a shape
_SIMPLIFYING = (-np.inf, -1, 0, 1, 2, np.inf)  # PyTensor rewrites around these, as in log(1 - x)


class CompiledDensity:
    """A callable log density, backed by machine code.

    ``arrays`` are the first arguments of `kernel.densities`. C code reads them by address.
    """

    def __init__(self, terms: ArrayLike, numbers: Array, table: Array) -> None:
        self.arrays = (
            np.ascontiguousarray(terms, np.int64).reshape(-1, kernel.TERM_COLUMNS),
            np.ascontiguousarray(numbers, float),
            np.ascontiguousarray(table, float),
        )

    def __call__(self, u: Array) -> tuple[Any, Array]:
        """Return the log density and its gradient, at one point or at each row."""
        progress.pause()
        rows = np.ascontiguousarray(u, float).reshape(-1, u.shape[-1])
        heights, slopes = np.empty(len(rows)), np.empty(rows.shape)
        if len(rows) < 2 * _ROWS_PER_THREAD:
            self._fill(rows, heights, slopes)
        else:
            threads = min(len(rows) // _ROWS_PER_THREAD, os.cpu_count() or 1)
            parts = [np.array_split(array, threads) for array in (rows, heights, slopes)]
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(self._fill, *parts))
        return (heights, slopes) if u.ndim > 1 else (heights[0], slopes[0])

    def _fill(self, rows: Array, heights: Array, slopes: Array) -> None:
        try:
            kernel.densities(*self.arrays, rows, heights, slopes)
        except Exception:  # such as a singular matrix
            if len(rows) == 1:
                heights[:], slopes[:] = -math.inf, np.nan
                return
            for row in range(len(rows)):
                self._fill(*(array[row : row + 1] for array in (rows, heights, slopes)))


def bind(
    graph: ModelGraph, numbers: Data, centred: bool, keeps: Callable[[str], bool] = lambda _: True
) -> Callable[[Array], CompiledDensity]:
    """Return a function from a preconditioner's table to the density in the sampler's coordinates.

    It can be called for as long as the graph lives. ``keeps`` chooses the terms to include. It gets
    the name of the variable whose prior a term is, or "" for any other term.
    """
    with graph_work(), compiling():
        if not graph.is_compiled:
            graph.cache["compiled"] = _Compiled(graph.coordinates, numbers)
        compiled: _Compiled = graph.cache["compiled"]
        given = (np.asarray(numbers[name], float) for name in compiled.names)
        values = iter(compiled.invariants(float(centred), *given))
    terms, packed, start = [], [], 0
    for code, invariant_count, data, term in compiled.terms:
        packed.append(_packed(list(itertools.islice(values, invariant_count)), data))
        first, start = start, start + len(packed[-1])
        if keeps(term.prior_of):
            terms.append((code.address, first, start, *term.columns))
    return partial(CompiledDensity, np.array(terms), np.concatenate(packed))


class _CompiledTerm(NamedTuple):
    code: MachineCode
    invariant_count: int
    data: list[Array]
    term: Term


class _Compiled:
    """The machine code of each term of a graph's log density, and a function for its invariants.

    An invariant is a part that depends on no coordinate, such as a normalising constant. NumPy
    computes it once for each fit.
    """

    def __init__(self, coordinates: Coordinates, numbers: Data) -> None:
        shared = data_inputs([term.log_density for term in coordinates.terms])
        read = [variable for variable in shared if variable.name in numbers]
        lengths = {
            variable: pt.constant(variable.get_value())
            for variable in shared
            if variable not in read
        }
        self.names, self.terms, all_invariants = [variable.name for variable in read], [], []
        for term in coordinates.terms:
            log_density, packed = (
                _constants_folded(*substituted([term.log_density], lengths)),
                pt.vector(),
            )
            parts = invariants(log_density, [coordinates.centred, *read])
            arrays = _data_arrays(log_density, parts)
            swaps = dict(zip(parts, _unpacked(packed, parts), strict=True))
            swaps |= _unpacked_data(packed, arrays)
            [log_density] = substituted([log_density], swaps)
            code = machine_code(log_density, packed, term.z)
            self.terms.append(
                _CompiledTerm(code, len(parts), [array.data for array in arrays], term)
            )
            all_invariants += parts
        inputs = {variable: variable.type() for variable in (coordinates.centred, *read)}
        self.invariants = interpreted(list(inputs.values()), substituted(all_invariants, inputs))


# Every term takes its numbers in one vector, so that all can be called alike. A scalar has its
# place at the front. An array has its start, stop and shape there, and its elements further on.
# The data's shapes are fixed, so they need no entry at the front. They come last.


def _packed(values: Sequence[Array], data: Sequence[Array]) -> Array:
    arrays = [array for array in values if array.ndim]
    front: list[float] = []
    start = len(values) + sum(1 + array.ndim for array in arrays)
    for array in values:
        front += (
            [start, start := start + array.size, *array.shape] if array.ndim else [float(array)]
        )
    return np.concatenate([front, *map(np.ravel, arrays), *map(np.ravel, data)])


def _unpacked(packed: Tensor, variables: Sequence[Tensor]) -> list[Tensor]:
    front = (packed[index] for index in itertools.count())
    found = []
    for variable in variables:
        if variable.ndim:
            start, stop, *shape = (next(front).astype("int64") for _ in range(2 + variable.ndim))
            found.append(packed[start:stop].reshape(shape) if shape[1:] else packed[start:stop])
        else:
            found.append(next(front))
    return found


def _unpacked_data(packed: Tensor, constants: Sequence[Tensor]) -> dict[Tensor, Tensor]:
    found, stop = {}, 0
    for constant in reversed(constants):
        start = stop - constant.data.size
        flat = packed[start : stop or None]
        found[constant] = flat.reshape(constant.data.shape) if constant.ndim > 1 else flat
        stop = start
    return found


def _constants_folded(log_density: Tensor) -> Tensor:
    """Return the graph with whatever depends on constants alone already computed."""
    with interpreting():
        unchecked = rewritten([log_density], local_check_parameter_to_ninf_switch)
        return rewritten(unchecked, constant_folding, _fold_repeated_data)[0]


@node_rewriter([Alloc])  # type: ignore[untyped-decorator]
def _fold_repeated_data(graph: object, node: Tensor) -> list[Tensor] | None:
    """Fold a repeat of a data array too, or all that is computed from it would be, at each step."""
    value = node.inputs[0]
    is_data = isinstance(value, pt.TensorConstant) and value.data.size > 1
    return unconditional_constant_folding.transform(graph, node) if is_data else None


def _data_arrays(log_density: Tensor, computed: Sequence[Tensor]) -> list[Tensor]:
    """Return the constant arrays that can be passed as floats, with no loss of digits or speed.

    Those that only the ``computed`` parts of the graph read are left out.
    """
    return list(filter(_is_data, ancestors([log_density], blockers=computed)))


def _is_data(variable: Tensor) -> bool:
    if not isinstance(variable, pt.TensorConstant) or variable.dtype.startswith("complex"):
        return False
    values = np.asarray(variable.data)
    if values.size <= 1 or (values.flat[0] in _SIMPLIFYING and (values == values.flat[0]).all()):
        return False
    if values.shape == (len(values),) * 2 and np.array_equal(values, np.diag(values.diagonal())):
        return False  # PyTensor skips the factorising of a matrix that it sees to be diagonal
    if "int" in variable.dtype:
        return values.size > _LONGEST_SHAPE and bool(np.abs(values.astype(float)).max() < 2**53)
    return True
