"""Every use of a library's internals. Each has a test that fails if the library changes."""

from __future__ import annotations

import hashlib
import importlib
import inspect
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from bayeskit.numerics import Array

_SEAL = b"bayeskit sha256 "
_DIGEST_SIZE = 32


class MachineCode:
    """A function of two vectors that returns a number and a vector. Call it by `native_calls`."""

    def __init__(self, result: Any, cache_key: str | None) -> None:
        height, gradient = result.signature.return_type
        if (str(height), str(gradient.dtype), gradient.ndim) != ("float64", "float64", 1):
            raise TypeError(f"C code would misread a result of {result.signature.return_type}.")
        self._result = result  # it owns the code
        self.address: int = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
        self.cache_key = cache_key  # under which PyTensor keeps it on disk, if it does

    @staticmethod
    def of(inputs: Sequence[Any], outputs: Sequence[Any]) -> MachineCode:
        """The Numba function inside a PyTensor one: it checks no types and takes no GIL."""
        import pytensor
        from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Cannot cache compiled function")
            jit = pytensor.function(inputs, outputs, "NUMBA", on_unused_input="ignore").vm.jit_fn
            # It takes *args if PyTensor can cache it. The machine code is called alike either way.
            packed = inspect.getfullargspec(jit.py_func).varargs
            jit.compile((_two_vectors(),) if packed else (*_two_vectors(),))
        [result] = jit.overloads.values()
        return MachineCode(result, CACHED_SRC_FUNCTIONS.get(jit.py_func))

    @staticmethod
    def cached(key: str) -> MachineCode | None:
        """Straight from PyTensor's disk cache, with no graph to rewrite first."""
        from numba.core.caching import FunctionCache
        from numba.core.compiler_lock import global_compiler_lock
        from numba.core.registry import cpu_target
        from pytensor import config
        from pytensor.link.numba.cache import compile_numba_function_src

        if not config.numba__cache:
            return None
        name = "numba_funcified_fgraph"
        source = f"def {name}(*args): return jitable_func(*args)"
        entries = FunctionCache(compile_numba_function_src(source, name, cache_key=key))
        with global_compiler_lock:
            result = entries.load_overload((_two_vectors(),), cpu_target.target_context)
        return result and MachineCode(result, key)


def _two_vectors() -> Any:
    from numba import types

    return types.UniTuple(types.float64[::1], 2)


@cache
def native_calls() -> tuple[Any, Any]:
    """For Numba code: one calls the `MachineCode` at an address, and one makes a pointer of one."""
    from numba import types
    from numba.extending import intrinsic

    vectors = (*_two_vectors(),)
    result = types.Tuple([types.float64, types.float64[:]])

    def call(context: Any, builder: Any, _: Any, values: Any) -> Any:
        convention = context.call_conv
        pointer = convention.get_function_type(result, vectors).as_pointer()
        function = builder.inttoptr(values[0], pointer)
        status, found = convention.call_function(builder, function, result, vectors, values[1:])
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return found

    def cast(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(types.voidptr))

    def call_at(_: Any, address: Any, first: Any, second: Any) -> Any:
        return result(types.int64, *vectors), call

    def pointer_to(_: Any, address: Any) -> Any:
        return types.voidptr(types.int64), cast

    return intrinsic(call_at), intrinsic(pointer_to)


def register_numba_op(op_class: type) -> None:
    """Let PyTensor compile, and cache, operations that call their ``function`` attribute."""
    from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

    def to_numba(op: Any, **_: object) -> tuple[Any, str]:
        function = op.function
        source = Path(inspect.getfile(function.py_func)).read_bytes()
        key = hashlib.sha256(source + function.__name__.encode()).hexdigest()

        def call(*inputs: Array) -> Array:
            return function(*inputs)

        return numba_njit(call), key

    register_funcify_and_cache_key(op_class)(to_numba)


def default_transform(variable: Any) -> Any:
    """The one that PyMC gives a random variable's distribution, which spans its support."""
    from pymc.distributions.transforms import _default_transform

    with warnings.catch_warnings(action="ignore"):  # of a mixture that has none
        return _default_transform(variable.owner.op, variable)


