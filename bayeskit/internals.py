"""Holds every use of another library's private API, each with a test that fails if it changes.

In order, they are those of Numba, PyMC, Bambi, SciPy and nutpie. Each function imports its library,
so that importing this module loads none of them.
"""

from __future__ import annotations

import copy
import pickle
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache
from typing import Any, Protocol

import numpy as np

from bayeskit.numerics import Array
from bayeskit.process import silenced

# The names of the private classes behind pm.LKJCholeskyCov and PyMC's hurdle distributions.
LKJ_CHOLESKY_COV, HURDLE = "_LKJCholeskyCovRV", "_HurdleRV"


class Store(Protocol):
    """A place that keeps the compiled forms of one function, each under a label."""

    def read(self, label: str) -> bytes | None: ...

    def write(self, label: str, content: bytes) -> None: ...


class NumbaCache:
    """The cache interface of a Numba function, backed by a `Store`."""

    cache_path = None

    def __init__(self, store: Store) -> None:
        self._store = store

    def load_overload(self, signature: Any, context: Any) -> Any:
        from numba.core.compiler import CompileResult

        context.refresh()
        content = self._store.read(_label(signature, context))
        return CompileResult._rebuild(context, *pickle.loads(content)) if content else None

    def save_overload(self, signature: Any, result: Any) -> None:
        from numba.core.serialize import dumps

        # Such code holds addresses that mean nothing in another process.
        if not (result.lifted or result.library.has_dynamic_globals):
            self._store.write(_label(signature, result.target_context), dumps(result._reduce()))


def _label(signature: Any, context: Any) -> str:
    """Return a cache label made of the arguments' types and the processor."""
    return f"{signature} {context.codegen().magic_tuple()}"


def numba_cache_folder(function: Callable[..., Any]) -> str | None:
    """Return the folder in which Numba would cache a function, if it can write to any."""
    from numba.core.caching import FunctionCache

    with suppress(RuntimeError):
        return str(FunctionCache(function).cache_path)
    return None


def cached_dispatcher(function: Callable[..., Any], store: Store) -> Any:
    """Return ``numba.njit(function)``, with its machine code kept in ``store``."""
    import numba

    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    dispatcher._cache = NumbaCache(store)
    return dispatcher


def cached_c_function(function: Callable[..., int], signature: str, store: Store) -> Any:
    """Return ``numba.cfunc(signature)(function)``, with its machine code kept in ``store``."""
    from numba.core.ccallback import CFunc
    from numba.core.sigutils import normalize_signature

    callback: Any = CFunc(function, normalize_signature(signature), locals={}, options={})
    callback._cache = NumbaCache(store)
    callback.compile()
    return callback


def between_passes(callback: Callable[[], None]) -> AbstractContextManager[object]:
    """Call back between the passes of Numba's compiler, where an exception does no harm."""
    from numba.core import event

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            callback()

        def on_end(self, _: object) -> None:
            pass

    return event.install_listener("numba:run_pass", Listener())


class MachineCode:
    """A compiled function from two vectors to a number and a vector, called via `native_calls`."""

    def __init__(self, result: Any) -> None:
        height, gradient = result.signature.return_type
        if (str(height), str(gradient.dtype), gradient.ndim) != ("float64", "float64", 1):
            raise TypeError(f"C code would misread a result of {result.signature.return_type}.")
        self._result = result  # it owns the code
        self.address: int = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)

    @staticmethod
    def of(inputs: Sequence[Any], outputs: Sequence[Any], mode: Any) -> MachineCode:
        """Compile a graph to a bare Numba function, which checks no types and takes no GIL."""
        import pytensor

        with pytensor.config.change_flags(numba__cache=False):
            jit = pytensor.function(inputs, outputs, mode, on_unused_input="ignore").vm.jit_fn
            jit.compile(_two_vectors())
        [result] = jit.overloads.values()
        return MachineCode(result)

    @staticmethod
    def load(store: Store) -> MachineCode | None:
        from numba.core.compiler_lock import global_compiler_lock
        from numba.core.registry import cpu_target

        with global_compiler_lock:
            result = NumbaCache(store).load_overload(_two_vectors(), cpu_target.target_context)
        return result and MachineCode(result)

    def save(self, store: Store) -> None:
        from numba.core.compiler_lock import global_compiler_lock

        with global_compiler_lock:
            NumbaCache(store).save_overload(_two_vectors(), self._result)


def _two_vectors() -> Any:
    from numba import types

    return types.float64[::1], types.float64[::1]


@cache
def native_calls() -> tuple[Any, Any]:
    """Return the Numba intrinsics ``call_at`` and ``pointer_to``.

    The first calls the `MachineCode` at an address. The second turns an address into a pointer.
    """
    from numba import types
    from numba.extending import intrinsic

    vectors = _two_vectors()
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


