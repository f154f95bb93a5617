"""Compiles a log density and its gradient, or loads the code if any process has done so.

Rewriting a graph takes most of a short analysis, so the cache is keyed by a digest of the graph
before any rewrite. A graph that holds a user's Python code is not cached, since that code may have
changed. `NumbaOp` lets a graph call one of our Numba functions.
"""

from __future__ import annotations

import hashlib
import io
import pickle
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import Any, ClassVar

import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import get_mode
from pytensor.gradient import grad_undefined
from pytensor.graph import Apply, Op, Variable
from pytensor.graph.fg import AbstractFunctionGraph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.link.numba.dispatch.basic import numba_funcify, numba_njit
from pytensor.tensor.shape import SpecifyShape

from bayeskit.compile_cache import CheckedFiles, package_digest
from bayeskit.graph.tensors import Tensor, flattened, with_gradient
from bayeskit.internals import MachineCode
from bayeskit.numerics import Array

_LIBRARIES = ("pytensor", "pymc", "numpy", "scipy")
# A change to any of these can change the compiled code.
_COMPILING_MODULES = (__name__, with_gradient.__module__, MachineCode.__module__)
_in_memory: dict[str, MachineCode] = {}  # Numba never frees code, so none is loaded twice


def machine_code(log_density: Tensor, numbers: Tensor, z: Tensor) -> MachineCode:
    """Compile a function from ``numbers`` and ``z`` to the log density and its gradient in z."""
    if not (name := digest([numbers, z, log_density])):
        return _compiled(log_density, numbers, z)
    files = CheckedFiles(Path(pytensor.config.base_compiledir, "bayeskit"), name, source=name)
    if not (code := _in_memory.get(name) or MachineCode.load(files)):
        code = _compiled(log_density, numbers, z)
        code.save(files)
    _in_memory[name] = code
    return code


def _compiled(log_density: Tensor, numbers: Tensor, z: Tensor) -> MachineCode:
    height, gradient = with_gradient(log_density, z)
    return MachineCode.of([numbers, z], [pt.scalar_from_tensor(height), gradient], _MODE)


def digest(graphs: Sequence[Tensor]) -> str | None:
    """Return a digest that only graphs which compile alike share, or None if there is none.

    The variables' names do not enter it.
    """
    pickler = _GraphPickler(stream := io.BytesIO())
    pickler.fast = True  # or equal objects would be written differently from identical ones
    try:
        pickler.dump(([*map(_version, (*_LIBRARIES, *_COMPILING_MODULES))], flattened(graphs)))
    except (pickle.PicklingError, AttributeError, TypeError, ValueError, RecursionError):
        return None
    return hashlib.sha256(stream.getbuffer()).hexdigest()


@cache
def _version(name: str) -> str:
    """Return a library's version, or a digest of one of our modules."""
    module = import_module(name)
    if name in _LIBRARIES:
        return str(module.__version__)
    return hashlib.sha256(Path(str(module.__file__)).read_bytes()).hexdigest()


class _GraphPickler(pickle.Pickler):
    """A pickler that refuses any function or class whose code could change unnoticed.

    Pickle records only their names. The libraries' code is identified by their versions, and ours
    by a digest of the package.
    """

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, AbstractFunctionGraph):  # inside an operation
            return tuple, (flattened([*value.inputs, *value.outputs]),)
        if isinstance(value, Variable):
            raise pickle.PicklingError(value)
        if isinstance(code := getattr(value, "py_func", value), type | FunctionType):
            package = code.__module__.partition(".")[0]
            if package == "bayeskit" and "<locals>" not in code.__qualname__:
                return tuple, ([package_digest(), code.__qualname__],)
            if package not in (*_LIBRARIES, "builtins"):
                raise pickle.PicklingError(value)
        return NotImplemented


class _KnownShape(Op):  # type: ignore[misc]
    """An operation that gives an array the type of one with a static shape, and checks nothing."""

    __props__ = ()
    view_map: ClassVar = {0: [0]}

    def perform(self, node: Apply, inputs: Sequence[Array], outputs: list[list[Array]]) -> None:
        outputs[0][0] = inputs[0]


@numba_njit  # type: ignore[untyped-decorator]
def _identity(array: Array) -> Array:
    return array


numba_funcify.register(_KnownShape)(lambda op, **_: _identity)


@node_rewriter([SpecifyShape])  # type: ignore[untyped-decorator]
def _trust_shape(_graph: object, node: Apply) -> list[Tensor]:
    """Drop a check of a shape, whose error message can take a third of a compile.

    Every array has the shape that it had when the model was read.
    """
    return Apply(_KnownShape(), node.inputs[:1], [node.outputs[0].type()]).outputs


_BEFORE_IN_PLACE = 49.2  # in PyTensor's order of rewrites, by when shapes have done their work
_MODE = get_mode("NUMBA").register((in2out(_trust_shape), _BEFORE_IN_PLACE))


class NumbaOp(Op):  # type: ignore[misc]
    """An operation that calls ``function`` on arrays, for a new array of the given shape."""

    __props__ = ("function", "shape")

    def __init__(self, function: Callable[..., Array], shape: tuple[int | None, ...]) -> None:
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


@numba_funcify.register(NumbaOp)  # type: ignore[untyped-decorator]
def _to_numba(op: NumbaOp, **_: object) -> Any:
    """Tell PyTensor how to compile a `NumbaOp`."""
    function = op.function

    def call(*inputs: Array) -> Array:
        return function(*inputs)

    return numba_njit(call)