def scipy_parts(distribution: Any) -> tuple[Any, dict[str, Array]]:
    """Of an instance of SciPy's distribution classes: the one it wraps, if any, and its numbers."""
    return vars(distribution).get("_dist"), dict(distribution._parameters)


def import_nutpie() -> None:
    """Without ArviZ and matplotlib, which it needs only for a conversion that we do not ask for.

    That saves a tenth of a short script. nutpie gets a module that loads ArviZ when it is used.
    """
    if "nutpie" in sys.modules or "arviz" in sys.modules:
        return

    class Deferred(ModuleType):
        def __getattr__(self, name: str) -> object:
            withdraw()
            return getattr(importlib.import_module("arviz"), name)

    def withdraw() -> None:
        if isinstance(sys.modules.get("arviz"), Deferred):
            del sys.modules["arviz"]

    sys.modules["arviz"] = Deferred("arviz")
    try:
        importlib.import_module("nutpie")
    finally:
        withdraw()


def nutpie_model(
    functions: tuple[Any, Any], arrays: Sequence[Any], size: int, start: Callable[[int], Array]
) -> Any:
    """From cached C functions, since nutpie's own would be compiled again in every process.

    They are the density and the Deterministics, and get each array's address and length.
    """
    from nutpie.compile_pymc import CompiledPyMCModel

    unused = ("dims", "shared_var_keys", "logp_func", "expand_func", "_shapes", "_coords")
    fields: dict[str, Any] = dict.fromkeys(unused) | {
        "compiled_logp_func": functions[0],
        "compiled_expand_func": functions[1],
        "initial_point_func": start,
        "shared_data": arrays,  # which keeps them alive
        "user_data": np.array([(own.ctypes.data, len(own)) for own in arrays], np.int64),
        "shape_info": ([], [], []),
    }
    return CompiledPyMCModel(_n_dim=size, n_expanded=0, **fields)


def nutpie_columns(raw_trace: Any, skip: int) -> Callable[[str], Array]:
    """Reads a statistic of each chain, less its first draws. A DataTree takes far longer."""
    import pyarrow

    _, tables = raw_trace.get_arrow_trace()

    def column(name: str) -> Array:
        parts = [pyarrow.array(table.column(name))[skip:] for table in tables]
        if hasattr(parts[0], "flatten"):  # a vector for each draw
            parts = [part.flatten() for part in parts]
        return np.array([np.asarray(part) for part in parts])

    return column


@cache
def guard_numba_cache() -> None:
    """Numba reads its cache at a function's first call, wherever that is, and has no hook for it.

    Damaged machine code would crash the process, so entries gain a checksum. It follows the
    pickle, where a Numba without this guard ignores it.
    """
    from numba.core.caching import IndexDataCacheFile as Entries

    load_index, load_data = Entries._load_index, Entries._load_data
    dump, save = Entries._dump, Entries.save

    def index_or_nothing(entries: Entries) -> object:
        with suppress(Exception):  # a damaged pickle can raise anything
            return load_index(entries)
        return {}

    def data_or_nothing(entries: Entries, name: str) -> object:
        with suppress(Exception):
            content = Path(entries._data_path(name)).read_bytes()
            pickled = content[: -len(_SEAL) - _DIGEST_SIZE]
            if not content.startswith(_SEAL, len(pickled)) or content == _sealed(pickled):
                return load_data(entries, name)
        return None

    def save_if_possible(entries: Entries, key: object, data: object) -> None:
        try:
            save(entries, key, data)
        except OSError:
            with suppress(OSError):  # the index is written first, and may now name stale code
                os.unlink(entries._index_path)

    Entries._load_index, Entries._load_data = index_or_nothing, data_or_nothing
    Entries._dump = lambda entries, data: _sealed(dump(entries, data))
    Entries.save = save_if_possible


def _sealed(content: bytes) -> bytes:
    return content + _SEAL + hashlib.sha256(content).digest()
