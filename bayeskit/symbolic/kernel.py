"""A Numba function with hand-written slopes, as a PyTensor operation."""

import hashlib
import inspect
from pathlib import Path
from typing import Any

import pytensor.tensor as pt
from pytensor.gradient import grad_undefined
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key


class Kernel(Op):  # type: ignore[misc]
    """Wraps ``function(a, b, *data)``, which returns [value, slope in a, slope in b]."""

    __props__ = ("function",)

    def __init__(self, function: Any) -> None:
        self.function = function

    def make_node(self, *inputs: Any) -> Any:
        return Apply(self, [pt.as_tensor(value) for value in inputs], [pt.vector(shape=(3,))])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = self.function(inputs[0].item(), inputs[1].item(), *inputs[2:])

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        slopes = cotangents[0][0] * outputs[0]
        data = [grad_undefined(self, i, inputs[i]) for i in range(2, len(inputs))]
        return [slopes[1], slopes[2], *data]


@register_funcify_and_cache_key(Kernel)  # type: ignore[untyped-decorator]
def _to_numba(op: Kernel, **_: Any) -> tuple[Any, str]:
    function = op.function

    def call(a: Any, b: Any, *data: Any) -> Any:
        return function(a.item(), b.item(), *data)

    source = Path(inspect.getfile(function.py_func)).read_bytes()
    return numba_njit(call), hashlib.sha256(source + function.__name__.encode()).hexdigest()
