"""Compiles a PyTensor graph to machine code."""

import sys
import threading
import warnings
from collections.abc import Sequence
from typing import Any

import pytensor
from pytensor.compile.mode import get_mode

rewriting = threading.RLock()  # PyTensor's graph rewriting is not thread-safe


def compile_graph(inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
    """A bare Numba function, which checks no argument's type and returns a tuple."""
    mode = get_mode("NUMBA")
    if "pymc" in sys.modules:  # to ask for PyMC's rewrite any earlier would break its import
        # An invalid parameter then means zero density, and raises nothing.
        mode = mode.including("local_check_parameter_to_ninf_switch")
    # Fast maths may regroup (x - mean) * scale, which loses data far from zero.
    with rewriting, pytensor.config.change_flags(numba__fastmath=False), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Cannot cache compiled function")
        compiled = pytensor.function(inputs, outputs, mode=mode, on_unused_input="ignore")
        function = compiled.vm.jit_fn
    function.targetoptions["nogil"] = True  # lets costly chains run side by side
    return function
