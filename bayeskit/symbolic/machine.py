"""Compiles a PyTensor graph to machine code."""

import sys
import threading
import warnings
from collections.abc import Sequence
from typing import Any

from bayeskit.compile_cache import compiling, import_pytensor

import_pytensor()

rewriting = threading.RLock()  # PyTensor's graph rewriting is not thread-safe

_FLAGS = {
    "numba__fastmath": False,  # it may regroup (x - mean) * scale, and lose data far from zero
    "traceback__limit": 0,  # noting where each node was made takes a tenth of the time
}


def compile_graph(inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
    """A bare Numba function, which checks no argument's type and returns a tuple."""
    import pytensor
    from pytensor.compile.mode import get_mode

    mode = get_mode("NUMBA")
    if "pymc" in sys.modules:  # to ask for PyMC's rewrite any earlier would break its import
        # An invalid parameter then means zero density, and raises nothing.
        mode = mode.including("local_check_parameter_to_ninf_switch")
    with rewriting, compiling(), pytensor.config.change_flags(**_FLAGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Cannot cache compiled function")
        compiled = pytensor.function(inputs, outputs, mode=mode, on_unused_input="ignore")
        function = compiled.vm.jit_fn
    function.targetoptions["nogil"] = True  # lets costly chains run side by side
    return function
