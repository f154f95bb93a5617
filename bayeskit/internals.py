"""Every use of a library's internals. Each has a test that fails if the library changes."""

from __future__ import annotations

import ctypes
import hashlib
import importlib
import inspect
import os
import sys
import threading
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


def compile_bare(inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
    """The Numba function inside a PyTensor one: it checks no types, and costs a microsecond.

    It is compiled now, so that a failure to compile cannot pass for a failure of the density.
    """
    import numba
    import pytensor

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Cannot cache compiled function")
        function = pytensor.function(inputs, outputs, "NUMBA", on_unused_input="ignore").vm.jit_fn
        function.targetoptions["nogil"] = True  # lets costly chains run side by side
        examples = (np.empty((2,) * own.ndim, own.dtype) for own in inputs)
        types = numba.typeof(tuple(examples))
        # It takes *args, unless some operation runs as Python code.
        function.compile(
            (types,) if inspect.getfullargspec(function.py_func).varargs else (*types,)
        )
    return function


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


class ThreadStatePin:
    """Keeps a foreign thread's Python state alive between its calls into Python.

    Left alone, CPython builds and tears down that state around every call from nutpie's threads,
    which takes three times as long as the sampling.
    """

    def __init__(self) -> None:
        self._held: dict[int, int] = {}

    def hold(self) -> None:
        self._held[threading.get_ident()] = ctypes.pythonapi.PyGILState_Ensure()

    def release(self) -> None:
        if threading.get_ident() in self._held:
            ctypes.pythonapi.PyGILState_Release(self._held.pop(threading.get_ident()))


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