def unregister(model: Any, name: str) -> Any:
    """Take a variable out of a ``pm.Model``, in place, and return its dims.

    An unknown loses only its name, since the variables that depend on it still need it.
    """
    variable = model.named_vars.pop(name)
    if variable in model.observed_RVs:
        data = model.rvs_to_values.pop(variable)
        del model.values_to_rvs[data], model.rvs_to_transforms[variable]
    for role in (model.observed_RVs, model.deterministics, model.potentials):
        if variable in role:
            role.remove(variable)
    return model.named_vars_to_dims.pop(name, None)


def default_transform(variable: Any) -> Any:
    """Return the transform that PyMC gives a random variable by default, onto its support."""
    from pymc.distributions.transforms import _default_transform

    with silenced():  # PyMC warns about a mixture that has no default transform
        return _default_transform(variable.owner.op, variable)


def register_distribution(op_class: Any, name: str, logp: Callable[..., Any]) -> None:
    """Give PyMC the printed name and the log density of a new ``RandomVariable`` class."""
    from pymc.logprob.abstract import _logprob

    op_class._print_name = name, rf"\operatorname{{{name}}}"
    _logprob.register(op_class)(logp)


def distribution_name(op: Any) -> str:
    """Return the name that PyMC prints for a random variable's operation."""
    return getattr(op, "_print_name", [type(op).__name__.removesuffix("RV")])[0]


def bambi_without_weights(model: Any, values: Array) -> Any:
    """Return an unbuilt copy of a weighted Bambi model, with ``values`` as a plain response."""
    plain = copy.copy(model)
    component = plain._response_component = copy.copy(model._response_component)
    response = component.term = copy.copy(component.term)
    response.term = copy.copy(response.term)
    response.term.data, response.is_weighted, plain.built = values, False, False
    return plain


def bambi_inverse_links() -> dict[str, Callable[[Any], Any]]:
    """Return the PyTensor function that Bambi uses as the inverse of each link, by name."""
    import bambi

    return bambi.PyMCModel.INVLINKS


def bambi_distribution(prior: Any) -> Any:
    """Return the PyMC distribution class of a Bambi prior or likelihood."""
    from bambi.backend.utils import get_distribution_from_prior

    return get_distribution_from_prior(prior)


def formula_tree(text: str) -> tuple[Any, str | None]:
    """Parse a formula as Bambi does, and return its syntax tree and the first token left unread.

    Raises ``ValueError`` if the text is no formula.
    """
    from formulae.parser import ParseError, Parser
    from formulae.scanner import ScanError, Scanner

    try:
        parser = Parser(Scanner(text).scan(add_intercept=False))
        tree = parser.parse()
    except (ParseError, ScanError) as error:
        raise ValueError(str(error)) from error
    return tree, None if parser.at_end() else parser.peek().lexeme


def marks_censored_response(function: Any) -> Any:
    """Make Bambi treat a response that a formula wraps in ``function`` as censored."""
    function.__metadata__ = {"kind": "censored"}
    return function


def scipy_parts(distribution: Any) -> tuple[Any, dict[str, Array]]:
    """Return the distribution that a SciPy distribution wraps, if any, and its parameters."""
    return vars(distribution).get("_dist"), dict(distribution._parameters)


def nutpie_model(
    functions: tuple[Any, Any], arrays: Sequence[Any], size: int, start: Callable[[int], Array]
) -> Any:
    """Build nutpie's model from our cached C functions. nutpie would compile in every process.

    ``functions`` compute the log density and the Deterministics. Each is passed the address and
    length of every one of ``arrays``.
    """
    from nutpie.compile_pymc import CompiledPyMCModel

    unused = ("dims", "shared_var_keys", "logp_func", "expand_func", "_shapes", "_coords")
    fields: dict[str, Any] = dict.fromkeys(unused) | {
        "compiled_logp_func": functions[0],
        "compiled_expand_func": functions[1],
        "initial_point_func": start,
        "shared_data": arrays,  # which keeps them alive
        "user_data": np.array([(array.ctypes.data, len(array)) for array in arrays], np.int64),
        "shape_info": ([], [], []),
    }
    return CompiledPyMCModel(_n_dim=size, n_expanded=0, **fields)


def nutpie_columns(raw_trace: Any, skip: int) -> Callable[[str], Array]:
    """Return a function that reads one statistic of all chains, less the first ``skip`` draws.

    Building nutpie's DataTree would take far longer.
    """
    import pyarrow

    _, tables = raw_trace.get_arrow_trace()

    def column(name: str) -> Array:
        parts = [pyarrow.array(table.column(name))[skip:] for table in tables]
        if hasattr(parts[0], "flatten"):  # a vector for each draw
            parts = [part.flatten() for part in parts]
        return np.array([np.asarray(part) for part in parts])

    return column
